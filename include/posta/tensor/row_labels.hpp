#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <initializer_list>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "posta/tensor/tensor.hpp"

namespace posta {
namespace detail {
struct LabelReader;
}

/// A group or a time for each row: from a vector, an Eigen vector or a tensor of numbers, or for groups also
/// of text.
class RowLabels {
 public:
  RowLabels() = default;

  template <std::ranges::input_range Range>
    requires std::is_arithmetic_v<std::ranges::range_value_t<Range>>
  RowLabels(const Range& numbers) {
    for (const auto number : numbers) {
      numbers_.push_back(static_cast<double>(number));
      // A double cannot tell all such numbers apart.
      if constexpr (std::integral<decltype(number)> && sizeof number > 4)
        names_.push_back(std::to_string(number));
    }
  }

  template <std::ranges::input_range Range>
    requires std::convertible_to<std::ranges::range_value_t<Range>, std::string_view>
  RowLabels(const Range& names) {
    for (const auto& name : names) names_.emplace_back(name);
  }

  template <class T>
  RowLabels(const Tensor<T>& numbers) : RowLabels(numbers.to(Device::cpu).values()) {}

  Index size() const { return std::max(std::ssize(numbers_), std::ssize(names_)); }
  bool empty() const { return size() == 0; }

 private:
  friend struct detail::LabelReader;

  std::vector<double> numbers_;
  std::vector<std::string> names_;
};

namespace detail {

struct LabelReader {
  /// Empty if the labels are text.
  static const std::vector<double>& numbers(const RowLabels& labels) { return labels.numbers_; }
  /// Equal for two rows only if their labels are.
  static std::string name(const RowLabels& labels, Index row) {
    return labels.names_.empty() ? plain_text(labels.numbers_[row] + 0.0) : labels.names_[row];
  }
};

inline void require_label_for_each_row(const char* operation, const char* what, const RowLabels& labels,
                                       Index rows) {
  if (labels.size() != rows)
    fail<ShapeError>(operation, ": there are ", labels.size(), ' ', what, " for ", rows, " rows");
  for (Index row = 0; const double number : LabelReader::numbers(labels)) {
    if (!std::isfinite(number))
      fail<DataError>(operation, ": the ", what, " hold ", number, " in row ", row, " (counting from 0)");
    ++row;
  }
}

}  // namespace detail
}  // namespace posta
