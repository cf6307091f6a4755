#pragma once

// The CUDA back end. Include this in one .cu file of a program, and posta.hpp everywhere else:
//     nvcc -std=c++20 -O2 --expt-relaxed-constexpr -arch=native -c back_end.cu
// Link with cudnn, cublas and cudart.

#if defined(__NVCC__) && !defined(__CUDACC_RELAXED_CONSTEXPR__)
#error "posta's kernels use std::array, so nvcc needs --expt-relaxed-constexpr"
#endif

#include "posta/cuda/install.hpp"

static_assert(CUDNN_MAJOR >= 9 && CUDART_VERSION >= 12000, "posta needs CUDA 12 and cuDNN 9, or later ones");

namespace posta::detail::cuda {

/// Before the program's own statics, which may already ask for the GPU.
[[gnu::constructor(101)]] static void install_at_start() { install_back_end(); }

/// Without a priority, as nvcc's own, so that no other file's statics come between the two.
[[gnu::constructor]] static void note_registration() { kernels_are_registered = true; }

}  // namespace posta::detail::cuda
