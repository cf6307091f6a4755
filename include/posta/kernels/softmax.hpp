#pragma once

#include "posta/core/shape.hpp"

namespace posta::detail {

/// Of each row of a matrix.
template <class T>
struct Softmax {
  const T* input;
  T* output;
  Index rows;
  Index columns;
};

/// `input_gradient` may be `output_gradient`.
template <class T>
struct SoftmaxBackward {
  const T* output;
  const T* output_gradient;
  T* input_gradient;
  Index rows;
  Index columns;
};

}  // namespace posta::detail
