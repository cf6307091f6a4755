#pragma once

#include "posta/cuda/reduce.hpp"
#include "posta/kernels/activation.hpp"

// What comes after a product, and before its gradients: each one pass.

namespace posta::detail::cuda {

template <class T, class Function>
struct FinishElement {
  Function function;
  Epilogue<T> epilogue;
  T* output;
  Index columns;

  __device__ void operator()(Index i) const {
    const T x = epilogue.bias == nullptr ? output[i] : output[i] + epilogue.bias[i % columns];
    const T y = function(x);
    const T finished = epilogue.residual == nullptr ? y : y + epilogue.residual[i];
    if (epilogue.slope != nullptr) epilogue.slope[i] = math::slope_at(function, x, y);
    output[i] = finished;
  }
};

/// Applies an epilogue to a product, in place.
template <class T>
void finish(const Epilogue<T>& epilogue, T* output, Index size, Index columns) {
  const auto apply = [&]<class Function>(Function function) {
    for_each(size, FinishElement<T, Function>{function, epilogue, output, columns});
  };
  if (epilogue.activation != Activation::none) return with_activation(epilogue.activation, apply);
  if (epilogue.bias != nullptr || epilogue.residual != nullptr) apply(math::Identity{});
}

template <class T>
struct ThroughActivation {
  Prologue<T> prologue;
  const T* gradient;

  __device__ void operator()(Index i) const {
    const T saved = prologue.saved[i];
    prologue.of_product[i] = gradient[i] * (prologue.saved_relu ? math::Relu{}.slope(saved) : saved);
  }
};

template <class T>
void run(const ProloguePass<T>& whole) {
  const Prologue<T>& prologue = whole.prologue;
  if (prologue.saved != nullptr)
    for_each(whole.rows * whole.columns, ThroughActivation<T>{prologue, whole.gradient});
  if (prologue.bias_gradient != nullptr)
    run(Reduce<T, math::Add>{whole.result(), prologue.bias_gradient, 1, whole.rows, whole.columns});
}

}  // namespace posta::detail::cuda
