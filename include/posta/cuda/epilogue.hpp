#pragma once

#include "posta/cuda/reduce.hpp"
#include "posta/kernels/activation.hpp"

// What comes after a product, and before its gradients.

namespace posta::detail::cuda {

template <class T>
struct Activated {
  Pack<T> values;
  Pack<T> slopes;
};

template <class T, class Function>
__device__ Activated<T> activated(const Function& function, const Pack<T>& x) {
  Activated<T> result;
  POSTA_UNROLL
  for (int lane = 0; lane < lanes; ++lane) {
    result.values[lane] = function(x[lane]);
    result.slopes[lane] = math::slope_at(function, x[lane], result.values[lane]);
  }
  return result;
}

/// Inlined, every activation's code would stand in a product once for each of a thread's rows.
template <class T>
[[gnu::noinline]] __device__ Activated<T> activated_by(Activation activation, Pack<T> x) {
  Activated<T> result{};
  with_activation(activation, [&](auto function) { result = activated(function, x); });
  return result;
}

/// Writes a run of a product, which starts in `column`, after its epilogue.
template <class T>
__device__ void store_finished(const Epilogue<T>& epilogue, Pack<T> values, Run run, Index column,
                               T* output) {
  if (epilogue.bias != nullptr) values = run.map(math::Add{}, values, run.load(epilogue.bias + column));
  if (epilogue.activation != Activation::none) {
    const Activated<T> result = epilogue.activation == Activation::relu
                                    ? activated(math::Relu{}, values)
                                    : activated_by(epilogue.activation, values);
    values = result.values;
    if (epilogue.slope != nullptr) run.store(epilogue.slope + run.first, result.slopes);
  }
  if (epilogue.residual != nullptr)
    values = run.map(math::Add{}, values, run.load(epilogue.residual + run.first));
  run.store(output + run.first, values);
}

template <class T>
bool has_work(const Epilogue<T>& epilogue) {
  return epilogue.bias != nullptr || epilogue.activation != Activation::none || epilogue.residual != nullptr;
}

template <class T>
struct FinishRun {
  Epilogue<T> epilogue;
  T* output;
  Index columns;

  __device__ void operator()(Run run) const {
    store_finished(epilogue, run.load(output + run.first), run, run.first % columns, output);
  }
};

/// Applies an epilogue to a library's product, in place.
template <class T>
void finish(const Epilogue<T>& epilogue, T* output, Index size, Index columns) {
  if (has_work(epilogue)) for_each(runs_of(size, {columns}), FinishRun<T>{epilogue, output, columns});
}

/// From the gradient of an activation's output, and what a `Prologue` saved, to that of its input.
struct ThroughActivation {
  bool saved_relu;

  template <class T>
  __device__ T operator()(T gradient, T saved) const {
    return gradient * (saved_relu ? math::Relu{}.slope(saved) : saved);
  }
};

template <class T>
void run(const ProloguePass<T>& whole) {
  const Prologue<T>& prologue = whole.prologue;
  const Index size = whole.rows * whole.columns;
  if (prologue.saved != nullptr) {
    run(Map<T, ThroughActivation, 2>{{prologue.saved_relu},
                                     {whole.gradient, prologue.saved},
                                     prologue.of_product,
                                     flat_layout<2>(size, {size, size})});
  }
  if (prologue.bias_gradient != nullptr)
    run(Reduce<T, math::Add>{whole.result(), prologue.bias_gradient, 1, whole.rows, whole.columns});
}

}  // namespace posta::detail::cuda
