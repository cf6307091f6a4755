#pragma once

#include "posta/kernels/gemm.hpp"
#include "posta/ops/fusion.hpp"
#include "posta/ops/shape.hpp"

namespace posta {
namespace detail {

/// Stacks of matrices with the same leading axes: [rows, depth] times [depth, columns] is [rows, columns].
struct StackProduct {
  Shape stack;
  Index rows;
  Index depth;
  Index columns;

  template <class T>
  Tensor<T> operator()(std::size_t open, const Triple<T>& operands) const {
    const auto& [a, b, c] = operands;
    const auto multiply = [&](Device device, Factor<T> left, Factor<T> right, Index height, Index width,
                              Index inner) {
      auto result = Tensor<T>::empty(stack + Shape{height, width}, device);
      launch(device, Gemm<T>{left, right, result.data(), height, width, inner, stack.size()});
      return result;
    };
    if (open == input_operand)
      return multiply(c.device(), {c.data()}, {b.data(), true}, rows, depth, columns);
    if (open == weight_operand)
      return multiply(c.device(), {a.data(), true}, {c.data()}, depth, columns, rows);
    return multiply(a.device(), {a.data()}, {b.data()}, rows, columns, depth);
  }
};

template <class T>
Tensor<T> multiply_stacks(const Tensor<T>& a, const Tensor<T>& b) {
  if (is_tracing()) return traced<T>("matmul", {a, b}, [&] { return multiply_stacks(a, b); });
  const StackProduct form{axes_of(a.shape(), 0, a.rank() - 2), a.shape(-2), a.shape(-1), b.shape(-1)};
  return contract("matmul", form, output_operand, Triple<T>{{a, b, {}}});
}

template <class T>
struct LinearKernels {
  Index rows;
  Index in;
  Index out;

  Gemm<T> forward(const T* x, const T* weight, T* output, const Epilogue<T>& epilogue) const {
    return {{x}, {weight}, output, rows, out, in, 1, epilogue};
  }

  Gemm<T> backward_input(const T* weight, const T* gradient, const T* addend, T* of_input) const {
    return {{gradient}, {weight, true}, of_input, rows, in, out, 1, {.residual = addend}};
  }

  LinearBackwardWeight<T> backward_weight(const T* x, const ProloguePass<T>& gradient, T* of_weight) const {
    return {gradient, x, in, of_weight};
  }
};

}  // namespace detail

/// x [..., in] times weight [in, out], plus an optional bias [out], in one pass with its fusion.
template <class T>
Tensor<T> linear(const Tensor<T>& x, const Tensor<T>& weight, const Tensor<T>& bias = {},
                 const Fusion<T>& fusion = {}) {
  if (detail::is_tracing())
    return detail::traced("linear", {x, weight, bias}, fusion, [&] { return linear(x, weight, bias); });
  if (x.rank() < 1 || weight.rank() != 2 || x.shape(-1) != weight.shape(0)) {
    detail::fail<ShapeError>("linear: input ", x.shape(), " does not fit weight ", weight.shape(),
                             "; they must be [..., in] and [in, out]");
  }
  const detail::LinearKernels<T> kernels{detail::row_count(x.shape()), weight.shape(0), weight.shape(1)};
  return detail::fused_product("linear", kernels, detail::with_extent(x.shape(), -1, kernels.out), x, weight,
                               bias, fusion);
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
