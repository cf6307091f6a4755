#pragma once

#include "posta/cpu/direct_conv.hpp"
#include "posta/cpu/winograd.hpp"

// Chooses a convolution's algorithm.
namespace posta::detail::inline POSTA_FLAVOUR::cpu {

template <class T>
void convolve(const ConvGeometry& geometry, bool backward, const T* source, const T* weight, T* result,
              const Epilogue<T>& epilogue) {
  switch (winograd::useful_axes(geometry)) {
    case 2: return winograd::convolve<2>(geometry, backward, source, weight, result, epilogue);
    case 1: return winograd::convolve<1>(geometry, backward, source, weight, result, epilogue);
    default: return convolve_directly(geometry, backward, source, weight, result, epilogue);
  }
}

template <class T>
void run(const ConvForward<T>& conv) {
  convolve(conv.geometry, false, conv.input, conv.weight, conv.output, conv.epilogue);
}

template <class T>
void run(const ConvBackwardInput<T>& conv) {
  convolve<T>(conv.geometry, true, conv.output_gradient, conv.weight, conv.input_gradient, {});
}

template <class T>
void run(const ConvBackwardWeight<T>& conv) {
  switch (winograd::useful_axes(conv.geometry)) {
    case 2: return winograd::weight_gradient<2>(conv);
    case 1: return winograd::weight_gradient<1>(conv);
    default: return weight_gradient_directly(conv);
  }
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu
