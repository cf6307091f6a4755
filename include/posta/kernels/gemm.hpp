#pragma once

#include "posta/core/shape.hpp"
#include "posta/kernels/activation.hpp"

namespace posta::detail {

/// A contiguous row-major matrix, to be read as it is or transposed.
template <class T>
struct Factor {
  const T* data;
  bool transposed = false;
};

/// output [rows, columns] = left [rows, depth] times right [depth, columns], for `batches` consecutive
/// pairs. Only a single product whose left factor is not transposed has an epilogue.
template <class T>
struct Gemm {
  Factor<T> left;
  Factor<T> right;
  T* output;
  Index rows;
  Index columns;
  Index depth;
  Index batches = 1;
  Epilogue<T> epilogue{};
};

/// weight_gradient [in, columns] = transposed input [rows, in] times the gradient, after its prologue.
template <class T>
struct LinearBackwardWeight {
  ProloguePass<T> prologue_pass;
  const T* input;
  Index in;
  T* weight_gradient;
};

}  // namespace posta::detail
