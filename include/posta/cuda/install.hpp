#pragma once

#include <cstdint>
#include <tuple>

#include "posta/cuda/accelerator.hpp"
#include "posta/cuda/conv.hpp"
#include "posta/cuda/gemm.hpp"
#include "posta/cuda/indexing.hpp"
#include "posta/cuda/norm.hpp"
#include "posta/cuda/resample.hpp"
#include "posta/cuda/softmax.hpp"
#include "posta/cuda/tensor_product.hpp"
#include "posta/cuda/trace.hpp"
#include "posta/cuda/update.hpp"
#include "posta/kernels/depthwise.hpp"
#include "posta/kernels/encoding.hpp"
#include "posta/kernels/loss.hpp"
#include "posta/kernels/norm.hpp"
#include "posta/kernels/precondition.hpp"
#include "posta/kernels/recurrent.hpp"
#include "posta/kernels/registry.hpp"

// The list of every kernel, which a test compares with those that the library launches.

namespace posta::detail::cuda {

template <class Kernel>
void run_locked(const Kernel& kernel) {
  const Gpu::Lock lock;
  gpu().keep_pace();
  if (!gpu().is_traced || gpu().is_recording()) return run(kernel);
  trace_kernel(__PRETTY_FUNCTION__, [&] { run(kernel); });
}

template <class... Kernels>
void install() {
  ((cuda_kernel<Kernels> = run_locked<Kernels>), ...);
}

template <class T, std::size_t N, class... Functions>
void install_maps() {
  install<Map<T, Functions, N>...>();
}

template <class T, class... Functions>
void install_unary() {
  install_maps<T, 1, Functions...>();
  install_maps<T, 2, math::Chain<Functions>...>();
}

template <class T, class... Tasks>
void install_vector_tasks() {
  install<ForEachVector<T, Tasks>...>();
}

template <class T>
void install_movement() {
  install<Copy<T>, Pad<T>, Gather<T>, ForEach<Fill<T>>>();
}

template <class T, class OtherFloat>
void install_arithmetic() {
  using namespace math;
  install_movement<T>();
  install<ForEach<Convert<T, OtherFloat>>, ForEach<Convert<T, Index>>, ForEach<Convert<Index, T>>>();

  install_unary<T, Exp, Log, Sqrt, Square, Abs, Sin, Cos, Clamp, Tanh, Sigmoid, Relu, LeakyRelu, Elu,
                Softplus, NormalCdf, Gelu, Silu>();
  install_maps<T, 2, Add, Subtract, Multiply, Divide, Maximum, Power, PowerSlopeInBase, PowerSlopeInExponent,
               Less, LessOrEqual, Equal>();
  install_maps<T, 3, Where, Ramp>();
  install_maps<T, 1, SoftClip>();
  install<Reduce<T, Add>, Reduce<T, Maximum>, ForEach<DropoutMask<T>>, ForEach<Noise<T>>>();

  install<Gemm<T>, LinearBackwardWeight<T>, ProloguePass<T>>();
  install<ConvForward<T>, ConvBackwardInput<T>, ConvBackwardWeight<T>>();
  install<std::tuple<LinearBackwardWeight<T>, Gemm<T>>,
          std::tuple<ConvBackwardWeight<T>, ConvBackwardInput<T>>>();
  install<MaxPool<T>, MaxPoolBackward<T>, MixSlices<T>>();
  install<ScatterAdd<T>, Propagate<T>, MultiplyEnds<T>, TensorProduct<T>>();
  install<Softmax<T>, SoftmaxBackward<T>>();
  install_vector_tasks<T, DepthwiseForward<T>, DepthwiseBackwardInput<T>, DepthwiseBackwardWeight<T>>();
  install_vector_tasks<T, CellStep<T, GruCell>, CellStepBackward<T, GruCell>, CellStep<T, LstmCell>,
                       CellStepBackward<T, LstmCell>>();

  install<Map<T, SquaredDeviation, 2>, Map<T, Standardize, 3>, Map<T, StandardizeGradient, 5>>();
  install<SumColumns<T, DeviationAndSquare, 1, 1>, ForEach<FindChannelStatistics<T>>, BatchStatistics<T>,
          MapColumns<T, Rescale, 1, 3>>();
  install<std::tuple<SumColumns<T, RescaleSlopeInBiasAndScale, 2, 3>, ForEach<FindChannelGradients<T>>>,
          MapColumns<T, RescaleSlopeInInput, 2, 5>>();

  using SlopeInMean = Map<T, AnnealedLossSlopeInMean, 7>;
  using SlopeInSigma = Map<T, AnnealedLossSlopeInSigma, 7>;
  install<std::tuple<Copy<T>, Copy<T>, Map<T, Softplus, 1>>>();
  install<std::tuple<Map<T, AnnealedLoss, 6>, Reduce<T, Add>>,
          std::tuple<Map<T, WeightedSquaredError, 3>, Reduce<T, Add>>>();
  install<SlopeInMean, SlopeInSigma, std::tuple<SlopeInMean, SlopeInSigma>>();
  install<std::tuple<AddSquares<T>, ForEach<BeginStep>>, Update<T, AdamRule>, Update<T, SgdRule>,
          ForEach<WatchStep<T>>>();
  install<Update<T, AdamDirectionRule>, ForEach<ReadStep<T>>, ForEach<CountAverage<T>>>();
  install_maps<T, 2, ScaleOrDrop, WeightedSum, DivideByRoot, CappedTemperature, LossFactor>();
  install_maps<T, 3, Lerp, Descend>();
}

/// Installing does not touch the GPU, so a program that never asks for one needs no driver.
inline void install_back_end() {
  install_arithmetic<float, double>();
  install_arithmetic<double, float>();
  install_movement<Index>();
  install<ForEach<Fill<std::uint64_t>>>();
  open_cuda = CudaAccelerator::open;
  count_cuda_devices = count_gpus;
}

}  // namespace posta::detail::cuda
