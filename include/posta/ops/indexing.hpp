#pragma once

#include "posta/kernels/movement.hpp"
#include "posta/tensor/autograd.hpp"

namespace posta {
namespace detail {

inline Selection select_along(const Shape& table, int axis, const Tensor<Index>& indices) {
  return {.indices = indices.data(),
          .count = indices.size(),
          .outer = axes_of(table, 0, axis).size(),
          .extent = table[axis],
          .inner = axes_of(table, axis + 1).size()};
}

/// `copy_from`, for positions along an axis of `extent`. A GPU then need not sort them to sum by them.
inline void copy_indices(const Tensor<Index>& destination, const Tensor<Index>& source, Index extent) {
  if (source.device() != Device::cpu || destination.device() == Device::cpu || source.size() == 0)
    return destination.copy_from(source);
  accelerator().upload_indices(destination.data(), source.values(), extent);
}

inline Tensor<Index> indices_on(Device device, const Tensor<Index>& indices, Index extent) {
  if (indices.device() == device) return indices;
  auto placed = Tensor<Index>::empty(indices.shape(), device);
  copy_indices(placed, indices, extent);
  return placed;
}

template <class T>
Tensor<T> gather_from(const Tensor<T>& table, int axis, const Tensor<Index>& indices) {
  if (is_tracing())
    return traced<T>("index_select", {table, indices, axis},
                     [&] { return gather_from(table, axis, indices); });
  const Shape shape = axes_of(table.shape(), 0, axis) + indices.shape() + axes_of(table.shape(), axis + 1);
  auto picked = Tensor<T>::empty(shape, common_device("index_select", table, indices));
  launch(table.device(), Gather<T>{select_along(table.shape(), axis, indices), table.data(), picked.data()});
  return picked;
}

template <class T>
Tensor<T> scatter_into(const Shape& shape, int axis, const Tensor<Index>& indices, const Tensor<T>& picked) {
  if (is_tracing())
    return traced<T>("index_sum", {picked, indices, axis},
                     [&] { return scatter_into(shape, axis, indices, picked); });
  auto table = Tensor<T>::zeros(shape, common_device("index_sum", picked, indices));
  launch(table.device(), ScatterAdd<T>{select_along(shape, axis, indices), picked.data(), table.data()});
  return table;
}

/// `scatter_into` with a history.
template <class T>
Tensor<T> scattered(const char* operation, const Shape& shape, int axis, const Tensor<Index>& indices,
                    const Tensor<T>& picked) {
  return record(operation, scatter_into(shape, axis, indices, picked), {picked},
                [axis, indices](const Tensor<T>& gradient, auto& to) {
                  to.give(0, index_select(gradient, axis, indices));
                });
}

}  // namespace detail

/// The slices of an axis at `indices`, whose shape takes that axis's place. PyTorch's `index_select`.
template <class T>
Tensor<T> index_select(const Tensor<T>& x, int axis, const Tensor<Index>& indices) {
  axis = x.shape().resolve(axis, "index_select");
  auto rule = [axis, indices, shape = x.shape()](const Tensor<T>& gradient, auto& to) {
    to.give(0, detail::scattered("index_select", shape, axis, indices, gradient));
  };
  return detail::record("index_select", detail::gather_from(x, axis, indices), {x}, std::move(rule));
}

namespace detail {

template <class T>
Tensor<T> reversed(const Tensor<T>& x, int axis) {
  if (is_tracing()) return traced<T>("reversed", {x, axis}, [&] { return reversed(x, axis); });
  const auto backwards = Tensor<Index>::empty({x.shape(axis)});
  std::iota(backwards.values().rbegin(), backwards.values().rend(), 0);
  return index_select(x, axis, constant_on(x.device(), backwards));
}

/// With the last slice of an axis repeated until its extent is a multiple.
template <class T>
Tensor<T> repeat_edge(const Tensor<T>& x, int axis, Index multiple) {
  if (is_tracing())
    return traced<T>("repeat_edge", {x, axis, multiple}, [&] { return repeat_edge(x, axis, multiple); });
  const Index extent = x.shape(axis);
  if (extent % multiple == 0) return x;
  const auto sources = Tensor<Index>::full({ceil_div(extent, multiple) * multiple}, extent - 1);
  std::iota(sources.data(), sources.data() + extent, 0);
  return index_select(x, axis, constant_on(x.device(), sources));
}

/// The mean of what `map` makes of images and, mirrored back, of their mirror images.
template <class T>
Tensor<T> mirror_averaged(const Tensor<T>& x, int axis, const auto& map) {
  return (map(x) + reversed(map(reversed(x, axis)), axis)) / 2;
}

/// `index_sum` on behalf of `operation`.
template <class T>
Tensor<T> sum_by_index(const char* operation, const Tensor<T>& x, int axis, const Tensor<Index>& indices,
                       Index extent) {
  axis = x.shape().resolve(axis, operation);
  if (indices.shape() != Shape{x.shape(axis)}) {
    fail<ShapeError>(operation, ": indices of shape ", indices.shape(),
                     " do not give one position for each slice of axis ", axis, " in ", x.shape());
  }
  common_device(operation, x, indices);
  return scattered(operation, with_extent(x.shape(), axis, extent), axis, indices, x);
}

}  // namespace detail

/// Adds slice i of an axis into slice `indices[i]` of zeros whose axis has `extent` slices, in order of i.
/// PyTorch's `index_add`.
template <class T>
Tensor<T> index_sum(const Tensor<T>& x, int axis, const Tensor<Index>& indices, Index extent) {
  return detail::sum_by_index("index_sum", x, axis, indices, extent);
}

}  // namespace posta
