#pragma once

#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

#include "posta/onnx/value.hpp"

namespace posta::detail::onnx {

/// What one number was in each of several traces.
using Signature = std::vector<Index>;

bool is_uniform(const auto& values) {
  return std::ranges::adjacent_find(values, std::not_equal_to()) == values.end();
}

/// A network computes sizes in plain C++, which no trace sees. So it is traced at several sizes of its input,
/// and a number that changes is explained by the extents of earlier tensors.
class Sizes {
 public:
  void add(const Signature& signature, const Value& tensor, int axis) {
    if (!is_uniform(signature) && std::ranges::count(known_, signature, &Known::signature) == 0)
      known_.push_back({signature, tensor, axis});
  }

  /// The number as an extent, or as a multiple of a product of a few, plus a constant.
  std::optional<Value> explain(const Signature& wanted) const {
    if (const auto same = std::ranges::find(known_, wanted, &Known::signature); same != known_.end())
      return extent_of(same->tensor, same->axis);
    for (int factors = 1; factors <= 4; ++factors) {
      std::vector<const Known*> chosen;
      if (auto found = search(wanted, chosen, known_, factors)) return found;
    }
    return std::nullopt;
  }

 private:
  struct Known {
    Signature signature;
    Value tensor;
    int axis;
  };

  static std::optional<Value> search(const Signature& wanted, std::vector<const Known*>& chosen,
                                     std::span<const Known> choices, int factors) {
    if (factors == 0) return line_through(wanted, chosen);
    for (; !choices.empty(); choices = choices.subspan(1)) {
      chosen.push_back(choices.data());
      if (auto found = search(wanted, chosen, choices, factors - 1)) return found;
      chosen.pop_back();
    }
    return std::nullopt;
  }

  static std::optional<Value> line_through(const Signature& wanted,
                                           const std::vector<const Known*>& factors) {
    std::vector<double> products(wanted.size(), 1);
    for (const Known* factor : factors)
      std::ranges::transform(products, factor->signature, products.begin(), std::multiplies<double>());
    if (is_uniform(products) || std::ranges::max(products) > 1e9) return std::nullopt;
    const Signature x(products.begin(), products.end());
    const auto other = std::ranges::find_if(x, [&](Index one) { return one != x[0]; }) - x.begin();
    const Index common = std::gcd(wanted[other] - wanted[0], x[other] - x[0]);
    const Index rise = (wanted[other] - wanted[0]) / (x[other] > x[0] ? common : -common);
    const Index run = std::abs(x[other] - x[0]) / common;
    const Index offset = (wanted[0] * run) - (rise * x[0]);
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (wanted[i] * run != (rise * x[i]) + offset) return std::nullopt;
    }
    Value size = static_cast<double>(rise);
    for (const Known* factor : factors) size = size * extent_of(factor->tensor, factor->axis);
    return (size + static_cast<double>(offset)) / static_cast<double>(run);
  }

  std::vector<Known> known_;
};

}  // namespace posta::detail::onnx
