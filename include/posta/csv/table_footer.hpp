#pragma once

#include <set>
#include <string>
#include <vector>

#include "posta/csv/delimited.hpp"
#include "posta/csv/names.hpp"
#include "posta/csv/table_column.hpp"

namespace posta::detail {

/// Recognises the rows that would be totals or notes if they came last.
class FooterJudge {
 public:
  /// A row that starts with one of the `categories` is data.
  explicit FooterJudge(const std::set<std::string>& categories) {
    for (const std::string& category : categories) categories_.insert(folded(category));
  }

  /// `columns` have read the rows above, but not those of any footer that this would continue.
  bool could_be_footer(const Record& row, const std::vector<ColumnReader>& columns, bool continues_footer) {
    const auto is_filled = [](const std::string& cell) { return !cell.empty(); };
    const auto first = std::find_if(row.cells.begin(), row.cells.end(), is_filled);
    const auto position = static_cast<std::size_t>(first - row.cells.begin());
    if (first == row.cells.end() || position >= columns.size() || columns.size() == 1) return false;
    const bool is_first_row = !left_edge_;
    const std::size_t left_edge = std::min(left_edge_.value_or(position), position);
    left_edge_ = left_edge;
    const bool has_label = !is_digit(first->front()) && is_text(*first);
    if (!has_label) return adds_up(row, columns);

    const std::string label = folded(*first);
    if (categories_.contains(label)) return false;
    const auto filled = static_cast<std::size_t>(std::count_if(first, row.cells.end(), is_filled));
    if (position < 2 && names_a_total(label)) {
      // A label that comes twice is a category, as Average is among Poor and Good.
      categories_.insert(label);
      const bool has_empty_cells = filled < columns.size() - left_edge;
      const bool label_is_below_numbers = columns[position].totals().count() > 0;
      const bool stands_out = row.follows_blank_row || has_empty_cells || label_is_below_numbers;
      return !is_first_row && (stands_out || best_match(row, columns) >= Match::mean);
    }
    const bool is_set_apart = row.follows_blank_row || row.cells.size() == 1 || continues_footer;
    const bool is_note = filled == 1 && position == left_edge && is_set_apart;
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

  /// Whether each number in the row is its column's sum or mean, and one is a sum. Such a row needs no label.
  static bool adds_up(const Record& row, const std::vector<ColumnReader>& columns) {
    bool has_sum = false;
    for (std::size_t i = 0; i < std::min(row.cells.size(), columns.size()); ++i) {
      const ColumnTotals& totals = columns[i].totals();
      if (totals.count() == 0) continue;
      const Match match = totals.match(row.cells[i]);
      if (match == Match::other_number) return false;
      if (match == Match::sum && totals.count() >= fewest_summed) has_sum = true;
    }
    return has_sum;
  }

  /// With fewer rows, as in 1, 2, 3, 6, a sum is too often chance.
  static constexpr Index fewest_summed = 10;

  std::set<std::string> categories_;
  /// The leftmost column that any row has filled.
  std::optional<std::size_t> left_edge_;
};

/// Recognises the rows that a spreadsheet's Subtotal command puts among the others.
class SubtotalJudge {
 public:
  /// "Lynn Total" follows a row of Lynn, and has fewer cells filled. The grand total follows the last such.
  bool is_subtotal(const Record& row, const Record& above) {
    for (std::size_t i = 0; i < std::min(row.cells.size(), above.cells.size()); ++i) {
      const std::string& cell = row.cells[i];
      if (has_seen_one_ && (cell == "Grand Total" || cell == "Gesamtergebnis")) return true;
      if (!cell.ends_with(" Total") && !cell.ends_with(" Ergebnis")) continue;
      if (cell.substr(0, cell.rfind(' ')) == above.cells[i] && filled(row) < filled(above))
        return has_seen_one_ = true;
    }
    return false;
  }

 private:
  static Index filled(const Record& row) {
    return std::ranges::count_if(row.cells, [](const std::string& cell) { return !cell.empty(); });
  }

  bool has_seen_one_ = false;
};

}  // namespace posta::detail
