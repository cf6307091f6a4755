#pragma once

#include "posta/cuda/grouping.hpp"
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
    const auto of_item = [&](Index item) {
      T sum = 0;
      for (Index own = channel; own < product.channels; own += width) sum += terms_of(item, k, own);
      return sum;
    };
    output.data[(row * output.row_stride) + (k * output.component_stride) + channel] =
        output.rows != nullptr ? by_row.sum(row, T(0), of_item) : of_item(row);
  }
};

template <class T>
void run(const TensorProduct<T>& product) {
  const ProductOperand<T>& output = product.output;
  const auto keys =
      output.rows != nullptr ? sort_by_group(output.rows, product.items, output.row_count) : nullptr;
  const Index width = output.is_narrow ? 1 : product.channels;
  for_each(output.row_count * output.components * width,
           ProductElement<T>{product, {keys.get(), product.items}, width});
}

}  // namespace posta::detail::cuda
