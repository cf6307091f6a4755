#pragma once

#include "posta/onnx/call.hpp"

// What `Atoms` finds on the host. Each call has molecules [molecules, most atoms, 4], the cutoff and the
// network's elements.
namespace posta::detail::onnx {

inline Value atomic_numbers(const Call& call) { return node("Round", {pick(call[0], 2, 0)}); }

/// [axes, count]: where a condition holds.
inline Value places_of(const Value& holds) { return node("NonZero", {holds}, {}, Type::int64); }

inline Value atom_rows(const Call& call) {
  const Value numbers = atomic_numbers(call);
  return checked(pick(places_of(reshape(numbers, {-1})), 0, 0), sum(abs(numbers), {1}) > 0,
                 "a molecule has no atoms");
}

inline Value atom_molecules(const Call& call) { return atom_rows(call) / extent_of(call[0], 1); }

inline Value atom_kinds(const Call& call) {
  const auto elements = std::span(call.step().numbers).subspan(1);
  const Value numbers = gather(reshape(atomic_numbers(call), {-1, 1}), atom_rows(call));
  const Value matches = cast(numbers == numbers.beside(elements), Type::float32);
  return checked(node("ArgMax", {matches}, {{"axis", 1}, {"keepdims", 0}}, Type::int64),
                 sum(matches, {1}) > 0, "the network knows only the elements " + join(elements, ", "));
}

/// One end of each edge: 1 for the earlier atom and 2 for the later.
inline Value edge_ends(const Call& call, double end) {
  const Value positions = slice(call[0], 2, 1, 4);
  const Value is_near = sum(square(with_axes(positions, {2}) - with_axes(positions, {1})), {3}) <
                        call.number(0) * call.number(0);
  const Value is_atom = !(atomic_numbers(call) == 0);
  const Value order = iota(extent_of(positions, 1));
  const Value pairs = places_of(is_near && with_axes(is_atom, {2}) && with_axes(is_atom, {1}) &&
                                with_axes(order, {1}) < order);
  const Value atoms_before = node("CumSum", {reshape(cast(is_atom, Type::int64), {-1}), 0}) - 1;
  return gather(atoms_before, (pick(pairs, 0, 0) * extent_of(positions, 1)) + pick(pairs, 0, end));
}

}  // namespace posta::detail::onnx
