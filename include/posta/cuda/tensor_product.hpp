#pragma once

#include "posta/cuda/groupings.hpp"
#include "posta/kernels/tensor_product.hpp"

namespace posta::detail::cuda {

template <class T>
struct ProductElement {
  TensorProduct<T> product;
  Groups by_row;
  Index width;

  __device__ T terms_of(Index item, Index k, Index channel) const {
    T sum = 0;
    for (Index term = product.starts[k]; term < product.starts[k + 1]; ++term) {
      T value = product.coefficients[term];
      for (Index i = 0; i < 3; ++i) {
        const ProductOperand<T>& factor = product.factors[i];
        value *= factor.at(item)[(product.components[(3 * term) + i] * factor.component_stride) +
                                 (factor.is_narrow ? 0 : channel)];
      }
      sum += value;
    }
    return sum;
  }

  __device__ void operator()(Index i) const {
    const ProductOperand<T>& output = product.output;
    const Index channel = i % width;
    const Index k = i / width % output.components;
    const Index row = i / width / output.components;
    T total = 0;
    const auto add = [&](const std::array<Index, 1>& item, Index /*count*/) {
      T sum = 0;
      for (Index own = channel; own < product.channels; own += width) sum += terms_of(item[0], k, own);
      total += sum;
    };
    output.rows != nullptr ? by_row.each<1>(row, add) : add({row}, 1);
    output.data[(row * output.row_stride) + (k * output.component_stride) + channel] = total;
  }
};

template <class T>
void run(const TensorProduct<T>& product) {
  const ProductOperand<T>& output = product.output;
  Groups by_row;
  if (output.rows != nullptr)
    by_row = groupings().of(GroupKeys{output.rows, product.items, output.row_count});
  const Index width = output.is_narrow ? 1 : product.channels;
  for_each(output.row_count * output.components * width, ProductElement<T>{product, by_row, width});
}

}  // namespace posta::detail::cuda
