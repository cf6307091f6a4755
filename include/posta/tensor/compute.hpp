#pragma once

#include <cstdint>

#include "posta/kernels/binary.hpp"
#include "posta/tensor/launch.hpp"
#include "posta/tensor/tensor.hpp"

// The general kernels on tensors. Ops and their gradient rules are built from these, which record nothing.

namespace posta::detail {

// `map_layout` and `map_output` do not depend on the function, and so are compiled once.
template <class T, class... Inputs>
[[gnu::noinline]] Layout<sizeof...(Inputs)> map_layout(const Tensor<T>& output, const Inputs&... inputs) {
  const Index size = output.size();
  const std::array sizes{inputs.size()...};
  if (std::ranges::all_of(sizes, [size](Index own) { return own == size || own == 1; }))
    return flat_layout(size, sizes);
  return make_layout<sizeof...(Inputs)>(output.shape(),
                                        {broadcast_strides(inputs.shape(), output.rank())...});
}

template <class T, class... Others>
[[gnu::noinline]] Tensor<T> map_output(const char* operation, const Tensor<T>& first,
                                       const Others&... others) {
  Shape shape = first.shape();  // NOLINT(misc-const-correctness): only without others
  ((shape = others.shape() == shape ? shape : broadcast(operation, shape, others.shape())), ...);
  return Tensor<T>::empty(shape, common_device(operation, first, others...));
}

template <class Function, class T, class... Inputs>
Map<T, Function, sizeof...(Inputs)> map_kernel(const Tensor<T>& output, const Function& function,
                                               const Inputs&... inputs) {
  return {function, {inputs.data()...}, output.data(), map_layout(output, inputs...)};
}

template <class Function, class T, class... Inputs>
void map_into(const Tensor<T>& output, const Function& function, const Inputs&... inputs) {
  launch(output.device(), map_kernel(output, function, inputs...));
}

/// `function` of the inputs' elements, broadcast together.
template <class Function, class T, class... Others>
Tensor<T> map(const char* operation, const Function& function, const Tensor<T>& first,
              const Others&... others) {
  Tensor<T> output = map_output(operation, first, others...);
  map_into(output, function, first, others...);
  if (is_tracing()) tracer->add(operation, {function, first, others...}, output);
  return output;
}

/// The sum of all that `map` would give.
template <class Function, class T, class... Others>
Tensor<T> sum_of_map(const char* operation, const Function& function, const Tensor<T>& first,
                     const Others&... others) {
  const Tensor<T> terms = map_output(operation, first, others...);
  auto sum = Tensor<T>::empty({}, terms.device());
  launch(sum.device(), map_kernel(terms, function, first, others...),
         Reduce<T, math::Add>{terms.data(), sum.data(), 1, terms.size(), 1});
  if (is_tracing()) tracer->add(operation, {function, first, others...}, sum);
  return sum;
}

template <class T>
Tensor<T> empty_like(const Tensor<T>& x) {
  return Tensor<T>::empty(x.shape(), x.device());
}

/// The gradient itself, to be overwritten, or a new tensor if it is shared. Reuse spares memory traffic.
template <class T>
Tensor<T> reuse_or_allocate(const Tensor<T>& gradient) {
  return TensorAccess::is_sole_owner(gradient) ? gradient : empty_like(gradient);
}

/// A single number that broadcasts with `like`. Nothing may write to it.
template <class T>
Tensor<T> constant_like(const Tensor<T>& like, double value) {
  auto number = Tensor<T>::full({}, static_cast<T>(value));
  return like.device() == Device::cpu ? std::move(number) : constant_on(like.device(), number);
}

/// Folds `x` down to `shape`, which must broadcast to its own.
template <class Function, class T>
Tensor<T> reduce_to(Tensor<T> x, const Shape& shape) {
  if (is_tracing())
    return traced<T>(std::same_as<Function, math::Add> ? "sum" : "amax", {x},
                     [&] { return reduce_to<Function>(x, shape); });
  const auto is_folded = [&](int axis) { return axis < -shape.rank() || shape[axis] == 1; };
  Shape current = x.shape();
  Index inner = 1;
  for (int axis = -1; axis >= -current.rank(); --axis) {
    // Neighbouring axes fold in one pass.
    Index extent = 1;
    for (; axis >= -current.rank() && is_folded(axis); --axis) extent *= std::exchange(current[axis], 1);
    if (extent != 1) {
      const auto folded = Tensor<T>::empty(current, x.device());
      const Index outer = axes_of(current, 0, current.rank() + axis + 1).size();
      launch(x.device(), Reduce<T, Function>{x.data(), folded.data(), outer, extent, inner});
      x = folded;
    }
    if (axis >= -current.rank()) inner *= current[axis];
  }
  return view(x, shape);
}

/// The gradient of an operand that was broadcast from `shape`.
template <class T>
Tensor<T> sum_to(const Tensor<T>& x, const Shape& shape) {
  return x.shape() == shape && !is_tracing() ? x.detach() : reduce_to<math::Add>(x, shape);
}

/// A contiguous tensor of `shape`, read from `x` by `strides`.
template <class T>
Tensor<T> read_strided(const Tensor<T>& x, const Shape& shape, const Strides& strides, Index offset = 0) {
  auto output = Tensor<T>::empty(shape, x.device());
  launch(x.device(),
         Copy<T>{x.data() + offset, output.data(), make_layout<2>(shape, {strides, strides_of(shape)})});
  return output;
}

template <class T>
Tensor<T> expand_to(const Tensor<T>& x, const Shape& shape) {
  if (is_tracing()) return traced<T>("broadcast_to", {x}, [&] { return expand_to(x, shape); });
  return x.shape() == shape ? x.detach() : read_strided(x, shape, broadcast_strides(x.shape(), shape.rank()));
}

/// Fills `part` from the positions of one axis that start at `begin`.
template <class T>
Copy<T> part_reader(const Tensor<T>& whole, int axis, Index begin, const Tensor<T>& part) {
  const Strides strides = strides_of(whole.shape());
  return {whole.data() + (begin * strides[axis]), part.data(),
          make_layout<2>(part.shape(), {strides, strides_of(part.shape())})};
}

/// Positions `begin` to `end` of one axis, counted from the front. On the first axis, a view.
template <class T>
Tensor<T> read_part(const Tensor<T>& whole, int axis, Index begin, Index end) {
  if (is_tracing())
    return traced<T>("slice", {whole, axis, begin, end}, [&] { return read_part(whole, axis, begin, end); });
  if (axis == 0) return view_rows(whole, begin, end);
  auto part = Tensor<T>::empty(with_extent(whole.shape(), axis, end - begin), whole.device());
  launch(part.device(), part_reader(whole, axis, begin, part));
  return part;
}

template <class T>
void write_part(const Tensor<T>& whole, int axis, Index begin, const Tensor<T>& part) {
  const Strides strides = strides_of(whole.shape());
  const auto layout = make_layout<2>(part.shape(), {strides_of(part.shape()), strides});
  launch(whole.device(), Copy<T>{part.data(), whole.data() + (begin * strides[axis]), layout});
}

/// With `before` and `after` copies of `value` at the ends of an axis, plus the addend if that is defined.
template <class T>
Tensor<T> padded(const Tensor<T>& x, int axis, Index before, Index after, T value,
                 const Tensor<T>& addend = {}) {
  const Index extent = before + x.shape(axis) + after;
  const Index inner = axes_of(x.shape(), axis + 1).size();
  auto output = Tensor<T>::empty(with_extent(x.shape(), axis, extent), x.device());
  launch(x.device(), Pad<T>{x.data(), data_or_null(addend), output.data(), axes_of(x.shape(), 0, axis).size(),
                            extent * inner, before * inner, x.shape(axis) * inner, value});
  return output;
}

}  // namespace posta::detail
