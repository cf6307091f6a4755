#pragma once

#include <optional>
#include <vector>

#include "posta/kernels/encoding.hpp"
#include "posta/models/mlp.hpp"

// The network of a table's candidates: a perceptron whose first layer may see numbers in bins, and may have a
// gate on each input.
namespace posta::detail {

/// Piecewise-linear encoding (Gorishniy et al., 2022): each ramp climbs across one bin.
struct Ramps {
  /// [binned]: positions among the inputs.
  Tensor<double> inputs{};
  /// [binned, bins].
  Tensor<double> middles{};
  Tensor<double> slopes{};
};

struct TableMlp {
  /// With none, the model is linear in the inputs and their bins.
  std::vector<Index> hidden{};
  Activation activation = Activation::gelu;
  double dropout = 0;
  /// So many inputs each get so many bins.
  Index binned = 0;
  Index bins = 0;
  /// Above 0, each input has a gate that learns so many times as fast as a weight.
  double gate_rate = 0;
  /// Above 0, inputs level off at so many deviations.
  double clip = 0;
  /// Not saved, as the network's weights include them.
  Ramps ramps{};

  template <class T>
  auto build(NetworkSpec spec) const;
};

template <>
struct Fields<TableMlp> {
  static void each(auto& self, const auto& visit) {
    visit("hidden", self.hidden);
    visit("activation", self.activation);
    visit("dropout", self.dropout);
    visit("binned", self.binned);
    visit("bins", self.bins);
    visit("gate_rate", self.gate_rate);
    visit("clip", self.clip);
  }
};

template <class T>
class TableNetwork : public Network<T> {
 public:
  TableNetwork(const TableMlp& form, NetworkSpec spec) : gate_rate_(form.gate_rate), clip_(form.clip) {
    const Index inputs = spec.input_shape.size();
    const Index outputs = spec.target_shape.size();
    const std::vector<Index>& hidden = form.hidden;
    Index width = hidden.empty() ? 2 * outputs : hidden.front();
    first_ = &this->add_module("first", Linear<T>(inputs, width, spec.random));
    if (hidden.empty()) first_->weight().fill(0);
    if (gate_rate_ > 0)
      gate_ = &this->add_parameter("gate", Tensor<T>::full({inputs, 1}, static_cast<T>(1 / gate_rate_)));
    if (form.binned > 0) add_bins(form, width);
    if (hidden.empty()) return;

    activation_ = form.activation;
    Sequential<T> trunk{Dropout<T>(form.dropout)};
    for (const Index next : std::span(hidden).subspan(1)) {
      trunk.append(Linear<T>(std::exchange(width, next), next, spec.random));
      trunk.append(activation_);
      trunk.append(Dropout<T>(form.dropout));
    }
    trunk_ = &this->add_module("trunk", std::move(trunk));
    head_ = &this->add_module("head", GaussianHead<T>(width, outputs, spec.random));
  }

  Gaussian<T> forward(const Tensor<T>& x, const Context& context) const override {
    const Tensor<T> gates = gate_ != nullptr ? *gate_ * gate_rate_ : Tensor<T>();
    const auto first = [&](const Tensor<T>& inputs) { return first_layer(inputs, gates); };
    if (head_ == nullptr) return to_gaussian(apply_head(first, x, context));
    return (*head_)((*trunk_)(first(x), context), context);
  }

  bool is_replayable() const override { return true; }

 private:
  void add_bins(const TableMlp& form, Index width) {
    const Shape shape = weight_shape("a table's bins", {form.binned, form.bins, width});
    const auto buffer = [&](const char* name, const Tensor<double>& given, int rank) {
      return &this->add_buffer(name,
                               given.defined() ? given.to<T>() : Tensor<T>::zeros(axes_of(shape, 0, rank)));
    };
    binned_ = buffer("bins.inputs", form.ramps.inputs, 1);
    middles_ = buffer("bins.middles", form.ramps.middles, 2);
    slopes_ = buffer("bins.slopes", form.ramps.slopes, 2);
    // The bins start with no say, so that a smooth function is found first.
    of_bins_ = &this->add_parameter("bins.weight", Tensor<T>::zeros(shape));
  }

  /// Gates multiply the weights, which are fewer than a batch's inputs and their gradients.
  Tensor<T> first_layer(const Tensor<T>& x, const Tensor<T>& gates) const {
    const Tensor<T> inputs = clip_ > 0 ? map("clip", math::SoftClip{clip_}, x) : x;
    const Tensor<T> weight = gates.defined() ? first_->weight() * gates : first_->weight();
    if (of_bins_ == nullptr) return linear(inputs, weight, first_->bias(), {.activation = activation_});

    const Index rows = x.shape(0);
    const Index binned = binned_->size();
    // A damaged file must not lead outside the inputs.
    const Tensor<Index> positions =
        map("bins", math::Clamp{0, static_cast<double>(x.shape(1) - 1)}, *binned_).template to<Index>();
    const Tensor<T> ramps =
        map("bins", math::Ramp{}, view(gather_from(x, 1, positions), {rows, binned, 1}), *middles_, *slopes_);
    Tensor<T> of_bins = *of_bins_;
    if (gates.defined()) of_bins = of_bins * reshape(index_select(gates, 0, positions), {binned, 1, 1});
    const Tensor<T> sum =
        linear(view(ramps, {rows, middles_->size()}), reshape(of_bins, {middles_->size(), weight.shape(1)}));
    return activate(linear(inputs, weight, first_->bias(), {.residual = sum}), activation_);
  }

  double gate_rate_;
  double clip_;
  Activation activation_ = Activation::none;
  const Linear<T>* first_ = nullptr;
  const Tensor<T>* gate_ = nullptr;
  const Tensor<T>* binned_ = nullptr;
  const Tensor<T>* middles_ = nullptr;
  const Tensor<T>* slopes_ = nullptr;
  const Tensor<T>* of_bins_ = nullptr;
  /// Null for a linear model.
  const Sequential<T>* trunk_ = nullptr;
  const GaussianHead<T>* head_ = nullptr;
};

template <class T>
auto TableMlp::build(NetworkSpec spec) const {
  return TableNetwork<T>(*this, std::move(spec));
}

inline std::vector<double> sorted_column(const Tensor<double>& rows, Index column) {
  std::vector<double> values(rows.shape(0));
  for (Index row = 0; double& value : values) value = rows.data()[(row++ * rows.shape(1)) + column];
  std::ranges::sort(values);
  return values;
}

/// The positions of the inputs that take more than two values in [rows, inputs].
inline Tensor<double> worth_binning(const Tensor<double>& inputs) {
  std::vector<double> positions;
  for (Index input = 0; input < inputs.shape(1); ++input) {
    const std::vector<double> values = sorted_column(inputs, input);
    const auto second = std::ranges::upper_bound(values, values.front());
    if (second != values.end() && *second < values.back()) positions.push_back(static_cast<double>(input));
  }
  return {{std::ssize(positions)}, positions};
}

/// For standardised inputs [rows, inputs]. Bins hold equal numbers of rows.
inline Ramps ramps_for(const Tensor<double>& inputs, const Tensor<double>& positions, Index bins) {
  const Shape shape{positions.size(), bins};
  Ramps ramps{positions, Tensor<double>::zeros(shape), Tensor<double>::zeros(shape)};
  for (Index i = 0; i < positions.size(); ++i) {
    const std::vector<double> values = sorted_column(inputs, static_cast<Index>(positions(i)));
    // A value that is common takes one edge, and leaves the others to the rest.
    double edge = values.front();
    for (Index bin = 0; edge < values.back(); ++bin) {
      const Index passed = std::ranges::upper_bound(values, edge) - values.begin();
      const double next = values[passed + ((std::ssize(values) - 1 - passed) / (bins - bin))];
      ramps.middles(i, bin) = (edge + next) / 2;
      ramps.slopes(i, bin) = math::Ramp::height / std::max(next - edge, 1e-6);
      edge = next;
    }
  }
  return ramps;
}

}  // namespace posta::detail
