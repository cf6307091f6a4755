#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "posta/nn/fusing_layer.hpp"
#include "posta/ops/indexing.hpp"
#include "posta/ops/recurrent.hpp"

namespace posta {

struct RecurrentOptions {
  Index num_layers = 1;
  bool bias = true;
  /// A second pass runs from the end, and its channels follow the first's.
  bool bidirectional = false;
};

/// [layers × directions, batch, hidden] each, or undefined for zeros. A `Gru` has no `c`.
template <class T = float>
struct RecurrentState {
  Tensor<T> h{};
  Tensor<T> c{};
};

namespace detail {

/// From [batch, length, in] to the last layer's h at every step, [batch, length, directions × hidden].
template <class T, class Cell>
class Recurrent : public Layer<T> {
 public:
  Recurrent(Index in, Index hidden, Random& random, const RecurrentOptions& options = {})
      : in_(in), hidden_(hidden), directions_(options.bidirectional ? 2 : 1) {
    require_within(Cell::name, "num_layers", static_cast<double>(options.num_layers), 1, 1000);
    const double bound = 1 / std::sqrt(static_cast<double>(hidden));
    for (Index pass = 0; pass < options.num_layers * directions_; ++pass) {
      const auto add = [&](const char* name, const Shape& rows) {
        const Shape shape = weight_shape(Cell::name, rows + Shape{Cell::gates * hidden});
        return &this->add_parameter(text(name, "_l", pass / directions_, runs_back(pass) ? "_reverse" : ""),
                                    Tensor<T>::uniform(shape, random, -bound, bound),
                                    shape.rank() == 2 ? std::vector{1, 0} : std::vector<int>());
      };
      passes_.push_back({add("weight_ih", {pass < directions_ ? in : directions_ * hidden}),
                         add("weight_hh", {hidden}), options.bias ? add("bias_ih", {}) : nullptr,
                         options.bias ? add("bias_hh", {}) : nullptr});
    }
  }

  Tensor<T> forward(const Tensor<T>& x, const Context& /*context*/) const override { return (*this)(x); }

  using Layer<T>::operator();

  Tensor<T> operator()(const Tensor<T>& x) const { return run(x, {}, nullptr); }

  /// Starts from `state`, and replaces it by the last.
  Tensor<T> operator()(const Tensor<T>& x, RecurrentState<T>& state) const {
    std::vector<Tensor<T>> ends;
    Tensor<T> y = run(x, state, &ends);
    const Tensor<T> all = concat(ends, 1);
    const auto part = [&](Index i) { return reshape(slice(all, 0, i, i + 1), axes_of(all.shape(), 1)); };
    state = {part(0), Cell::states > 1 ? part(1) : Tensor<T>()};
    return y;
  }

 private:
  struct Pass {
    const Tensor<T>* weight_ih;
    const Tensor<T>* weight_hh;
    const Tensor<T>* bias_ih;
    const Tensor<T>* bias_hh;
  };

  bool runs_back(Index pass) const { return pass % directions_ == 1; }

  /// [states, passes, batch, hidden].
  Tensor<T> stacked(const RecurrentState<T>& state, const Tensor<T>& x) const {
    const Shape shape{std::ssize(passes_), x.shape(0), hidden_};
    Scratch<Tensor<T>> parts{state.h, state.c};
    parts.resize(Cell::states);
    for (Tensor<T>& part : parts) {
      if (!part.defined()) part = Tensor<T>::zeros(shape, x.device());
      require_same_shape(Cell::name, "a state", part.shape(), "[layers × directions, batch, hidden]", shape);
    }
    return reshape(concatenated<T>(parts, 0), Shape{Cell::states} + shape);
  }

  Tensor<T> run(const Tensor<T>& x, const RecurrentState<T>& state, std::vector<Tensor<T>>* ends) const {
    if (x.rank() != 3 || x.shape(2) != in_)
      fail<ShapeError>(Cell::name, ": input ", x.shape(), " is not [batch, length, ", in_, ']');
    const Index steps = x.shape(1);
    const auto or_none = [](const Tensor<T>* bias) { return bias != nullptr ? *bias : Tensor<T>(); };
    const Tensor<T> first = stacked(state, x);
    Tensor<T> sequence = permute_axes(x, {1, 0, 2});
    Tensor<T> forwards;
    for (Index pass = 0; pass < std::ssize(passes_); ++pass) {
      const auto& [weight_ih, weight_hh, bias_ih, bias_hh] = passes_[pass];
      const Tensor<T> terms =
          linear(runs_back(pass) ? reversed(sequence, 0) : sequence, *weight_ih, or_none(bias_ih));
      const Tensor<T> states =
          recur<Cell>(terms, *weight_hh, or_none(bias_hh), slice(first, 1, pass, pass + 1));
      if (ends != nullptr) ends->push_back(slice(states, 1, steps, steps + 1));
      const Tensor<T> h =
          slice(reshape(states, {Cell::states * (steps + 1), x.shape(0), hidden_}), 0, 1, steps + 1);
      if (runs_back(pass)) {
        sequence = concat({forwards, reversed(h, 0)}, -1);
      } else {
        (directions_ == 2 ? forwards : sequence) = h;
      }
    }
    return permute_axes(sequence, {1, 0, 2});
  }

  Index in_;
  Index hidden_;
  Index directions_;
  std::vector<Pass> passes_;
};

}  // namespace detail

template <class T = float>
class Gru : public detail::Recurrent<T, detail::GruCell> {
 public:
  Gru(Index in, Index hidden, Random& random, const RecurrentOptions& options = {})
      : detail::Recurrent<T, detail::GruCell>(in, hidden, random, options) {}
};

template <class T = float>
class Lstm : public detail::Recurrent<T, detail::LstmCell> {
 public:
  Lstm(Index in, Index hidden, Random& random, const RecurrentOptions& options = {})
      : detail::Recurrent<T, detail::LstmCell>(in, hidden, random, options) {}
};

}  // namespace posta
