#pragma once

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "posta/core/random.hpp"
#include "posta/tensor/row_labels.hpp"

// Rows that tell about each other. If such rows were both trained on and held out, errors would look too
// small.
namespace posta::detail {

/// The positions of the values from the least to the greatest. Equal ones keep their order.
inline std::vector<Index> order_of(const std::vector<double>& values) {
  std::vector<Index> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(),
            [&](Index a, Index b) { return values[a] < values[b] || (values[a] == values[b] && a < b); });
  return order;
}

/// Each value's rank, less the mean rank. Equal values share theirs.
inline std::vector<double> centred_ranks(const std::vector<double>& values) {
  std::vector<double> ranks(values.size());
  const std::vector<Index> order = order_of(values);
  for (std::size_t begin = 0, end = 0; begin < order.size(); begin = end) {
    while (end < order.size() && values[order[end]] == values[order[begin]]) ++end;
    for (std::size_t i = begin; i < end; ++i)
      ranks[order[i]] = (static_cast<double>(begin + end) - static_cast<double>(order.size())) / 2;
  }
  return ranks;
}

/// For each row, the first with the same key.
inline std::vector<Index> first_of_equal(const std::vector<double>& keys) {
  std::vector<Index> first(keys.size());
  Index leader = -1;
  for (const Index row : order_of(keys)) {
    if (leader < 0 || keys[row] != keys[leader]) leader = row;
    first[row] = leader;
  }
  return first;
}

inline std::vector<Index> group_sizes(const std::vector<Index>& groups) {
  std::vector<Index> sizes(groups.size());
  for (const Index group : groups) ++sizes[group];
  return sizes;
}

/// For each row of some tensors [rows, ...], the first that equals it in them all. With `shuffled`, each
/// column is first given its own order, so that rows are equal only by chance.
inline std::vector<Index> equal_rows(std::span<const Tensor<double>> parts, bool shuffled) {
  const Index rows = parts.front().shape(0);
  const std::vector<Index> order = shuffled ? Random().permutation(rows) : std::vector<Index>();
  std::vector<double> keys(rows);
  for (Index row = 0; row < rows; ++row) {
    std::uint64_t hash = 0;
    for (std::uint64_t label = 0; const Tensor<double>& part : parts) {
      for (Index column = 0, width = part.size() / rows; column < width; ++column) {
        const Index from = shuffled ? order[(row + (random_bits(0, label++) >> 1U)) % rows] : row;
        hash = random_bits(hash, std::bit_cast<std::uint64_t>(part.data()[(from * width) + column] + 0.0));
      }
    }
    keys[row] = unit_interval(hash);
  }
  return first_of_equal(keys);
}

struct Dependence {
  /// For each row, the first of its group. Empty if each row stands alone.
  std::vector<Index> groups{};
  /// Empty if the rows have no order.
  std::vector<double> times{};

  Index group_of(Index row) const { return groups.empty() ? row : groups[row]; }

  /// Makes one group of any that `others` connects.
  void merge(const std::vector<Index>& others) {
    if (groups.empty()) {
      groups = others;
      return;
    }
    const auto root = [&](Index row) {
      while (groups[row] != row) row = groups[row] = groups[groups[row]];
      return row;
    };
    for (Index row = 0; row < std::ssize(groups); ++row) {
      const Index own = root(row);
      const Index other = root(others[row]);
      groups[std::max(own, other)] = std::min(own, other);
    }
    for (Index row = 0; row < std::ssize(groups); ++row) groups[row] = root(row);
  }

  /// Groups rows that are repeated: the same inputs a few times, or the same inputs and targets any number of
  /// times. Where columns have few values, rows are equal by chance, and new rows will be too; those stay
  /// apart. Returns how many rows repeat an earlier one.
  Index merge_repeats(const Tensor<double>& inputs, const Tensor<double>& targets) {
    const std::array parts{inputs, targets};
    const Index rows = inputs.shape(0);
    const auto repeats_in = [](const std::vector<Index>& equal) {
      Index count = 0;
      for (Index row = 0; const Index first : equal) count += first != row++ ? 1 : 0;
      return count;
    };
    for (const std::size_t compared : {1, 2}) {
      std::vector<Index> equal = equal_rows(std::span(parts).first(compared), false);
      if (repeats_in(equal) == 0) return 0;
      const Index distinct = rows - repeats_in(equal);
      const bool is_chance =
          pairs_in(equal) < 3 * pairs_in(equal_rows(std::span(parts).first(compared), true));
      if (is_chance || distinct < (compared == 1 ? std::max<Index>(rows / 10, 20) : 20)) continue;
      // One row that makes up much of the table, such as an idle machine's, is sure to come again.
      const std::vector<Index> sizes = group_sizes(equal);
      for (Index row = 0; row < rows; ++row) {
        if (10 * sizes[equal[row]] > rows) equal[row] = row;
      }
      merge(equal);
      return repeats_in(equal);
    }
    return 0;
  }

 private:
  static double pairs_in(const std::vector<Index>& groups) {
    double pairs = 0;
    for (const Index size : group_sizes(groups))
      pairs += static_cast<double>(size) * static_cast<double>(size - 1);
    return pairs / 2;
  }
};

/// Either list may be empty.
inline Dependence dependence_of(const char* operation, Index rows, const RowLabels& groups,
                                const RowLabels& times) {
  Dependence dependence{.times = LabelReader::numbers(times)};
  if (!times.empty()) require_label_for_each_row(operation, "times", times, rows);
  if (!times.empty() && dependence.times.empty())
    fail(operation, ": the times must be numbers, such as days or seconds");
  if (groups.empty()) return dependence;
  require_label_for_each_row(operation, "groups", groups, rows);
  std::map<std::string, std::size_t> first;
  for (Index row = 0; row < rows; ++row)
    dependence.groups.push_back(
        static_cast<Index>(first.emplace(LabelReader::name(groups, row), row).first->second));
  return dependence;
}

/// Rows in an order in which they can be cut into parts.
class RowOrder {
 public:
  /// Each group's rows come together. With times the earliest come first, and otherwise as in `rows`.
  RowOrder(const std::vector<Index>& rows, const Dependence& dependence)
      : rows_(rows), dependence_(dependence) {
    if (!dependence.times.empty()) sort_by([&](Index row) { return dependence.times[row]; });
    if (dependence.groups.empty()) return;
    std::vector<double> starts(dependence.groups.size());
    for (Index i = std::ssize(rows_) - 1; i >= 0; --i)
      starts[dependence.groups[rows_[i]]] = static_cast<double>(i);
    sort_by([&](Index row) { return starts[dependence.groups[row]]; });
  }

  const std::vector<Index>& rows() const { return rows_; }

  /// Whether rows on the two sides of a position are of different groups, or else of different times.
  bool can_cut(Index position) const {
    if (position == 0 || position == std::ssize(rows_)) return true;
    const Index before = rows_[position - 1];
    const Index after = rows_[position];
    if (!dependence_.groups.empty()) return dependence_.groups[before] != dependence_.groups[after];
    return dependence_.times.empty() || dependence_.times[before] != dependence_.times[after];
  }

  /// The nearest place to cut that is above `low` and below `high`, or else `low`.
  Index cut_near(Index position, Index low, Index high) const {
    for (Index step = 0; position - step > low || position + step < high; ++step) {
      for (const Index tried : {position - step, position + step}) {
        if (tried > low && tried < high && can_cut(tried)) return tried;
      }
    }
    return low;
  }

 private:
  void sort_by(FunctionRef<double(Index row)> key_of) {
    std::vector<double> keys;
    keys.reserve(rows_.size());
    for (const Index row : rows_) keys.push_back(key_of(row));
    std::vector<Index> sorted = order_of(keys);
    for (Index& row : sorted) row = rows_[row];
    rows_ = std::move(sorted);
  }

  std::vector<Index> rows_;
  const Dependence& dependence_;
};

}  // namespace posta::detail
