#pragma once

#include <cmath>
#include <memory>
#include <optional>
#include <vector>

#include "posta/nn/embedding.hpp"
#include "posta/nn/network.hpp"
#include "posta/ops/reduce.hpp"
#include "posta/potential/atom_graph.hpp"
#include "posta/potential/form.hpp"
#include "posta/potential/products.hpp"

// A potential's network.
namespace posta::detail {

/// What the layers know of each pair.
template <class T>
struct PairFeatures {
  /// [components, edges].
  Tensor<T> harmonics;
  /// [pairs, width]. These and their first two derivatives are 0 at the cutoff.
  Tensor<T> radial;
};

template <class T>
class EquivariantLayer : public Module<T> {
 public:
  /// The features that it takes and gives have the degrees `in` and `out`.
  EquivariantLayer(const PotentialForm& form, Index radial, Index in, Index out, Random& random)
      : along_edges_(coupling({form.degree, in, form.degree}, 1 / std::sqrt(form.neighbours))),
        squaring_(coupling({form.degree, form.degree, form.degree}, 0.3)),
        cubing_(coupling({form.degree, form.degree, out}, 0.3)),
        filter_(this->add_module(
            "filter", Linear<T>(radial, along_edges_->paths() * form.channels, random, {.bias = false}))),
        send_(this->add_module("send", LinearByDegree<T>(in, form.channels, random))),
        left_(this->add_module("left", LinearByDegree<T>(form.degree, form.channels, random))),
        right_(this->add_module("right", LinearByDegree<T>(form.degree, form.channels, random))),
        update_(this->add_module("update", LinearByDegree<T>(out, form.channels, random))),
        of_square_(this->add_module(
            "square", Embedding<T>(std::ssize(form.elements), squaring_->paths() * form.channels, random))),
        of_cube_(this->add_module(
            "cube", Embedding<T>(std::ssize(form.elements), cubing_->paths() * form.channels, random))) {}

  /// Summing over the neighbours first, and multiplying the sums, gives terms in up to four atoms at the cost
  /// of pairs.
  Tensor<T> operator()(const Tensor<T>& features, const PairFeatures<T>& pairs,
                       const AtomGraph<T>& atoms) const {
    const Graph& graph = atoms.graph;
    const Tensor<T> density = coupled(along_edges_, pairs.harmonics, send_(features), filter_(pairs.radial),
                                      {{{}, graph.sources, graph.destinations, atoms.pair_of_edge}});
    const Tensor<T> left = left_(density);
    const Tensor<T> right = right_(density);
    const std::array<Tensor<Index>, 4> by_element{{{}, {}, {}, atoms.kinds}};
    const Tensor<T> squared = left + coupled(squaring_, left, right, of_square_.weight(), by_element);
    const Tensor<T> cubed = coupled(cubing_, squared, right, of_cube_.weight(), by_element);
    return update_(cubed + with_components(squared, cubed.shape(0))) +
           with_components(features, cubed.shape(0));
  }

 private:
  using Terms = std::shared_ptr<const Coupling<T>>;

  static Terms coupling(const std::array<Index, 3>& degrees, double factor) {
    return std::make_shared<const Coupling<T>>(degrees, factor);
  }

  static Tensor<T> with_components(const Tensor<T>& x, Index count) {
    return count > x.shape(0) ? pad(x, 0, 0, count - x.shape(0)) : slice(x, 0, 0, count);
  }

  Terms along_edges_;
  Terms squaring_;
  Terms cubing_;
  const Linear<T>& filter_;
  const LinearByDegree<T>& send_;
  const LinearByDegree<T>& left_;
  const LinearByDegree<T>& right_;
  const LinearByDegree<T>& update_;
  const Embedding<T>& of_square_;
  const Embedding<T>& of_cube_;
};

/// While one lives, the first `EquivariantNetwork` to run on its thread leaves its atoms' features in it.
/// That spares novelty a pass of its own.
template <class T>
class AtomTap {
 public:
  AtomTap() { current = this; }
  ~AtomTap() { current = nullptr; }
  AtomTap(const AtomTap&) = delete;
  AtomTap& operator=(const AtomTap&) = delete;

  static void offer(const Tensor<T>& values) {
    if (current != nullptr && !current->features_.defined()) current->features_ = values.detach();
  }

  /// [atoms, features].
  Tensor<float> features() const { return features_.to(Device::cpu).template to<float>(); }

 private:
  static inline thread_local AtomTap* current = nullptr;
  Tensor<T> features_;
};

template <class T>
class EquivariantNetwork : public PlanningNetwork<T> {
 public:
  EquivariantNetwork(const PotentialForm& form, Random& random)
      : form_(form),
        embedding_(
            this->add_module("embedding", Embedding<T>(std::ssize(form.elements), form.channels, random))),
        radial_(this->add_module("radial", Linear<T>(form.basis, radial_width, random))),
        hidden_(this->add_module("hidden", Linear<T>(form.layers * form.channels, form.channels, random))),
        energy_(this->add_module("head", Linear<T>(form.channels, 1, random))),
        sigma_hidden_(
            this->add_module("sigma.hidden", Linear<T>(form.layers * form.channels, form.channels, random))),
        sigma_(this->add_module("sigma.head", Linear<T>(form.channels, quantity_count, random))) {
    // Atoms pass on scalars and vectors. Higher degrees would cost more than they bring.
    for (Index layer = 0; layer < form.layers; ++layer) {
      layers_.push_back(&this->add_module(text("layers.", layer),
                                          EquivariantLayer<T>(form, radial_width, std::min<Index>(layer, 1),
                                                              layer + 1 < form.layers ? 1 : 0, random)));
    }
  }

  Gaussian<T> forward(const Tensor<T>& x, const Context& /*context*/) const override {
    const AtomGraph<T> atoms(this->plan_on(embedding_.weight().device(), x));
    const Graph& graph = atoms.graph;
    const auto [invariants, energies, slopes] = differentiated(atoms);
    AtomTap<T>::offer(invariants);
    const Tensor<T> forces = index_sum(slopes, 0, atoms.firsts, graph.nodes()) -
                             index_sum(slopes, 0, atoms.seconds, graph.nodes());
    // Sigma learns from the energy's features, and has no say in them.
    const Tensor<T> raw_scales = sigma_(sigma_hidden_(invariants.detach(), {.activation = Activation::silu}));
    const Tensor<T> sigmas = with_positive_sigma<T>({}, raw_scales, 1e-4).sigma;
    const Tensor<T> of_structures = segment_mean(sigmas, graph);
    const auto column = [](const Tensor<T>& all, Index quantity, Index copies) {
      return broadcast_to(slice(all, 1, quantity, quantity + 1), {all.shape(0), copies});
    };
    return {in_slots({segment_sum(energies, graph) * atoms.per_root, forces,
                      virials(atoms, slopes) * atoms.per_root},
                     atoms.places),
            in_slots({column(of_structures, energy_channel, 1), column(sigmas, force_channel, 3),
                      column(of_structures, virial_channel, 9)},
                     atoms.places)};
  }

  Plan<T> plan(const Tensor<T>& x, bool is_padded) const override {
    AtomPairs<T> pairs(x, std::ssize(form_.elements));
    if (is_padded) pairs.add_spares(form_.cutoff);
    return AtomGraph<T>::plan(pairs, std::ssize(form_.elements));
  }

  bool takes_noise(Index channel) const override { return channel >= 2; }

 private:
  static constexpr Index radial_width = 16;

  /// The atoms' invariant features and energies, and the total's gradient in each pair's vector.
  std::array<Tensor<T>, 3> differentiated(const AtomGraph<T>& atoms) const {
    std::optional<SecondOrderGuard> for_training;
    if (recording) for_training.emplace();
    const RecordingScope record_gradients(true);
    Tensor<T> features = reshape(embedding_(atoms.kinds), {1, -1, form_.channels});
    const Tensor<T> vectors = probe(atoms.vectors);
    const PairFeatures<T> pairs = features_of(permute(vectors, {1, 0}));
    std::vector<Tensor<T>> scalars;
    scalars.reserve(layers_.size());
    for (const EquivariantLayer<T>* layer : layers_) {
      features = (*layer)(features, pairs, atoms);
      scalars.push_back(reshape(slice(features, 0, 0, 1), {-1, form_.channels}));
    }
    const Tensor<T> invariants = concat(scalars, 1);
    const Tensor<T> energies = energy_(hidden_(invariants, {.activation = Activation::silu}));
    return {invariants, energies, grad(sum(energies), {vectors}).front()};
  }

  /// From [3, pairs], in which every pass runs along a long row.
  PairFeatures<T> features_of(const Tensor<T>& vectors) const {
    const Device device = vectors.device();
    const Index pairs = vectors.shape(1);
    const Tensor<T> lengths = sqrt(sum(square(vectors), 0, true));
    const std::vector<Tensor<T>> axes = split(vectors / lengths, 0, {1, 1, 1});
    const Tensor<T> there =
        concat(harmonics(Tensor<T>::ones({1, pairs}, device), axes[0], axes[1], axes[2], form_.degree), 0);
    const auto parities = Tensor<T>::empty({there.shape(0), 1});
    for (Index i = 0; i < parities.size(); ++i) parities.data()[i] = degree_of(i) % 2 == 0 ? 1 : -1;
    const Tensor<T> both =
        reshape(concat({there, there * constant_on(device, parities)}, 0), {2, there.size()});

    // Gaussians, evenly spaced in the root of the distance.
    const auto centres = Tensor<T>::empty({form_.basis, 1});
    std::iota(centres.values().begin(), centres.values().end(), T(0));
    const double shortest = std::sqrt(0.5);
    const double spacing = (std::sqrt(form_.cutoff) - shortest) / static_cast<double>(form_.basis - 1);
    const Tensor<T> basis =
        exp(-0.5 * square(((sqrt(lengths) - shortest) / spacing) - constant_on(device, centres)));
    const Tensor<T> inside = relu(1 - square(square(lengths / form_.cutoff)));
    return {reshape(permute(both, {1, 0}), {there.shape(0), 2 * pairs}),
            radial_(permute(basis, {1, 0}), {.activation = Activation::silu}) *
                reshape(16 * inside * square(inside), {pairs, 1})};
  }

  /// [structures, 9]: the energy's derivative in the strain.
  static Tensor<T> virials(const AtomGraph<T>& atoms, const Tensor<T>& slopes) {
    const Graph& graph = atoms.graph;
    if (atoms.structure_of_pair.size() == 0)
      return Tensor<T>::zeros({graph.segment_count, 9}, slopes.device());
    const Index pairs = slopes.shape(0);
    const Tensor<T> products =
        reshape(permute(atoms.vectors, {1, 0}), {3, 1, pairs}) * permute(slopes, {1, 0});
    return index_sum(permute(reshape(products, {9, pairs}), {1, 0}), 0, atoms.structure_of_pair,
                     graph.segment_count);
  }

  static Tensor<T> in_slots(std::vector<Tensor<T>> quantities, const Tensor<Index>& places) {
    for (Tensor<T>& values : quantities) values = reshape(values, {values.size()});
    return index_select(concat(quantities, 0), 0, places);
  }

  PotentialForm form_;
  const Embedding<T>& embedding_;
  const Linear<T>& radial_;
  const Linear<T>& hidden_;
  const Linear<T>& energy_;
  const Linear<T>& sigma_hidden_;
  const Linear<T>& sigma_;
  std::vector<const EquivariantLayer<T>*> layers_;
};

}  // namespace posta::detail
