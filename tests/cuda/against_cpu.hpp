#pragma once

#include "engine/op_cases.hpp"
#include "gpu.hpp"

namespace test {

/// The op's value, then its gradient in each input.
template <class T>
Inputs<T> results_on(posta::Device device, const Op<T>& op, Inputs<T> inputs) {
  for (posta::Tensor<T>& input : inputs) input = input.detach().to(device).set_requires_grad();
  const posta::Tensor<T> output = op(inputs);
  REQUIRE(output.device() == device);
  posta::Random random(99);
  output.backward(posta::Tensor<T>::normal(output.shape(), random).to(device));
  Inputs<T> results{output};
  for (const posta::Tensor<T>& input : inputs) results.push_back(input.grad());
  return results;
}

template <class T>
void check_against_cpu(const Op<T>& op, const Inputs<T>& inputs, double tolerance = 3 * rounding<T>) {
  const auto expected = results_on(posta::Device::cpu, op, inputs);
  const auto found = results_on(gpu, op, inputs);
  const auto again = results_on(gpu, op, inputs);
  for (std::size_t result = 0; result < found.size(); ++result) {
    CAPTURE(result);
    CHECK(gap(found[result], expected[result]) < tolerance);
    CHECK(gap(again[result], found[result]) == 0);
  }
}

}  // namespace test
