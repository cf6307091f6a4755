#pragma once

#include <map>
#include <string_view>

#include "posta/kernels/recurrent.hpp"
#include "posta/onnx/atoms.hpp"

// Each op that reports itself, as ONNX's. The arguments are in the order of the op's call of `traced`.
namespace posta::detail::onnx {

inline Value plus_bias(const Value& x, const Call& call, std::size_t bias) {
  return call.has(bias) ? x + call[bias] : x;
}

/// The result has 1 for each axis that is folded.
inline Value folded(const char* op, const Call& call) {
  const int rank = call.operand_shape(0).rank();
  const int kept = call.step().shape.rank();
  Wholes axes;
  for (int axis = -rank; axis < 0; ++axis) {
    if (axis < -kept || std::ranges::max(call.extents(axis)) == 1) axes.push_back(rank + axis);
  }
  const Value result = axes.empty() ? call[0] : reduce(op, call[0], axes, true);
  return rank == kept ? result : node("Reshape", {result, call.shape()});
}

inline Value padded(const Call& call) {
  const Value ends = concat({call.size(1), call.size(2)}, 0);
  return node("Pad", {call[0], ends, call.number(3), call[0].wholes({call.whole(0)})});
}

inline Value edge_repeated(const Call& call) {
  const Value extent = extent_of(call[0], call.whole(0));
  const Value multiple = (extent + (call.number(1) - 1)) / call.number(1) * call.number(1);
  return gather(call[0], min(iota(multiple), extent - 1), call.whole(0));
}

inline Value reversed(const Call& call) {
  const Value extent = extent_of(call[0], call.whole(0));
  return gather(call[0], extent - 1 - iota(extent), call.whole(0));
}

/// All of `rank` axes but one.
inline Wholes axes_beside(Index axis, Index rank) {
  Wholes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  axes.erase(axes.begin() + axis);
  return axes;
}

/// Adds the slices of `x` into zeros. ONNX Runtime's ScatterND would race where indices repeat.
inline Value scattered(const Call& call, const Value& x, const Value& indices, Index axis) {
  const Index rank = call.step().shape.rank();
  const Value each =
      node("Expand", {rank > 1 ? with_axes(indices, axes_beside(axis, rank)) : indices, shape_of(x)});
  const Value zeros = node("Expand", {x.beside(std::array{0.0}), call.shape()});
  return node("ScatterElements", {zeros, each, x}, {{"axis", axis}, {"reduction", "add"}});
}

inline Value propagated(const Call& call) {
  Value weights = call[1];
  for (int rank = 2; rank < call.step().shape.rank(); ++rank) weights = with_axes(weights, {1});
  const auto one_way = [&](const Value& from, const Value& to) {
    return scattered(call, gather(call[0], from) * weights, to, 0);
  };
  const Value forwards = one_way(call[2], call[3]);
  return call.whole(0) == 0 ? forwards : forwards + one_way(call[3], call[2]);
}

/// The numbers are each axis's stride, padding and dilation, and then the groups or the output's padding.
inline Value convolved(const Call& call, bool transposed) {
  const int rank = call.step().shape.rank();
  const std::size_t sides = rank - 2;
  Wholes order = transposed ? Wholes{rank - 2, rank - 1} : Wholes{rank - 1, rank - 2};
  for (Index axis = 0; axis < rank - 2; ++axis) order.push_back(axis);
  const Attributes attributes{{"strides", call.wholes(0, sides)},
                              {"pads", at_both_ends(call.wholes(sides, sides))},
                              {"dilations", call.wholes(2 * sides, sides)},
                              transposed ? Attribute("output_padding", call.wholes(3 * sides, sides))
                                         : Attribute("group", call.whole(3 * sides))};
  return with_channels_second(call[0], rank, [&](const Value& x) {
    std::vector inputs{x, permute(call[1], order)};
    if (call.has(2)) inputs.push_back(call[2]);
    return node(transposed ? "ConvTranspose" : "Conv", inputs, attributes);
  });
}

inline Value pooled(const Call& call, bool averages) {
  const int rank = call.step().shape.rank();
  const std::size_t sides = rank - 2;
  Attributes attributes{{"kernel_shape", call.wholes(0, sides)},
                        {"strides", call.wholes(sides, sides)},
                        {"pads", at_both_ends(call.wholes(2 * sides, sides))}};
  if (averages) attributes.emplace_back("count_include_pad", 1);
  return with_channels_second(call[0], rank, [&](const Value& x) {
    return node(averages ? "AveragePool" : "MaxPool", {x}, attributes);
  });
}

inline Value upsampled(const Call& call) {
  const int rank = call.step().shape.rank();
  const auto kind = static_cast<Interpolation>(call.whole(1));
  if (kind == Interpolation::bicubic && rank > 4) fail("runtimes have no bicubic 'upsample' of volumes");
  std::vector<double> scales(rank, call.number(0));
  scales[0] = scales[1] = 1;
  const char* mode = std::array{"nearest", "linear", "cubic"}.at(static_cast<std::size_t>(kind));
  return with_channels_second(call[0], rank, [&](const Value& x) {
    return node("Resize", {x, Value(*x.graph, "", x.type), x.beside(scales)}, {{"mode", mode}});
  });
}

/// [queries, keys]: the last number where the key comes later, and otherwise 0.
inline Value causal_mask(const Call& call) {
  const Value is_later = with_axes(iota(extent_of(call[0], 2)), {1}) < iota(extent_of(call[0], 3));
  return cast(is_later, Type::float32) * call.number(0);
}

template <class Cell>
Value next_states(const Call& call, const Value& states, const Value& x_terms) {
  const Index width = call.operand_shape(1)[0];
  CellInputs<Value, Cell::gates, Cell::states> in;
  for (Index i = 0; i < Cell::states; ++i) in.states[i] = slice(states, 0, i, i + 1);
  const Value h_terms = plus_bias(node("MatMul", {in.states[0], call[1]}), call, 2);
  for (Index gate = 0; gate < Cell::gates; ++gate) {
    in.x[gate] = slice(x_terms, -1, gate * width, (gate + 1) * width);
    in.h[gate] = slice(h_terms, -1, gate * width, (gate + 1) * width);
  }
  const auto next = Cell::next(in);
  return concat({next.begin(), next.end()}, 0);
}

/// A loop, since ONNX's LSTM gives only the last c.
template <class Cell>
Value recurred(const Call& call) {
  Builder& graph = *call[0].graph;
  const auto named = [&](const std::string& name) { return Value(graph, name, Type::float32); };
  const Message body = graph.body(
      2, [&](const Names& in) { return Names(2, next_states<Cell>(call, named(in[0]), named(in[1])).name); });
  const Names results =
      graph.node("Scan", {pick(call[3], 1, 0).name, call[0].name},
                 {{"body", body}, {"num_scan_inputs", 1}, {"scan_output_axes", Wholes{1}}}, 2);
  return concat({call[3], named(results[1])}, 1);
}

inline Value translated(const Call& call) {
  using C = const Call&;
  // clang-format off
  static const std::map<std::string_view, Value (*)(C)> translations{
      {"constant",         [](C c) { return c.filled(); }},
      {"to",               [](C c) { return cast(c[0], c.step().type); }},
      {"clone",            [](C c) { return c[0]; }},
      {"reshape",          [](C c) { return node("Reshape", {c[0], c.shape()}, {{"allowzero", 1}}); }},
      {"broadcast_to",     [](C c) { return node("Expand", {c[0], c.shape()}); }},
      {"permute",          [](C c) { return permute(c[0], c.wholes(0, c.step().numbers.size())); }},
      {"slice",            [](C c) { return node("Slice", {c[0], c.size(1), c.size(2), c.size(0)}); }},
      {"concat",           [](C c) { return concat(c.operands(), c.whole(0)); }},
      {"pad",              padded},
      {"repeat_edge",      edge_repeated},
      {"reversed",         reversed},
      {"index_select",     [](C c) { return gather(c[0], c[1], c.whole(0)); }},
      {"index_sum",        [](C c) { return scattered(c, c[0], c[1], c.whole(0)); }},
      {"sum",              [](C c) { return folded("ReduceSum", c); }},
      {"amax",             [](C c) { return folded("ReduceMax", c); }},
      {"softmax",          [](C c) { return node("Softmax", {c[0]}); }},
      {"linear",           [](C c) { return plus_bias(node("MatMul", {c[0], c[1]}), c, 2); }},
      {"matmul",           [](C c) { return node("MatMul", {c[0], c[1]}); }},
      {"conv",             [](C c) { return convolved(c, false); }},
      {"conv_transpose",   [](C c) { return convolved(c, true); }},
      {"max_pool",         [](C c) { return pooled(c, false); }},
      {"avg_pool",         [](C c) { return pooled(c, true); }},
      {"upsample",         upsampled},
      {"causal_mask",      causal_mask},
      {GruCell::name,      recurred<GruCell>},
      {LstmCell::name,     recurred<LstmCell>},
      {"propagate",        propagated},
      {"atom_rows",        atom_rows},
      {"atom_molecules",   atom_molecules},
      {"atom_kinds",       atom_kinds},
      {"edge_sources",     [](C c) { return edge_ends(c, 1); }},
      {"edge_destinations", [](C c) { return edge_ends(c, 2); }}};
  // clang-format on
  if (call.step().function) return call.step().function(call.operands());
  const auto found = translations.find(call.step().operation);
  if (found == translations.end())
    fail("the network uses '", call.step().operation, "', which cannot be written in ONNX");
  return found->second(call);
}

}  // namespace posta::detail::onnx
