#pragma once

#include <optional>
#include <string>
#include <vector>

#include "posta/onnx/builder.hpp"

// A tensor of the graph that is being written. To compute with one adds nodes.
namespace posta::detail::onnx {

struct Value {
  /// A number takes the type of the tensor that it meets.
  Value(double plain = 0) : number(plain) {}
  Value(Builder& builder, std::string called, Type of) : graph(&builder), name(std::move(called)), type(of) {}

  bool is_number() const { return graph == nullptr; }

  /// A constant in the same graph, by default a list of this one's type.
  Value beside(std::span<const double> values, const std::optional<Shape>& shape = {},
               std::optional<Type> of = {}) const {
    const Type own = of.value_or(type);
    return {*graph, graph->constant(own, shape.value_or(Shape{std::ssize(values)}), values), own};
  }

  Value wholes(const Wholes& values) const {
    return beside(std::vector<double>(values.begin(), values.end()), {}, Type::int64);
  }

  Value words(const std::string& value, const Shape& shape = {}) const {
    return {*graph, graph->constant(shape, value), Type::string};
  }

  Builder* graph = nullptr;
  std::string name;
  /// Of a condition: that of what was compared.
  Type type = Type::float64;
  bool is_condition = false;
  double number = 0;
};

/// The result's type is that of the first input that is no condition, unless it is given.
inline Value node(const std::string& op, const std::vector<Value>& inputs, const Attributes& attributes = {},
                  std::optional<Type> type = {}) {
  const Value* like = nullptr;
  for (const Value& input : inputs) {
    if (!input.is_number() && (like == nullptr || (like->is_condition && !input.is_condition))) like = &input;
  }
  if (like == nullptr) fail("the node ", op, " has no tensor");
  Names names;
  for (const Value& input : inputs)
    names.push_back(input.is_number() ? like->beside({&input.number, 1}, Shape()).name : input.name);
  return {*like->graph, like->graph->node(op, names, attributes).front(), type.value_or(like->type)};
}

inline Value condition(const char* op, const std::vector<Value>& inputs, const Attributes& attributes = {}) {
  Value result = node(op, inputs, attributes);
  result.is_condition = true;
  return result;
}

// clang-format off
inline Value operator+(const Value& a, const Value& b)  { return node("Add", {a, b}); }
inline Value operator-(const Value& a, const Value& b)  { return node("Sub", {a, b}); }
inline Value operator*(const Value& a, const Value& b)  { return node("Mul", {a, b}); }
inline Value operator/(const Value& a, const Value& b)  { return node("Div", {a, b}); }
inline Value pow(const Value& a, const Value& b)        { return node("Pow", {a, b}); }
inline Value min(const Value& a, const Value& b)        { return node("Min", {a, b}); }
inline Value max(const Value& a, const Value& b)        { return node("Max", {a, b}); }

inline Value operator<(const Value& a, const Value& b)  { return condition("Less", {a, b}); }
inline Value operator<=(const Value& a, const Value& b) { return condition("LessOrEqual", {a, b}); }
inline Value operator>(const Value& a, const Value& b)  { return b < a; }
inline Value operator>=(const Value& a, const Value& b) { return b <= a; }
inline Value operator==(const Value& a, const Value& b) { return condition("Equal", {a, b}); }
inline Value operator&&(const Value& a, const Value& b) { return condition("And", {a, b}); }
inline Value operator||(const Value& a, const Value& b) { return condition("Or", {a, b}); }
inline Value operator!(const Value& x)                  { return condition("Not", {x}); }
inline Value is_nan(const Value& x)                     { return condition("IsNaN", {x}); }

inline Value operator-(const Value& x)                  { return node("Neg", {x}); }
inline Value abs(const Value& x)                        { return node("Abs", {x}); }
inline Value exp(const Value& x)                        { return node("Exp", {x}); }
inline Value log(const Value& x)                        { return node("Log", {x}); }
inline Value sqrt(const Value& x)                       { return node("Sqrt", {x}); }
inline Value sin(const Value& x)                        { return node("Sin", {x}); }
inline Value cos(const Value& x)                        { return node("Cos", {x}); }
inline Value tanh(const Value& x)                       { return node("Tanh", {x}); }
inline Value floor(const Value& x)                      { return node("Floor", {x}); }
inline Value logistic(const Value& x)                   { return node("Sigmoid", {x}); }
inline Value square(const Value& x)                     { return x * x; }
// clang-format on

inline Value select(const Value& when, const Value& a, const Value& b) { return node("Where", {when, a, b}); }
inline Value clamp(const Value& x, const Value& low, const Value& high) { return min(max(x, low), high); }
inline Value hypot(const Value& a, const Value& b) { return sqrt(square(a) + square(b)); }

inline Value cast(const Value& x, Type type) {
  if (x.type == type && !x.is_condition) return x;
  return node("Cast", {x}, {{"to", static_cast<int>(type)}}, type);
}

inline Value reshape(const Value& x, const Wholes& shape) { return node("Reshape", {x, x.wholes(shape)}); }
inline Value with_axes(const Value& x, const Wholes& axes) { return node("Unsqueeze", {x, x.wholes(axes)}); }
inline Value permute(const Value& x, const Wholes& axes) { return node("Transpose", {x}, {{"perm", axes}}); }

inline Value concat(const std::vector<Value>& parts, Index axis) {
  return node("Concat", parts, {{"axis", axis}});
}

inline Value slice(const Value& x, Index axis, Index begin, Index end) {
  return node("Slice", {x, x.wholes({begin}), x.wholes({end}), x.wholes({axis})});
}

inline Value gather(const Value& x, const Value& indices, Index axis = 0) {
  return node("Gather", {x, indices}, {{"axis", axis}});
}

/// One position of an axis, which goes.
inline Value pick(const Value& x, Index axis, double position) {
  return gather(x, x.beside({&position, 1}, Shape(), Type::int64), axis);
}

/// No axes stand for all.
inline Value reduce(const char* op, const Value& x, const Wholes& axes, bool keepdims = false) {
  return node(op, axes.empty() ? std::vector{x} : std::vector{x, x.wholes(axes)}, {{"keepdims", keepdims}});
}

inline Value sum(const Value& x, const Wholes& axes, bool keepdims = false) {
  return reduce("ReduceSum", x, axes, keepdims);
}

inline Value shape_of(const Value& x) { return node("Shape", {x}, {}, Type::int64); }
inline Value extent_of(const Value& x, Index axis) { return pick(shape_of(x), 0, static_cast<double>(axis)); }
/// 0, 1, ... up to `count`.
inline Value iota(const Value& count) { return node("Range", {0, count, 1}); }

/// `x`, unless any element of `holds` is false. A graph cannot throw, but it can index out of range at a node
/// that is named for the cause.
inline Value checked(const Value& x, const Value& holds, const std::string& cause) {
  const Value faults = sum(cast(!holds, Type::int64), {});
  const Names zero = x.graph->node("Gather", {x.beside(std::array{0.0}).name, faults.name}, {}, 1, cause);
  return x + Value(*x.graph, zero.front(), x.type);
}

/// ONNX convolves and pools with the channels second.
inline Value with_channels_second(const Value& x, int rank, FunctionRef<Value(const Value&)> function) {
  Wholes there{0, rank - 1};
  Wholes back{0};
  for (Index axis = 1; axis < rank - 1; ++axis) {
    there.push_back(axis);
    back.push_back(axis + 1);
  }
  back.push_back(1);
  return permute(function(permute(x, there)), back);
}

/// ONNX lists the padding at each axis's start, and then at its end.
inline Wholes at_both_ends(Wholes padding) {
  const Wholes same = padding;
  padding.insert(padding.end(), same.begin(), same.end());
  return padding;
}

}  // namespace posta::detail::onnx
