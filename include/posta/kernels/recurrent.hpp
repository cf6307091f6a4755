#pragma once

#include <array>

#include "posta/core/shape.hpp"
#include "posta/kernels/scalar_math.hpp"

// One step of a recurrent layer, after its two products. Gates are in PyTorch's order.
namespace posta::detail {

/// What a cell reads: each gate's term from the input and from the hidden state, and the states. The same
/// fields hold their gradients.
template <class V, int Gates, int States>
struct CellInputs {
  std::array<V, Gates> x;
  std::array<V, Gates> h;
  std::array<V, States> states;
};

struct GruCell {
  static constexpr const char* name = "Gru";
  static constexpr int gates = 3;
  static constexpr int states = 1;

  /// Reset, update and candidate.
  template <class V>
  POSTA_HOST_DEVICE static std::array<V, gates> open(const CellInputs<V, gates, states>& in) {
    using math::logistic, math::tanh;
    const V reset = logistic(in.x[0] + in.h[0]);
    return {reset, logistic(in.x[1] + in.h[1]), tanh(in.x[2] + (reset * in.h[2]))};
  }

  template <class V>
  POSTA_HOST_DEVICE static std::array<V, states> next(const CellInputs<V, gates, states>& in) {
    const auto [reset, update, candidate] = open(in);
    return {candidate + (update * (in.states[0] - candidate))};
  }

  template <class V>
  POSTA_HOST_DEVICE static CellInputs<V, gates, states> back(const CellInputs<V, gates, states>& in,
                                                             const std::array<V, states>& gradient) {
    const auto [reset, update, candidate] = open(in);
    const V of_candidate = gradient[0] * (V(1) - update) * (V(1) - (candidate * candidate));
    const V of_update = gradient[0] * (in.states[0] - candidate) * update * (V(1) - update);
    const V of_reset = of_candidate * in.h[2] * reset * (V(1) - reset);
    return {{of_reset, of_update, of_candidate},
            {of_reset, of_update, of_candidate * reset},
            {gradient[0] * update}};
  }
};

/// Its states are h and c.
struct LstmCell {
  static constexpr const char* name = "Lstm";
  static constexpr int gates = 4;
  static constexpr int states = 2;

  /// Input, forget, candidate and output.
  template <class V>
  POSTA_HOST_DEVICE static std::array<V, gates> open(const CellInputs<V, gates, states>& in) {
    using math::logistic, math::tanh;
    return {logistic(in.x[0] + in.h[0]), logistic(in.x[1] + in.h[1]), tanh(in.x[2] + in.h[2]),
            logistic(in.x[3] + in.h[3])};
  }

  template <class V>
  POSTA_HOST_DEVICE static std::array<V, states> next(const CellInputs<V, gates, states>& in) {
    using math::tanh;
    const auto [input, forget, candidate, output] = open(in);
    const V c = (forget * in.states[1]) + (input * candidate);
    return {output * tanh(c), c};
  }

  template <class V>
  POSTA_HOST_DEVICE static CellInputs<V, gates, states> back(const CellInputs<V, gates, states>& in,
                                                             const std::array<V, states>& gradient) {
    using math::tanh;
    const auto [input, forget, candidate, output] = open(in);
    const V squashed = tanh((forget * in.states[1]) + (input * candidate));
    const V of_c = gradient[1] + (gradient[0] * output * (V(1) - (squashed * squashed)));
    const std::array of_gates{
        of_c * candidate * input * (V(1) - input), of_c * in.states[1] * forget * (V(1) - forget),
        of_c * input * (V(1) - (candidate * candidate)), gradient[0] * squashed * output * (V(1) - output)};
    return {of_gates, of_gates, {V(0), of_c * forget}};
  }
};

/// Where a step's `CellInputs` are: matrices [batch, gates × width] and [batch, width].
template <class T, class Cell>
struct CellPlaces {
  T* x;
  T* h;
  std::array<T*, Cell::states> states;
  Index width;

  template <class Lanes>
  POSTA_HOST_DEVICE auto load(Index row, const Lanes& lanes) const {
    CellInputs<typename Lanes::Value, Cell::gates, Cell::states> values{};
    each(row, values, [&](T* place, auto& value) { value = lanes.load(place); });
    return values;
  }

  template <class Values, class Visit>
  POSTA_HOST_DEVICE void each(Index row, Values& values, const Visit& visit) const {
    for (int gate = 0; gate < Cell::gates; ++gate) {
      visit(x + (((row * Cell::gates) + gate) * width), values.x[gate]);
      visit(h + (((row * Cell::gates) + gate) * width), values.h[gate]);
    }
    for (int state = 0; state < Cell::states; ++state)
      visit(states[state] + (row * width), values.states[state]);
  }
};

/// A task for `ForEachVector`, as is the next.
template <class T, class Cell>
struct CellStep {
  CellPlaces<T, Cell> in;
  std::array<T*, Cell::states> next;

  template <class Lanes>
  POSTA_HOST_DEVICE void operator()(Index row, const Lanes& lanes) const {
    const auto states = Cell::next(in.load(row, lanes));
    for (int state = 0; state < Cell::states; ++state)
      lanes.store(next[state] + (row * in.width), states[state]);
  }
};

/// The next states' gradient is the sum of what they got as outputs and what `carried` brings from later
/// steps.
template <class T, class Cell>
struct CellStepBackward {
  CellPlaces<T, Cell> in;
  std::array<T*, Cell::states> of_outputs;
  std::array<T*, Cell::states> carried;
  CellPlaces<T, Cell> of_inputs;

  template <class Lanes>
  POSTA_HOST_DEVICE void operator()(Index row, const Lanes& lanes) const {
    std::array<typename Lanes::Value, Cell::states> gradient{};
    for (int state = 0; state < Cell::states; ++state)
      gradient[state] =
          lanes.load(of_outputs[state] + (row * in.width)) + lanes.load(carried[state] + (row * in.width));
    const auto gradients = Cell::back(in.load(row, lanes), gradient);
    of_inputs.each(row, gradients, [&](T* place, const auto& value) { lanes.store(place, value); });
  }
};

}  // namespace posta::detail
