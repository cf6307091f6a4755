#pragma once

#include "posta/kernels/gemm.hpp"
#include "posta/ops/fusion.hpp"
#include "posta/ops/shape.hpp"

namespace posta {
namespace detail {

/// Multiplies stacks of matrices with the same leading axes.
template <class T>
Tensor<T> multiply_stacks(const Tensor<T>& a, const Tensor<T>& b) {
  const Index rows = a.shape(-2);
  const Index columns = b.shape(-1);
  const Index depth = a.shape(-1);
  const Index batches = axes_of(a.shape(), 0, a.rank() - 2).size();
  const auto product = Tensor<T>::empty(with_extent(a.shape(), -1, columns), a.device());
  launch(a.device(), Gemm<T>{{a.data()}, {b.data()}, product.data(), rows, columns, depth, batches});
  auto rule = [=, left = a.detach(), right = b.detach()](const Tensor<T>& gradient, auto& to) {
    if (to.wants(1)) {
      auto of_b = empty_like(right);
      launch(of_b.device(),
             Gemm<T>{{left.data(), true}, {gradient.data()}, of_b.data(), depth, columns, rows, batches});
      to.give(1, std::move(of_b));
    }
    if (to.wants(0)) {
      auto of_a = empty_like(left);
      launch(of_a.device(),
             Gemm<T>{{gradient.data()}, {right.data(), true}, of_a.data(), rows, depth, columns, batches});
      to.give(0, std::move(of_a));
    }
  };
  return record("matmul", product, {a, b}, std::move(rule));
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
  using detail::Gemm;
  const Index rows = detail::row_count(x.shape());
  const Index in = weight.shape(0);
  const Index out = weight.shape(1);
  detail::FusedProduct<T> product("linear", detail::with_extent(x.shape(), -1, out), x, weight, bias, fusion);
  detail::launch(
      x.device(),
      Gemm<T>{{x.data()}, {weight.data()}, product.output(), rows, out, in, 1, product.epilogue()});
  return product.recorded(
      [in](const Tensor<T>& input, const detail::ProloguePass<T>& prologue_pass, T* of_weight) {
        detail::launch(input.device(),
                       detail::LinearBackwardWeight<T>{prologue_pass, input.data(), in, of_weight});
      },
      [rows, in, out](const Tensor<T>& w, const T* gradient, const T* addend, T* of_input) {
        detail::launch(
            w.device(),
            Gemm<T>{{gradient}, {w.data(), true}, of_input, rows, in, out, 1, {.residual = addend}});
      });
}

/// As NumPy's: the last two axes are matrices, the others broadcast, and one axis is a vector.
template <class T>
Tensor<T> matmul(const Tensor<T>& a, const Tensor<T>& b) {
  using detail::axes_of;
  if (a.rank() < 1 || b.rank() < 1 || a.shape(-1) != b.shape(std::max(b.rank() - 2, 0))) {
    detail::fail<ShapeError>("matmul: cannot multiply ", a.shape(), " by ", b.shape());
  }
  detail::common_device("matmul", a, b);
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
