#pragma once

#include <array>

#include "posta/core/config.hpp"
#include "posta/core/shape.hpp"

namespace posta::detail {

/// Rows of a few components, each of which is a run of channels or, if the operand is narrow, one number that
/// stands for all channels.
template <class T>
struct ProductOperand {
  T* data;
  /// The row of each item, or null if each has its own.
  const Index* rows;
  Index row_count;
  Index components;
  Index row_stride;
  Index component_stride;
  bool is_narrow;

  POSTA_HOST_DEVICE Index row_of(Index item) const { return rows != nullptr ? rows[item] : item; }
  POSTA_HOST_DEVICE T* at(Index item) const { return data + (row_of(item) * row_stride); }
};

/// For each item, in order, and each channel: component k of the output gains the terms from `starts[k]` up
/// to `starts[k + 1]`. A term is its coefficient times one component of each factor. The output starts at 0.
/// Only the first factor or the output may be narrow; a narrow output sums over the channels.
template <class T>
struct TensorProduct {
  Index items;
  Index channels;
  std::array<ProductOperand<T>, 3> factors;
  ProductOperand<T> output;
  const Index* starts;
  /// [terms, 3].
  const Index* components;
  const T* coefficients;
};

}  // namespace posta::detail
