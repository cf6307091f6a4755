#pragma once

#include "posta/kernels/gemm.hpp"
#include "posta/ops/fusion.hpp"
#include "posta/ops/shape.hpp"

namespace posta {
namespace detail {

struct ProductSizes {
  Index rows;
  Index columns;
  Index depth;
  Index batches;
};

/// The gradients of `left` times `right`, for inputs 0 and 1.
template <class T>
auto product_rule(const Tensor<T>& left, const Tensor<T>& right, ProductSizes sizes) {
  return [a = left.detach(), b = right.detach(), sizes](const Tensor<T>& gradient, auto& to) {
    const auto [rows, columns, depth, batches] = sizes;
    if (to.wants(1)) {
      auto of_b = Tensor<T>::empty(b.shape(), b.device());
      launch(b.device(),
             Gemm<T>{{a.data(), true}, {gradient.data()}, of_b.data(), depth, columns, rows, batches});
      to.give(1, std::move(of_b));
    }
    if (to.wants(0)) {
      auto of_a = Tensor<T>::empty(a.shape(), a.device());
      launch(a.device(),
             Gemm<T>{{gradient.data()}, {b.data(), true}, of_a.data(), rows, depth, columns, batches});
      to.give(0, std::move(of_a));
    }
  };
}

/// Stacks of matrices with the same leading axes.
template <class T>
Tensor<T> multiply_stacks(const Tensor<T>& a, const Tensor<T>& b) {
  const ProductSizes sizes{a.shape(-2), b.shape(-1), a.shape(-1), axes_of(a.shape(), 0, a.rank() - 2).size()};
  const auto product =
      Tensor<T>::empty(with_extent(a.shape(), -1, sizes.columns), common_device("matmul", a, b));
  launch(
      a.device(),
      Gemm<T>{{a.data()}, {b.data()}, product.data(), sizes.rows, sizes.columns, sizes.depth, sizes.batches});
  return record("matmul", product, {a, b}, product_rule(a, b, sizes));
}

}  // namespace detail

/// x [..., in] times weight [in, out], plus an optional bias [out], in one pass with its fusion.
template <class T>
Tensor<T> linear(const Tensor<T>& x, const Tensor<T>& weight, const Tensor<T>& bias = {},
                 const Fusion<T>& fusion = {}) {
  if (x.rank() < 1 || weight.rank() != 2 || x.shape(-1) != weight.shape(0)) {
    detail::fail<ShapeError>("linear: input ", x.shape(), " does not fit weight ", weight.shape(),
                             "; they must be [..., in] and [in, out]");
  }
  const detail::ProductSizes sizes{detail::axes_of(x.shape(), 0, x.rank() - 1).size(), weight.shape(1),
                                   weight.shape(0), 1};
  const detail::FusedProduct<T> product("linear", detail::with_extent(x.shape(), -1, sizes.columns), x,
                                        weight, bias, fusion);
  detail::launch(x.device(), detail::Gemm<T>{{x.data()},
                                             {weight.data()},
                                             product.output(),
                                             sizes.rows,
                                             sizes.columns,
                                             sizes.depth,
                                             1,
                                             product.epilogue()});
  return product.recorded(detail::product_rule(x, weight, sizes));
}

/// As NumPy's: the last two axes are matrices, the others broadcast, and one axis is a vector.
template <class T>
Tensor<T> matmul(const Tensor<T>& a, const Tensor<T>& b) {
  using detail::axes_of;
  if (a.rank() < 1 || b.rank() < 1 || a.shape(-1) != b.shape(std::max(b.rank() - 2, 0))) {
    detail::fail<ShapeError>("matmul: cannot multiply ", a.shape(), " by ", b.shape());
  }
  if (b.rank() == 1)
    return reshape(linear(a, reshape(b, {b.size(), 1})), axes_of(a.shape(), 0, a.rank() - 1));
  if (b.rank() == 2) return linear(a, b);

  const Shape stack =
      detail::broadcast("matmul", axes_of(a.shape(), 0, a.rank() - 2), axes_of(b.shape(), 0, b.rank() - 2));
  const auto stacked = [&](const Tensor<T>& x, Index rows) {
    return broadcast_to(x, stack + Shape{rows, x.shape(-1)});
  };
  const auto product =
      detail::multiply_stacks(stacked(a, a.rank() > 1 ? a.shape(-2) : 1), stacked(b, b.shape(-2)));
  return a.rank() > 1 ? product : reshape(product, stack + Shape{b.shape(-1)});
}

}  // namespace posta
