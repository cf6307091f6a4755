#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "posta/tensor/autograd.hpp"

// Operations that move values without computing on them.

namespace posta {

/// A view. One extent may be -1, for whatever remains.
template <class T>
Tensor<T> reshape(const Tensor<T>& x, const Shape& shape) {
  if (x.defined() && !x.requires_grad() && shape == x.shape()) return x;
  Shape settled = shape;
  if (std::count(shape.begin(), shape.end(), -1) == 1) {
    const auto axis = static_cast<int>(std::find(shape.begin(), shape.end(), -1) - shape.begin());
    const Index known = detail::checked_size(detail::with_extent(shape, axis, 1));
    if (known > 0) settled[axis] = x.size() / known;
  }
  const bool has_negative =
      std::any_of(settled.begin(), settled.end(), [](Index extent) { return extent < 0; });
  if (has_negative || detail::checked_size(settled) != x.size()) {
    detail::fail<ShapeError>("reshape: cannot turn ", x.shape(), " into ", shape);
  }
  return detail::record("reshape", detail::view(x, settled), {x}, [](const Tensor<T>& gradient, auto& to) {
    if (to.wants(0)) to.give(0, reshape(gradient, to.shape(0)));
  });
}

namespace detail {

/// `x.to(device)` with its history.
template <class T>
Tensor<T> moved(const Tensor<T>& x, Device device) {
  if (x.device() == device) return x;
  return record("to", x.to(device), {x}, [from = x.device()](const Tensor<T>& gradient, auto& to) {
    to.give(0, moved(gradient, from));
  });
}

template <class T>
Tensor<T> permute_axes(const Tensor<T>& x, Scratch<int> axes) {
  for (int& axis : axes) axis = x.shape().resolve(axis, "permute");
  if (is_tracing()) return traced<T>("permute", {x, axes}, [&] { return permute_axes(x, axes); });
  constexpr std::array<int, Shape::max_rank> in_order{0, 1, 2, 3, 4, 5};
  if (!std::is_permutation(axes.begin(), axes.end(), in_order.begin(), in_order.begin() + x.rank()))
    fail<ShapeError>("permute: [", join(axes, ", "), "] does not list each axis of ", x.shape(), " once");
  const Strides original = strides_of(x.shape());
  Strides strides{};
  std::array<int, Shape::max_rank> inverse{};
  Shape shape;
  for (const int axis : axes) {
    inverse[axis] = shape.rank();
    strides[shape.rank()] = original[axis];
    shape.push_back(x.shape(axis));
  }
  return record(
      "permute", read_strided(x, shape, strides), {x}, [inverse](const Tensor<T>& gradient, auto& to) {
        to.give(0, permute_axes(gradient, Scratch<int>(inverse.begin(), inverse.begin() + gradient.rank())));
      });
}

/// The rule of a slice that starts at `begin`.
template <class T>
void give_part(InputGradients<T>& to, int axis, Index begin, const Tensor<T>& gradient) {
  const Index end = begin + gradient.shape(axis);
  const Index extent = to.shape(0)[axis];
  if (to.records()) return to.give(0, pad(gradient, axis, begin, extent - end));
  Tensor<T> whole = to.take_back(0);
  if (!whole.defined() || 2 * (end - begin) >= extent)
    return to.give(0, padded<T>(gradient, axis, begin, extent - end, 0, whole));
  // Many small slices, as of a series' steps, would each pay for a pass over the whole.
  if (!TensorAccess::is_sole_owner(whole)) whole = whole.clone();
  write_part(whole, axis, begin, added(read_part(whole, axis, begin, end), gradient));
  to.give(0, std::move(whole));
}

/// Gives `part` the history of a slice of `x`.
template <class T>
Tensor<T> record_slice(Tensor<T> part, const Tensor<T>& x, int axis, Index begin) {
  return record("slice", std::move(part), {x}, [axis, begin](const Tensor<T>& gradient, auto& to) {
    if (to.wants(0)) give_part(to, axis, begin, gradient);
  });
}

}  // namespace detail

/// Axis i of the result is axis `axes[i]` of `x`.
template <class T>
Tensor<T> permute(const Tensor<T>& x, std::vector<int> axes) {
  return detail::permute_axes(x, detail::Scratch<int>(axes.begin(), axes.end()));
}

/// Positions `begin` up to `end` of an axis; negative ones count from its end. On the first axis, a view.
template <class T>
Tensor<T> slice(const Tensor<T>& x, int axis, Index begin, Index end) {
  axis = x.shape().resolve(axis, "slice");
  const Index extent = x.shape(axis);
  const Index first = begin < 0 ? begin + extent : begin;
  const Index last = end < 0 ? end + extent : end;
  if (first < 0 || first > last || last > extent) {
    detail::fail<ShapeError>("slice: ", begin, " to ", end, " is not a range of axis ", axis, " in ",
                             x.shape());
  }
  return detail::record_slice(detail::read_part(x, axis, first, last), x, axis, first);
}

/// Consecutive slices of the given sizes, which must add up to the axis.
template <class T>
std::vector<Tensor<T>> split(const Tensor<T>& x, int axis, const std::vector<Index>& sizes) {
  const Index extent = x.shape(x.shape().resolve(axis, "split"));
  const bool has_negative = std::any_of(sizes.begin(), sizes.end(), [](Index size) { return size < 0; });
  if (has_negative || std::accumulate(sizes.begin(), sizes.end(), Index{0}) != extent) {
    detail::fail<ShapeError>("split: sizes [", detail::join(sizes, ", "), "] do not divide axis ", axis,
                             " of ", x.shape());
  }
  std::vector<Tensor<T>> parts;
  Index begin = 0;
  for (const Index size : sizes) {
    parts.push_back(slice(x, axis, begin, begin + size));
    begin += size;
  }
  return parts;
}

namespace detail {

/// On the CPU the parts take turns at a block of rows, while it is in cache.
template <class T>
void write_parts(const Tensor<T>& whole, int axis, std::span<const Tensor<T>> parts) {
  if (whole.size() == 0) return;
  const Index rows = axes_of(whole.shape(), 0, axis).size();
  const Index block = whole.device() == Device::cpu ? ceil_div(8192, whole.size() / rows) : rows;
  parallel_for(ceil_div(rows, block), 4, [&](Index begin, Index end) {
    for (Index row = begin * block; row < end * block; row += block) {
      const auto some = [&](const Tensor<T>& all) {
        const Index size = all.size() / rows;
        return view(all, {std::min(block, rows - row), size}, row * size);
      };
      for (Index column = 0; const Tensor<T>& part : parts) {
        write_part(some(whole), 1, column, some(part));
        column += part.size() / rows;
      }
    }
  });
}

template <class T>
Tensor<T> concatenated(std::span<const Tensor<T>> parts, int axis) {
  if (is_tracing()) return traced<T>("concat", {parts, axis}, [&] { return concatenated(parts, axis); });
  if (parts.empty()) fail<ShapeError>("concat: there is nothing to join");
  const Tensor<T>& first = parts.front();
  axis = first.shape().resolve(axis, "concat");
  Scratch<Index> starts{0};
  for (const Tensor<T>& part : parts) {
    if (part.rank() != first.rank() || with_extent(part.shape(), axis, first.shape(axis)) != first.shape())
      fail<ShapeError>("concat: cannot join ", first.shape(), " and ", part.shape(), " along axis ", axis);
    common_device("concat", first, part);
    starts.push_back(starts.back() + part.shape(axis));
  }
  const auto whole = Tensor<T>::empty(with_extent(first.shape(), axis, starts.back()), first.device());
  write_parts(whole, axis, parts);
  return record("concat", whole, parts, [axis, starts](const Tensor<T>& gradient, auto& to) {
    for (std::size_t i = 0; i + 1 < starts.size(); ++i) {
      if (to.wants(i)) to.give(i, slice(gradient, axis, starts[i], starts[i + 1]));
    }
  });
}

}  // namespace detail

template <class T>
Tensor<T> concat(const std::vector<Tensor<T>>& parts, int axis) {
  return detail::concatenated<T>(parts, axis);
}

template <class T>
Tensor<T> concat(std::initializer_list<Tensor<T>> parts, int axis) {
  return detail::concatenated<T>(parts, axis);
}

/// Puts `before` and `after` copies of `value` at the ends of an axis.
template <class T>
Tensor<T> pad(const Tensor<T>& x, int axis, Index before, Index after, double value = 0) {
  axis = x.shape().resolve(axis, "pad");
  if (detail::is_tracing())
    return detail::traced<T>("pad", {x, axis, before, after, value},
                             [&] { return pad(x, axis, before, after, value); });
  if (before < 0 || after < 0)
    detail::fail<ShapeError>("pad: cannot pad by ", before, " and ", after, "; slice crops");
  const Index end = before + x.shape(axis);
  const Tensor<T> padded = detail::padded(x, axis, before, after, static_cast<T>(value));
  return detail::record("pad", padded, {x}, [axis, before, end](const Tensor<T>& gradient, auto& to) {
    to.give(0, slice(gradient, axis, before, end));
  });
}

/// A copy of `x`, repeated to fill `shape`.
template <class T>
Tensor<T> broadcast_to(const Tensor<T>& x, const Shape& shape) {
  if (detail::broadcast("broadcast_to", x.shape(), shape) != shape) {
    detail::fail<ShapeError>("broadcast_to: cannot expand ", x.shape(), " to ", shape);
  }
  return detail::expanded_to(x, shape);
}

}  // namespace posta
