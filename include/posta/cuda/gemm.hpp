#pragma once

#include <algorithm>
#include <concepts>
#include <limits>
#include <tuple>

#include "posta/cuda/tiled_layer.hpp"
#include "posta/kernels/gemm.hpp"

namespace posta::detail::cuda {

inline cublasHandle_t blas() {
  static auto* const handle = [] {
    cublasHandle_t made = nullptr;
    check(cublasCreate(&made), "cublasCreate");
    check(cublasSetStream(made, gpu().stream), "cublasSetStream");
    // Without a workspace of ours, a recorded product would allocate one at each replay. Setting the stream
    // resets the workspace, so the stream is set first.
    constexpr std::size_t bytes = std::size_t{32} << 20U;
    check(cublasSetWorkspace(made, block_cache(Device::cuda).take(bytes), bytes), "cublasSetWorkspace");
    return made;
  }();
  return handle;
}

inline int blas_size(Index size) {
  if (size > std::numeric_limits<int>::max())
    fail<ShapeError>("a product on CUDA: an extent of ", size,
                     " is more than cuBLAS takes; use a smaller batch");
  return static_cast<int>(size);
}

/// cuBLAS reads matrices by columns, and so sees ours transposed: we ask it for right' times left' = output'.
template <class T>
void multiply(const Gemm<T>& gemm) {
  constexpr bool single = std::same_as<T, float>;
  constexpr cudaDataType type = single ? CUDA_R_32F : CUDA_R_64F;
  const cublasComputeType_t of_floats = tf32_allowed ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  const cublasComputeType_t precision = single ? of_floats : CUBLAS_COMPUTE_64F;
  const int rows = blas_size(gemm.rows);
  const int columns = blas_size(gemm.columns);
  const int depth = blas_size(gemm.depth);
  const cublasOperation_t of_right = gemm.right.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  const cublasOperation_t of_left = gemm.left.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  const int right_stride = gemm.right.transposed ? depth : columns;
  const int left_stride = gemm.left.transposed ? rows : depth;
  const T one = 1;
  const T zero = 0;
  if (gemm.batches == 1) {
    return check(cublasGemmEx(blas(), of_right, of_left, columns, rows, depth, &one, gemm.right.data, type,
                              right_stride, gemm.left.data, type, left_stride, &zero, gemm.output, type,
                              columns, precision, CUBLAS_GEMM_DEFAULT),
                 "cublasGemmEx");
  }
  check(cublasGemmStridedBatchedEx(blas(), of_right, of_left, columns, rows, depth, &one, gemm.right.data,
                                   type, right_stride, gemm.depth * gemm.columns, gemm.left.data, type,
                                   left_stride, gemm.rows * gemm.depth, &zero, gemm.output, type, columns,
                                   gemm.rows * gemm.columns, blas_size(gemm.batches), precision,
                                   CUBLAS_GEMM_DEFAULT),
        "cublasGemmStridedBatchedEx");
}

/// A linear layer, as a convolution with one tap.
inline ConvGeometry geometry_of(Index rows, Index in, Index out) { return {rows, in, out, {}, {}}; }

/// Of a product whose right factor is transposed.
template <class T>
ConvBackwardInput<T> as_convolution(const Gemm<T>& gemm) {
  return {geometry_of(gemm.rows, gemm.columns, gemm.depth), gemm.left.data, gemm.right.data, gemm.output,
          gemm.epilogue.residual};
}

template <class T>
ConvBackwardWeight<T> as_convolution(const LinearBackwardWeight<T>& linear) {
  const ProloguePass<T>& pass = linear.prologue_pass;
  return {geometry_of(pass.rows, linear.in, pass.columns), linear.input, pass.gradient,
          linear.weight_gradient, pass.prologue};
}

template <class T>
void run(const Gemm<T>& gemm) {
  const ConvGeometry geometry = geometry_of(gemm.rows, gemm.depth, gemm.columns);
  if (has_work(gemm.epilogue) && !gemm.right.transposed && suits_tiles<T>(geometry))
    return forward_in_tiles<T>({geometry, gemm.left.data, gemm.right.data, gemm.output, gemm.epilogue});
  const Index size = gemm.batches * gemm.rows * gemm.columns;
  if (size == 0 || gemm.depth == 0) {
    for_each(size, Fill<T>{gemm.output, 0});
  } else {
    multiply(gemm);
  }
  finish(gemm.epilogue, gemm.output, size, gemm.columns);
}

template <class T>
void run(const LinearBackwardWeight<T>& linear) {
  const ConvBackwardWeight<T> conv = as_convolution(linear);
  if (suits_tiles<T>(conv.geometry)) return backward_in_tiles<T>(&conv, nullptr);
  const ProloguePass<T>& gradient = linear.prologue_pass;
  run(gradient);
  run(Gemm<T>{{linear.input, true},
              {gradient.result()},
              linear.weight_gradient,
              linear.in,
              gradient.columns,
              gradient.rows});
}

template <class T>
void run(const std::tuple<LinearBackwardWeight<T>, Gemm<T>>& passes) {
  const ConvBackwardWeight<T> of_weight = as_convolution(std::get<0>(passes));
  const ConvBackwardInput<T> of_input = as_convolution(std::get<1>(passes));
  if (suits_tiles<T>(of_weight.geometry)) return backward_in_tiles(&of_weight, &of_input);
  run(std::get<0>(passes));
  run(std::get<1>(passes));
}

}  // namespace posta::detail::cuda
