#pragma once

#include <cmath>
#include <vector>

#include "posta/core/settings.hpp"
#include "posta/models/atoms.hpp"
#include "posta/nn/dropout.hpp"
#include "posta/nn/embedding.hpp"
#include "posta/nn/network.hpp"
#include "posta/nn/sequential.hpp"

namespace posta {
namespace detail {
template <class T>
class MoleculeNetwork;
}  // namespace detail

/// A message-passing network from a molecule's atoms, as `to_tensor` lays them out, to one number. Rotation,
/// reflection, translation and the atoms' order change nothing.
struct MessagePassing {
  enum class Readout : std::uint8_t {
    /// The length of the sum of each atom's learned charge times its position, and of its own dipole, in a
    /// neutral molecule.
    dipole,
    /// The sum or mean of a number for each atom. The sum suits energies, and the mean what does not grow
    /// with size.
    sum,
    mean
  };

  Readout readout = Readout::dipole;
  /// The atomic numbers that the network knows. Any other is an error.
  std::vector<Index> elements{1, 6, 7, 8, 9};
  Index channels = 64;
  Index layers = 3;
  /// Atoms exchange messages up to this distance, in ångström.
  double cutoff = 4;
  /// The number of functions of distance from which a message's weights are mixed.
  Index basis = 24;
  /// Applied to the atoms' features, before the readout.
  double dropout = 0;
  /// For the sum readout, in the target's units: what an atom of each of `elements` adds by itself, and the
  /// deviation of what that leaves. A total energy is a thousand times the part that needs a network.
  std::vector<double> references{};
  double residual_sigma = 1;
  /// An atom's update also sees its own features, and not only its neighbours' messages.
  bool self_interaction = false;

  template <class T = float>
  [[gnu::noinline]] detail::MoleculeNetwork<T> build(NetworkSpec spec) const {
    if (spec.input_shape.rank() != 2 || spec.input_shape[1] != 4 || spec.target_shape != Shape{1}) {
      detail::fail<ShapeError>("MessagePassing: a sample's input ", spec.input_shape, " and target ",
                               spec.target_shape, " must be [atoms, 4] and one number");
    }
    detail::require_within("MessagePassing", "layers", static_cast<double>(layers), 0, 1000);
    detail::require_within("MessagePassing", "basis", static_cast<double>(basis), 2, 1e4);
    detail::require_within("MessagePassing", "cutoff", cutoff, 1);
    const std::vector<double>& target_mean = spec.target_units.offset;
    if (readout == Readout::dipole && !target_mean.empty() && target_mean.front() < 0) {
      detail::fail<DataError>(
          "MessagePassing: the targets are negative, and a dipole's length cannot be; choose another "
          "readout");
    }
    if (!references.empty() &&
        (readout != Readout::sum || references.size() != elements.size() || residual_sigma <= 0)) {
      detail::fail(
          "MessagePassing: references need the sum readout, a value for each element and a positive "
          "residual_sigma");
    }
    return {*this, spec};
  }
};

namespace detail {

/// What each atom knows, in each of the network's channels.
template <class T>
struct AtomFeatures {
  /// [atoms, 1, channels]. Rotating the molecule leaves these alone.
  Tensor<T> scalars;
  /// [atoms, 3, channels]. These rotate with the molecule.
  Tensor<T> vectors;
};

/// One exchange of messages, after PaiNN (Schütt et al., 2021). Vectors are only ever scaled, summed and
/// measured, which lets the network see angles and still not see the orientation.
template <class T>
class Interaction : public Module<T> {
 public:
  Interaction(Index channels, Index basis, bool self_interaction, Random& random)
      : self_interaction_(self_interaction),
        filter_(this->add_module("filter", Linear<T>(basis, channels, random, {.bias = false}))),
        send_(this->add_module("send", Linear<T>(channels, channels, random))),
        mix_(this->add_module("mix", Linear<T>(channels, channels, random, {.bias = false}))),
        hidden_(this->add_module("hidden", Linear<T>(2 * channels, channels, random))),
        update_(this->add_module("update", Linear<T>(channels, channels, random))),
        gate_(this->add_module("gate", Linear<T>(channels, channels, random))) {}

  AtomFeatures<T> operator()(const AtomFeatures<T>& features, const Tensor<T>& basis,
                             const Atoms<T>& atoms) const {
    const Tensor<T> filter = filter_(basis);
    const Tensor<T> sent = send_(features.scalars);
    const Tensor<T> received = propagate(sent, filter, atoms.graph);
    // The sum of message * (their position - ours), in two parts so that no vector is stored for an edge.
    const Tensor<T> places = reshape(atoms.positions, {-1, 3, 1});
    const Tensor<T> directions =
        mix_(propagate((sent * places) + features.vectors, filter, atoms.graph) - (received * places));

    const Tensor<T> known = self_interaction_ ? received + features.scalars : received;
    const Tensor<T> hidden =
        hidden_(concat({known, lengths(directions)}, -1), {.activation = Activation::silu});
    return {update_(hidden, {.residual = features.scalars}), features.vectors + (directions * gate_(hidden))};
  }

 private:
  bool self_interaction_;
  const Linear<T>& filter_;
  const Linear<T>& send_;
  const Linear<T>& mix_;
  const Linear<T>& hidden_;
  const Linear<T>& update_;
  const Linear<T>& gate_;
};

template <class T>
class MoleculeNetwork : public PlanningNetwork<T> {
  using Readout = MessagePassing::Readout;

 public:
  MoleculeNetwork(const MessagePassing& options, NetworkSpec& spec)
      : options_(options),
        input_units_(spec.input_units),
        target_units_(spec.target_units),
        dropout_(options.dropout),
        embedding_(this->add_module(
            "embedding", Embedding<T>(std::ssize(options.elements), options.channels, spec.random))),
        head_(
            this->add_module("head", Sequential<T>(Linear<T>(options.channels, options.channels, spec.random),
                                                   Activation::silu, Dropout<T>(options.dropout)))),
        last_(this->add_module("head.3", Linear<T>(options.channels, 2, spec.random))),
        own_dipole_(
            this->add_module("own_dipole", Linear<T>(options.channels, 1, spec.random, {.bias = false}))) {
    for (Index layer = 0; layer < options.layers; ++layer) {
      layers_.push_back(&this->add_module(
          text("layers.", layer),
          Interaction<T>(options.channels, options.basis, options.self_interaction, spec.random)));
    }
  }

  Gaussian<T> forward(const Tensor<T>& x, const Context& context) const override {
    const Atoms<T> atoms = atoms_of(x);
    const Index count = atoms.graph.nodes();
    const AtomFeatures<T> features = after_layers(atoms, layers_.size());
    const Tensor<T> outputs =
        reshape(apply_head(last_, head_(features.scalars, context), context), {count, 2});
    const Tensor<T> values = slice(outputs, 1, 0, 1);
    const Tensor<T> raw_scales = slice(outputs, 1, 1, 2);
    const Tensor<T> mean = read_out(values, dropout_(features.vectors, context), atoms);
    const Gaussian<T> learned = to_gaussian(concat({mean, segment_mean(raw_scales, atoms.graph)}, 1));
    Gaussian<T> all = options_.references.empty() ? learned : with_references(learned, atoms);
    const Index rows = x.shape(0);
    if (atoms.graph.segment_count == rows) return all;
    return {slice(all.mean, 0, 0, rows), slice(all.sigma, 0, 0, rows)};
  }

  /// Sums over the atoms of what each knows of its neighbours. Later layers drop what the target does not
  /// need.
  Tensor<T> novelty_features(const Tensor<T>& x) const override {
    const Atoms<T> atoms = atoms_of(x);
    const Tensor<T> scalars = after_layers(atoms, std::min<std::size_t>(layers_.size(), 1)).scalars;
    return segment_sum(reshape(scalars, {-1, options_.channels}), atoms.graph);
  }

  Plan<T> plan(const Tensor<T>& x, bool is_padded) const override {
    return Atoms<T>::plan(input_units_.restore(x), options_.elements, options_.cutoff, is_padded);
  }

  bool is_thread_safe() const override { return true; }
  /// The first channel is the atomic number.
  bool takes_noise(Index channel) const override { return channel > 0; }

 private:
  Atoms<T> atoms_of(const Tensor<T>& x) const {
    return Atoms<T>(this->plan_on(embedding_.weight().device(), x));
  }

  AtomFeatures<T> after_layers(const Atoms<T>& atoms, std::size_t layers) const {
    const Tensor<T> basis = radial_basis(atoms.distances, options_.basis, options_.cutoff);
    const Index count = atoms.graph.nodes();
    AtomFeatures<T> features{reshape(embedding_(atoms.kinds), {count, 1, options_.channels}),
                             Tensor<T>::zeros({count, 3, options_.channels}, basis.device())};
    for (std::size_t layer = 0; layer < layers; ++layer) features = (*layers_[layer])(features, basis, atoms);
    return features;
  }

  Gaussian<T> with_references(const Gaussian<T>& residual, const Atoms<T>& atoms) const {
    const auto table =
        constant_on(atoms.kinds.device(),
                    Tensor<double>({std::ssize(options_.references), 1}, options_.references).to<T>());
    const Tensor<T> baseline =
        target_units_.standardize(segment_sum(index_select(table, 0, atoms.kinds), atoms.graph));
    const double scale =
        options_.residual_sigma / (target_units_.scale.empty() ? 1 : target_units_.scale.front());
    return {baseline + (scale * residual.mean), scale * residual.sigma};
  }

  Tensor<T> read_out(const Tensor<T>& values, const Tensor<T>& vectors, const Atoms<T>& atoms) const {
    const Graph& graph = atoms.graph;
    if (options_.readout == Readout::sum) return segment_sum(values, graph);
    if (options_.readout == Readout::mean) return segment_mean(values, graph);
    // A length is blind to sign, so from random charges training can settle with some bonds reversed.
    const Tensor<T> charges = (0.1 * values) + polar_charges(atoms);
    const Tensor<T> neutral = charges - index_select(segment_mean(charges, graph), 0, graph.segments);
    const Tensor<T> own = 0.1 * reshape(own_dipole_(vectors), {-1, 3});
    // Lengths near 2 stand for the targets' root mean square, whatever their unit and however little they
    // vary.
    const double zero = target_units_.standardize(Tensor<double>::zeros({1})).item();
    return (std::hypot(1, zero) / 2 * lengths(segment_sum((neutral * atoms.positions) + own, graph))) + zero;
  }

  MessagePassing options_;
  Units input_units_;
  Units target_units_;
  ChannelDropout<T> dropout_;
  const Embedding<T>& embedding_;
  const Sequential<T>& head_;
  const Linear<T>& last_;
  const Linear<T>& own_dipole_;
  std::vector<const Interaction<T>*> layers_;
};

template <>
inline constexpr std::array enum_names<MessagePassing::Readout>{"dipole", "sum", "mean"};

template <>
struct Fields<MessagePassing> {
  static constexpr const char* name = "message_passing";
  static void each(auto& self, const auto& visit) {
    visit("readout", self.readout);
    visit("elements", self.elements);
    visit("channels", self.channels);
    visit("layers", self.layers);
    visit("cutoff", self.cutoff);
    visit("basis", self.basis);
    visit("dropout", self.dropout);
    visit("references", self.references);
    visit("residual_sigma", self.residual_sigma);
    visit("self_interaction", self.self_interaction, IfAbsent{false});
  }
};

}  // namespace detail
}  // namespace posta
