#pragma once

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

/// The one place that asks which device is to compute.
template <class Kernel>
void launch(Device device, const Kernel& kernel) {
  if (device == Device::cpu) return cpu::run(kernel);
  if (cuda_kernel<Kernel> == nullptr)
    fail("the CUDA back end has no kernel for this operation or type; run it on the CPU");
  cuda_kernel<Kernel>(kernel);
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
