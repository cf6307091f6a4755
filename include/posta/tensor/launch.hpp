#pragma once

#include <tuple>

#include "posta/core/device.hpp"
#include "posta/cpu/build_advice.hpp"
#include "posta/cpu/columns.hpp"
#include "posta/cpu/conv.hpp"
#include "posta/cpu/elementwise.hpp"
#include "posta/cpu/gemm.hpp"
#include "posta/cpu/graph.hpp"
#include "posta/cpu/movement.hpp"
#include "posta/cpu/reduce.hpp"
#include "posta/cpu/resample.hpp"
#include "posta/cpu/softmax.hpp"
#include "posta/cpu/tensor_product.hpp"
#include "posta/cpu/update.hpp"
#include "posta/kernels/registry.hpp"

namespace posta::detail {

template <class Kernel>
void launch_on_gpu(const Kernel& kernel) {
  if (cuda_kernel<Kernel> == nullptr)
    fail("the CUDA back end has no kernel for this operation or type; run it on the CPU");
  cuda_kernel<Kernel>(kernel);
}

/// The one place that asks which device is to compute.
template <class Kernel>
void launch(Device device, const Kernel& kernel) {
  device == Device::cpu ? cpu::run(kernel) : launch_on_gpu(kernel);
}

/// Kernels in turn, which a GPU does in one launch. What one writes only for the next may then be left
/// unwritten.
template <class First, class Second, class... Others>
void launch(Device device, const First& first, const Second& second, const Others&... others) {
  if (device != Device::cpu) return launch_on_gpu(std::tuple(first, second, others...));
  cpu::run(first);
  cpu::run(second);
  (cpu::run(others), ...);
}

/// Says once if the compiler's flags will make training on `device` slow.
inline void advise_on_build(Device device) {
  if (device == Device::cpu) cpu::advise_on_build();
}

template <class Task>
void launch_each(Device device, Index size, const Task& task) {
  launch(device, ForEach<Task>{size, task});
}

}  // namespace posta::detail
