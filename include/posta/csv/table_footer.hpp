#pragma once

#include <set>
#include <string>
#include <vector>

#include "posta/csv/delimited.hpp"
#include "posta/csv/names.hpp"
#include "posta/csv/table_column.hpp"

namespace posta::detail {

/// Tells the rows that would be totals or notes if they came last.
class FooterJudge {
 public:
  /// A row that starts with one of the `categories`, which are folded, is data.
  explicit FooterJudge(std::set<std::string> categories) : categories_(std::move(categories)) {}

  /// `columns` have read the rows above, but not those of any footer that this would continue.
  bool could_be_footer(const Record& row, const std::vector<ColumnReader>& columns, bool continues_footer) {
    const auto is_filled = [](const std::string& cell) { return !cell.empty(); };
    const auto first = std::find_if(row.cells.begin(), row.cells.end(), is_filled);
    const auto position = static_cast<std::size_t>(first - row.cells.begin());
    if (first == row.cells.end() || position >= columns.size() || columns.size() == 1) return false;
    const bool is_first_row = !margin_;
    margin_ = std::min(margin_.value_or(position), position);
    if (is_digit(first->front()) || !is_text(*first)) return adds_up(row, columns);

    const std::string label = folded(*first);
    if (categories_.contains(label)) return false;
    const auto filled = static_cast<std::size_t>(std::count_if(first, row.cells.end(), is_filled));
    if (position < 2 && names_a_total(label)) {
      // A label that comes twice is a category, as Average is among Poor and Good.
      categories_.insert(label);
      const bool stands_out = row.follows_blank_row || filled < columns.size() - *margin_ ||
                              columns[position].totals().count() > 0;
      return !is_first_row && (stands_out || best_match(row, columns) >= Match::mean);
    }
    const bool is_note = filled == 1 && position == margin_ &&
                         (row.follows_blank_row || row.cells.size() == 1 || continues_footer);
    return !is_first_row && (is_note || adds_up(row, columns));
  }

 private:
  using Match = ColumnTotals::Match;

  static bool names_a_total(const std::string& label) {
    const std::string name = plain_name(label.substr(0, label.find_first_of(":(")));
    constexpr std::array names{"total", "totals", "grandtotal", "sum",        "mean",   "average",
                               "all",   "summe",  "gesamt",     "mittelwert", "moyenne"};
    return std::find(names.begin(), names.end(), name) != names.end();
  }

  static Match best_match(const Record& row, const std::vector<ColumnReader>& columns) {
    Match best = Match::no_number;
    for (std::size_t i = 0; i < std::min(row.cells.size(), columns.size()); ++i)
      best = std::max(best, columns[i].totals().match(row.cells[i]));
    return best;
  }

  /// Whether each of its numbers is its column's sum or mean, and one is a sum. That needs no label.
  static bool adds_up(const Record& row, const std::vector<ColumnReader>& columns) {
    bool has_sum = false;
    for (std::size_t i = 0; i < std::min(row.cells.size(), columns.size()); ++i) {
      if (columns[i].totals().count() == 0) continue;
      const Match match = columns[i].totals().match(row.cells[i]);
      if (match == Match::none) return false;
      has_sum = has_sum || (match == Match::sum && columns[i].totals().count() >= fewest_summed);
    }
    return has_sum;
  }

  /// With fewer, as in 1, 2, 3, 6, a sum is too often chance.
  static constexpr Index fewest_summed = 10;

  std::set<std::string> categories_;
  /// The first place that any row has filled.
  std::optional<std::size_t> margin_;
};

}  // namespace posta::detail
