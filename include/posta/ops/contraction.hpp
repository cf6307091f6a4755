#pragma once

#include <array>

#include "posta/tensor/autograd.hpp"

namespace posta::detail {

/// A product and its gradients are one scalar, linear in each of `N` operands, with a different operand left
/// open each time: for a matrix product, the sum of a[i, k] b[k, j] c[i, j]. So one rule gives derivatives of
/// every order. `form(open, operands)` computes the open operand, which is undefined, from the others.
template <class T, std::size_t N, class Form>
Tensor<T> contract(const char* operation, const Form& form, std::size_t open,
                   const std::array<Tensor<T>, N>& operands) {
  Tensor<T> result = form(open, operands);
  if (!recording || !any_has_history(operands)) return result;
  std::array<Tensor<T>, N> saved;
  for (std::size_t i = 0; i < N; ++i) saved[i] = operands[i].detach();
  auto rule = [operation, form, open, saved](const Tensor<T>& gradient, auto& to) {
    for (std::size_t wanted = 0; wanted < N; ++wanted) {
      if (!to.wants(wanted)) continue;
      std::array<Tensor<T>, N> others;
      for (std::size_t i = 0; i < N; ++i) {
        if (i != wanted) others[i] = i == open ? gradient : to.input(i, saved[i]);
      }
      to.give(wanted, contract(operation, form, wanted, others));
    }
  };
  return record(operation, std::move(result), operands, std::move(rule));
}

/// The operands of a product of an input and a weight.
enum Operand : std::uint8_t { input_operand, weight_operand, output_operand };

template <class T>
using Triple = std::array<Tensor<T>, 3>;

/// Uninitialised values for the open operand, on the others' device.
template <class T, std::size_t N>
Tensor<T> empty_operand(const std::array<Shape, N>& shapes, std::size_t open,
                        const std::array<Tensor<T>, N>& operands) {
  return Tensor<T>::empty(shapes[open], operands[open == 0 ? 1 : 0].device());
}

}  // namespace posta::detail
