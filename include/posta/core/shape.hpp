#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <limits>
#include <numeric>
#include <ostream>
#include <string_view>

#include "posta/core/error.hpp"

namespace posta {

using Index = std::int64_t;

/// The extent of each axis of a tensor. Negative axes count from the end.
class Shape {
 public:
  static constexpr int max_rank = 6;

  Shape() = default;
  Shape(std::initializer_list<Index> extents) {
    for (const Index extent : extents) push_back(extent);
  }

  int rank() const { return rank_; }
  const Index* begin() const { return extents_.data(); }
  const Index* end() const { return extents_.data() + rank_; }
  Index operator[](int axis) const { return extents_[resolve(axis)]; }
  Index& operator[](int axis) { return extents_[resolve(axis)]; }
  bool operator==(const Shape& other) const {
    bool same = rank_ == other.rank_;
    for (int axis = 0; same && axis < rank_; ++axis) same = extents_[axis] == other.extents_[axis];
    return same;
  }

  /// The number of elements.
  Index size() const {
    Index product = 1;
    for (const Index extent : *this) product *= extent;
    return product;
  }

  void push_back(Index extent) {
    if (rank_ == max_rank) detail::fail<ShapeError>("a tensor has at most ", max_rank, " axes");
    extents_[rank_++] = extent;
  }

  /// `axis` counted from the front.
  [[gnu::always_inline]] int resolve(int axis, const char* operation = "shape") const {
    if (axis < -rank_ || axis >= rank_) no_axis(axis, operation);
    return axis < 0 ? axis + rank_ : axis;
  }

  /// The axes of one shape, then those of the other.
  friend Shape operator+(Shape front, const Shape& back) {
    for (const Index extent : back) front.push_back(extent);
    return front;
  }

  friend std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
    return stream << '[' << detail::join(shape, ", ") << ']';
  }

 private:
  [[noreturn, gnu::noinline]] void no_axis(int axis, const char* operation) const {
    detail::fail<ShapeError>(operation, ": no axis ", axis, " in shape ", *this);
  }

  std::array<Index, max_rank> extents_{};
  int rank_ = 0;
};

namespace detail {

constexpr Index ceil_div(Index count, Index divisor) { return (count + divisor - 1) / divisor; }

/// The axes from `first` up to `last`.
inline Shape axes_of(const Shape& shape, int first, int last = Shape::max_rank) {
  Shape part;
  for (int axis = first; axis < std::min(last, shape.rank()); ++axis) part.push_back(shape[axis]);
  return part;
}

/// The product of all extents but the last.
inline Index row_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end() - std::min(shape.rank(), 1), Index{1}, std::multiplies());
}

inline Shape with_extent(Shape shape, int axis, Index extent) {
  shape[axis] = extent;
  return shape;
}

/// `shape.size()`, having refused negative extents and overflow.
inline Index checked_size(const Shape& shape) {
  double bound = 1;
  for (const Index extent : shape) {
    if (extent < 0) fail<ShapeError>("shape ", shape, " has a negative extent");
    bound *= static_cast<double>(std::max<Index>(extent, 1));
  }
  if (bound > 0x1p56) fail<ShapeError>("shape ", shape, " is too large");
  return shape.size();
}

/// The shape that NumPy's rules give the result of an operation on both.
inline Shape broadcast(const char* operation, const Shape& left, const Shape& right) {
  const bool left_is_longer = left.rank() >= right.rank();
  const Shape& shorter = left_is_longer ? right : left;
  Shape result = left_is_longer ? left : right;
  for (int axis = -shorter.rank(); axis < 0; ++axis) {
    if (shorter[axis] == 1 || shorter[axis] == result[axis]) continue;
    if (result[axis] != 1) fail<ShapeError>(operation, ": cannot broadcast ", left, " with ", right);
    result[axis] = shorter[axis];
  }
  return result;
}

inline void require_same_shape(const char* operation, const char* first_name, const Shape& first,
                               const char* second_name, const Shape& second) {
  if (first == second) return;
  fail<ShapeError>(operation, ": ", first_name, " has shape ", first, " but ", second_name, " has shape ",
                   second);
}

/// A mask has the target's shape, or one channel that stands for all.
inline void require_mask_shape(const char* operation, const Shape& mask, const Shape& target) {
  if (target.rank() > 1 && mask == with_extent(target, -1, 1)) return;
  require_same_shape(operation, "mask", mask, "target", target);
}

}  // namespace detail
}  // namespace posta
