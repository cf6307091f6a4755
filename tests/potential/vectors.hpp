#pragma once

#include <posta/potential/potential.hpp>
#include <span>

namespace test {

inline posta::Tensor<double> tensor_of(std::span<const posta::Vector3> vectors) {
  auto tensor = posta::Tensor<double>::empty({std::ssize(vectors), 3});
  for (posta::Index i = 0; i < tensor.size(); ++i) tensor.data()[i] = vectors[i / 3][i % 3];
  return tensor;
}

}  // namespace test
