#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "posta/tensor/tensor.hpp"

namespace posta {
namespace detail {

/// The positions of an axis to print, with -1 where some are left out.
inline std::vector<Index> shown_positions(Index extent, bool abridge) {
  if (abridge && extent > 6) return {0, 1, 2, -1, extent - 3, extent - 2, extent - 1};
  std::vector<Index> all(extent);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

template <class T>
void print_axis(std::ostream& stream, const Tensor<T>& tensor, int depth, bool abridge) {
  if (tensor.rank() == 0) {
    stream << exact_text(tensor.item());
    return;
  }
  const Shape item = axes_of(tensor.shape(), 1);
  const std::string separator =
      ',' + (item.rank() == 0 ? " " : std::string(item.rank(), '\n').append(depth + 1, ' '));
  stream << '[';
  for (const Index position : shown_positions(tensor.shape(0), abridge)) {
    if (position != 0) stream << separator;
    if (position < 0) {
      stream << "...";
    } else {
      print_axis(stream, view(tensor, item, position * item.size()), depth + 1, abridge);
    }
  }
  stream << ']';
}

}  // namespace detail

/// Nested lists, each number with all the digits that it needs. Past 1,000 elements, only each axis's ends.
template <class T>
std::ostream& operator<<(std::ostream& stream, const Tensor<T>& tensor) {
  if (!tensor.defined()) return stream << "undefined";
  detail::print_axis(stream, tensor.to(Device::cpu), 0, tensor.size() > 1000);
  return stream;
}

}  // namespace posta
