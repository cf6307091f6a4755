#pragma once

#include <utility>
#include <vector>

#include "posta/kernels/recurrent.hpp"
#include "posta/ops/matmul.hpp"

// A recurrent cell's whole pass along a sequence, as one op.
namespace posta::detail {

/// Every matrix that a pass reads or leaves. Time is the first axis but for the states', whose second it is.
template <class T, class Cell>
struct Recurrence {
  /// [steps, batch, gates × width] each.
  Tensor<T> x_terms;
  Tensor<T> h_terms;
  /// [states, steps + 1, batch, width], beginning with those given.
  Tensor<T> states;

  Index steps() const { return x_terms.shape(0); }
  Index batch() const { return x_terms.shape(1); }
  Index width() const { return states.shape(3); }

  /// Of `states`, or of their gradients.
  static std::array<T*, Cell::states> at(const Tensor<T>& all, Index step) {
    std::array<T*, Cell::states> places{};
    for (Index state = 0; state < Cell::states; ++state)
      places[state] = all.data() + (((state * all.shape(1)) + step) * all.shape(2) * all.shape(3));
    return places;
  }

  CellPlaces<T, Cell> places(Index step, Index step_of_states) const {
    const Index offset = step * batch() * Cell::gates * width();
    return {x_terms.data() + offset, h_terms.data() + offset, at(states, step_of_states), width()};
  }

  template <class Task>
  void launch_cell(const Task& task) const {
    launch(states.device(), ForEachVector<T, Task>{batch(), width(), 8, task});
  }

  void forward(const Tensor<T>& weight, const Tensor<T>& bias) const {
    for (Index step = 0; step < steps(); ++step) {
      const CellPlaces<T, Cell> in = places(step, step);
      launch(states.device(), Gemm<T>{{in.states[0]},
                                      {weight.data()},
                                      in.h,
                                      batch(),
                                      weight.shape(1),
                                      width(),
                                      1,
                                      {.bias = data_or_null(bias)}});
      launch_cell(CellStep<T, Cell>{in, at(states, step + 1)});
    }
  }

  /// The gradients of the terms, and of the first states as [states, 1, batch, width].
  Recurrence backward(const Tensor<T>& weight, const Tensor<T>& of_states) const {
    const auto carried = Tensor<T>::zeros(with_extent(states.shape(), 1, 1), states.device());
    const Recurrence of{empty_like(x_terms), empty_like(h_terms), empty_like(carried)};
    const Tensor<T> transposed = permute_axes(weight, {1, 0});
    for (Index step = steps() - 1; step >= 0; --step) {
      // The product below must not write where it reads, so h's own share goes aside.
      CellPlaces<T, Cell> of_inputs = of.places(step, 0);
      of_inputs.states = at(carried, 0);
      of_inputs.states[0] = of.states.data();
      launch_cell(
          CellStepBackward<T, Cell>{places(step, step), at(of_states, step + 1), at(carried, 0), of_inputs});
      launch(states.device(), Gemm<T>{{of_inputs.h},
                                      {transposed.data()},
                                      carried.data(),
                                      batch(),
                                      width(),
                                      weight.shape(1),
                                      1,
                                      {.residual = of.states.data()}});
    }
    return {of.x_terms, of.h_terms, carried + read_part(of_states, 1, 0, 1)};
  }
};

/// The first `Count` runs of `width` along an axis, for a cell to compute on.
template <int Count, class T>
std::array<Recorded<T>, Count> recorded_parts(const Tensor<T>& x, int axis, Index width) {
  return [&]<Index... I>(std::integer_sequence<Index, I...>) {
    return std::array{Recorded<T>(slice(x, axis, I * width, (I + 1) * width))...};
  }(std::make_integer_sequence<Index, Count>());
}

template <class Cell, class T>
Tensor<T> unfused_recur(const Tensor<T>& x_terms, const Tensor<T>& weight, const Tensor<T>& bias,
                        const Tensor<T>& first) {
  const Index width = weight.shape(0);
  std::vector<Tensor<T>> states{first};
  for (Index step = 0; step < x_terms.shape(0); ++step) {
    const auto earlier = recorded_parts<Cell::states>(states.back(), 0, 1);
    const CellInputs<Recorded<T>, Cell::gates, Cell::states> in{
        recorded_parts<Cell::gates>(slice(x_terms, 0, step, step + 1), -1, width),
        recorded_parts<Cell::gates>(linear(earlier[0].tensor(), weight, bias), -1, width), earlier};
    std::vector<Tensor<T>> next(Cell::states);
    std::ranges::transform(Cell::next(in), next.begin(), &Recorded<T>::tensor);
    states.push_back(concat(next, 0));
  }
  return concat(states, 1);
}

/// From the inputs' terms [steps, batch, gates × width] and the first states [states, 1, batch, width], to
/// all the states [states, steps + 1, batch, width]. The weight and the optional bias are the hidden state's.
template <class Cell, class T>
Tensor<T> recur(const Tensor<T>& x_terms, const Tensor<T>& weight, const Tensor<T>& bias,
                const Tensor<T>& first) {
  if (is_tracing())
    return traced<T>(Cell::name, {x_terms, weight, bias, first},
                     [&] { return recur<Cell>(x_terms, weight, bias, first); });
  const Device device = common_device(Cell::name, x_terms, weight, bias, first);
  if (is_recorded_twice(x_terms, weight, bias, first))
    return unfused_recur<Cell>(x_terms, weight, bias, first);
  const Recurrence<T, Cell> pass{
      x_terms.detach(), empty_like(x_terms),
      Tensor<T>::empty(with_extent(first.shape(), 1, x_terms.shape(0) + 1), device)};
  write_part(pass.states, 1, 0, first);
  pass.forward(weight, bias);
  enum : std::uint8_t { x_input, weight_input, bias_input, first_input };
  auto rule = [pass, w = weight.detach()](const Tensor<T>& gradient, auto& to) {
    to.refuse_to_record();
    auto [of_x_terms, of_h_terms, of_first] = pass.backward(w, gradient);
    Tensor<T> of_weight = empty_like(w);
    auto of_bias = Tensor<T>::empty({w.shape(1)}, w.device());
    const ProloguePass<T> of_product{
        {.bias_gradient = of_bias.data()}, of_h_terms.data(), pass.steps() * pass.batch(), w.shape(1)};
    launch(w.device(),
           LinearBackwardWeight<T>{of_product, pass.states.data(), pass.width(), of_weight.data()});
    to.give(x_input, std::move(of_x_terms));
    to.give(weight_input, std::move(of_weight));
    to.give(bias_input, std::move(of_bias));
    to.give(first_input, std::move(of_first));
  };
  return record(Cell::name, pass.states, {x_terms, weight, bias, first}, std::move(rule));
}

}  // namespace posta::detail
