#pragma once

#include "posta/cpu/reduce.hpp"
#include "posta/kernels/binary.hpp"
#include "posta/kernels/softmax.hpp"

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

template <class T>
void run(const Softmax<T>& softmax) {
  using V = Simd<T>;
  const Index columns = softmax.columns;
  for_ranges(softmax.rows, grain_for(element_grain / 4, columns), [&](Index begin, Index end) POSTA_FLATTEN {
    for (Index row = begin; row < end; ++row) {
      const T* x = softmax.input + (row * columns);
      T* y = softmax.output + (row * columns);
      const V largest(fold_contiguous<math::Maximum>(x, columns, std::identity()));
      for_vectors<T>(columns, [=](Index at, auto... count) {
        exp(V::load(x + at, count...) - largest).store(y + at, count...);
      });
      const V share(1 / fold_contiguous<math::Add>(y, columns, std::identity()));
      for_vectors<T>(columns, [=](Index at, auto... count) {
        (V::load(y + at, count...) * share).store(y + at, count...);
      });
    }
  });
}

template <class T>
void run(const SoftmaxBackward<T>& softmax) {
  using V = Simd<T>;
  const Index columns = softmax.columns;
  for_ranges(softmax.rows, grain_for(element_grain, columns), [&](Index begin, Index end) POSTA_FLATTEN {
    for (Index row = begin; row < end; ++row) {
      const T* y = softmax.output + (row * columns);
      const T* gradient = softmax.output_gradient + (row * columns);
      T* result = softmax.input_gradient + (row * columns);
      V products(0);
      for_vectors<T>(columns, [&](Index at, auto... count) {
        products = multiply_add(V::load(y + at, count...), V::load(gradient + at, count...), products);
      });
      const V mean(sum_of_lanes(products));
      for_vectors<T>(columns, [=](Index at, auto... count) {
        (V::load(y + at, count...) * (V::load(gradient + at, count...) - mean)).store(result + at, count...);
      });
    }
  });
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu
