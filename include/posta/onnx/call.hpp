#pragma once

#include <vector>

#include "posta/onnx/sizes.hpp"
#include "posta/onnx/trace.hpp"

namespace posta::detail::onnx {

/// One step of all the traces, as its translation sees it.
class Call {
 public:
  /// `values` has the earlier steps'.
  Call(std::span<const Trace> traces, Index position, const std::vector<Value>& values, const Sizes& sizes)
      : traces_(traces), position_(position), values_(values), sizes_(sizes) {}

  const Step& step() const { return traces_.front().steps[position_]; }

  const Value& operator[](std::size_t operand) const { return values_[step().operands[operand]]; }
  bool has(std::size_t operand) const { return step().operands[operand] != Step::absent; }

  /// Only its rank and its fixed axes hold beyond the first trace.
  const Shape& operand_shape(std::size_t operand) const {
    return traces_.front().steps[step().operands[operand]].shape;
  }

  std::vector<Value> operands() const {
    std::vector<Value> all;
    for (const Index operand : step().operands) all.push_back(values_[operand]);
    return all;
  }

  /// An argument that must not change with the input's size.
  double number(std::size_t i) const {
    if (!holds_in_all([&](const Step& other) { return other.numbers.at(i) == step().numbers[i]; }))
      refuse_size();
    return step().numbers[i];
  }

  Index whole(std::size_t i) const { return static_cast<Index>(number(i)); }

  Wholes wholes(std::size_t first, std::size_t count) const {
    Wholes all(count);
    for (Index& one : all) one = whole(first++);
    return all;
  }

  /// An argument that may, as a list of one.
  Value size(std::size_t i) const {
    return listed([&](const Step& one) { return one.numbers.at(i); });
  }

  Signature extents(int axis) const {
    return signature([&](const Step& one) { return one.shape[axis]; });
  }

  /// The result's.
  Value shape() const {
    std::vector<Value> parts;
    parts.reserve(step().shape.rank());
    for (int axis = 0; axis < step().shape.rank(); ++axis)
      parts.push_back(listed([&](const Step& one) { return one.shape[axis]; }));
    return parts.empty() ? values_.front().wholes({}) : concat(parts, 0);
  }

  bool is_constant() const {
    return !step().follows_input && holds_in_all([&](const Step& other) {
      return other.shape == step().shape && std::ranges::equal(other.values, step().values, same_bits);
    });
  }

  /// A tensor that no op made and that is not constant, such as zeros for each row, or a count.
  Value filled() const {
    if (!holds_in_all([](const Step& one) { return !one.values.empty() && is_uniform(one.values); }))
      fail("a tensor of shape ", step().shape, " changes with the input, and was not made by posta's ops");
    const double first = step().values.front();
    const Value value =
        holds_in_all([&](const Step& one) { return one.values.front() == first; })
            ? values_.front().beside({&first, 1}, Shape(), step().type)
            : cast(explained([](const Step& one) { return one.values.front(); }), step().type);
    return node("Expand", {value, shape()});
  }

 private:
  static bool same_bits(double a, double b) {
    return std::bit_cast<std::uint64_t>(a) == std::bit_cast<std::uint64_t>(b);
  }

  bool holds_in_all(FunctionRef<bool(const Step&)> holds) const {
    return std::ranges::all_of(traces_, [&](const Trace& trace) { return holds(trace.steps[position_]); });
  }

  [[noreturn]] void refuse_size() const {
    fail("a number of '", step().operation, "' changes with the input, and is no multiple of its sizes");
  }

  Signature signature(const auto& read) const {
    Signature all;
    for (const Trace& trace : traces_) {
      const auto number = static_cast<double>(read(trace.steps[position_]));
      if (number != std::round(number) || std::abs(number) > 1e9) refuse_size();
      all.push_back(static_cast<Index>(number));
    }
    return all;
  }

  Value explained(const auto& read) const {
    const std::optional<Value> found = sizes_.explain(signature(read));
    if (!found) refuse_size();
    return *found;
  }

  Value listed(const auto& read) const {
    const Signature all = signature(read);
    return is_uniform(all) ? values_.front().wholes({all.front()}) : with_axes(explained(read), {0});
  }

  std::span<const Trace> traces_;
  Index position_;
  const std::vector<Value>& values_;
  const Sizes& sizes_;
};

}  // namespace posta::detail::onnx
