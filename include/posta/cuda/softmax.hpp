#pragma once

#include <cmath>

#include "posta/cuda/launch.hpp"
#include "posta/kernels/binary.hpp"
#include "posta/kernels/softmax.hpp"

namespace posta::detail::cuda {

template <class T>
struct SoftmaxOfRow {
  Softmax<T> softmax;

  __device__ void operator()(Index row) const {
    const T* x = softmax.input + (row * softmax.columns);
    T* y = softmax.output + (row * softmax.columns);
    T largest = x[0];
    for (Index i = 1; i < softmax.columns; ++i) largest = math::Maximum{}(largest, x[i]);
    T total = 0;
    for (Index i = 0; i < softmax.columns; ++i) total += y[i] = std::exp(x[i] - largest);
    for (Index i = 0; i < softmax.columns; ++i) y[i] /= total;
  }
};

template <class T>
void run(const Softmax<T>& softmax) {
  for_each(softmax.rows, SoftmaxOfRow<T>{softmax});
}

template <class T>
struct SoftmaxBackwardOfRow {
  SoftmaxBackward<T> softmax;

  __device__ void operator()(Index row) const {
    const Index begin = row * softmax.columns;
    const Index end = begin + softmax.columns;
    T mean = 0;
    for (Index i = begin; i < end; ++i) mean += softmax.output[i] * softmax.output_gradient[i];
    for (Index i = begin; i < end; ++i)
      softmax.input_gradient[i] = softmax.output[i] * (softmax.output_gradient[i] - mean);
  }
};

template <class T>
void run(const SoftmaxBackward<T>& softmax) {
  for_each(softmax.rows, SoftmaxBackwardOfRow<T>{softmax});
}

}  // namespace posta::detail::cuda
