#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

#include "posta/data/split.hpp"
#include "posta/train/model.hpp"

namespace posta {
namespace detail {

/// The network itself, a function of a spec, or an architecture.
template <class Source, class T>
concept NetworkSource = requires { typename Source::Scalar; } || std::invocable<Source&, NetworkSpec> ||
                        requires(Source& source) { source.template build<T>(NetworkSpec()); };

template <class T, NetworkSource<T> Source>
auto build_network(Source& source, const NetworkSpec& spec) {
  if constexpr (requires { typename Source::Scalar; }) {
    static_assert(
        std::derived_from<Source, Network<typename Source::Scalar>>,
        "fit trains a posta::Network, which returns a mean and a sigma; TrunkAndHead makes one of a layer");
    return std::move(source);
  } else if constexpr (std::invocable<Source&, NetworkSpec>) {
    return source(spec);
  } else {
    return source.template build<T>(spec);
  }
}

/// `T` for an architecture; a network of the user's has its own.
template <class T, class Source>
using ScalarOf = typename decltype(build_network<T>(std::declval<Source&>(), NetworkSpec()))::Scalar;

template <class T, class Source>
NetworkFactory<T> factory_of(Source& source) {
  return [&source, used = false](const NetworkSpec& spec) mutable {
    if (std::exchange(used, true) && requires { typename Source::Scalar; })
      fail("an ensemble needs a network for each member; give an architecture, or a function that makes one");
    return std::make_unique<decltype(build_network<T>(source, spec))>(build_network<T>(source, spec));
  };
}

template <class Source>
Settings describe_architecture(const Source& source) {
  return describe_choice("posta.architecture", source);
}

/// `settle_architecture` completes what `factory` builds from any checkpoint, and describes it.
template <class T>
Model<T> fit_new(FunctionRef<Settings(const Resumption&)> settle_architecture,
                 const NetworkFactory<T>& factory, const Dataset& train, const Dataset& validation,
                 const FitOptions& given, Method<T> method, const TrainerOptions& own = {}) {
  Ranks& ranks = current_ranks();
  Fitted<T> model;
  History history;
  ranks.together("fit", [&] {
    const Resumption resumption(given, ranks);
    const FitOptions options = resumption.options();
    const TrainingData splits(train, validation);
    const Survey data = survey_splits(train, validation, options, ranks);
    model.recipe = settle_architecture(resumption);
    model.input = resumption.side("posta.input", data.input, options.input_units);
    model.target = resumption.side("posta.target", data.target, options.target_units);
    const Survey whole = splits.completed(data, model.input, model.target, options, ranks);
    if (splits.has_gradients()) model.add_gradients();
    model.metadata = options.metadata;
    resumption.complete_method(method);
    model.build(factory, method, options.seed, options.members);
    history = Trainer<T>(model, splits.train(), splits.validation(), options, whole, ranks, own).run();
  });
  return Model<T>(std::move(model), std::move(history));
}

}  // namespace detail

/// Trains a model, by posterior annealing unless `method` says otherwise. `network` is an architecture such
/// as `Mlp`, built in precision `T`; or your own `Network`, moved in and trained from the weights it has; or
/// a function from a `NetworkSpec` to one.
template <class T = float, class Source, class Scalar = detail::ScalarOf<T, Source>>
Model<Scalar> fit(Source network, const Dataset& train, const Dataset& validation,
                  const FitOptions& options = {}, const std::type_identity_t<Method<Scalar>>& method = {}) {
  const auto settle = [&](const detail::Resumption& resumption) {
    if constexpr (detail::HasFields<Source>) resumption.complete_architecture(network);
    return detail::describe_architecture(network);
  };
  return detail::fit_new<Scalar>(settle, detail::factory_of<Scalar>(network), train, validation, options,
                                 method);
}

/// Holds out `options.validation` of the rows.
template <class T = float, class Source, class Scalar = detail::ScalarOf<T, Source>>
Model<Scalar> fit(Source network, const Dataset& data, const FitOptions& options = {},
                  const std::type_identity_t<Method<Scalar>>& method = {}) {
  return detail::made_together("fit", [&] {
    const auto parts =
        split(data, detail::Resumption(options, detail::current_ranks()).hold_out(data.size()));
    FitOptions rest = options;
    rest.groups = rest.times = {};
    return fit<T>(std::move(network), parts.train, parts.validation, rest, method);
  });
}

/// The same for tensors, Eigen matrices and the like, one row a sample.
template <class T = float, class Source, class Scalar = detail::ScalarOf<T, Source>>
Model<Scalar> fit(Source network, const Values& inputs, const Values& targets, const FitOptions& options = {},
                  const std::type_identity_t<Method<Scalar>>& method = {}) {
  return detail::made_together(
      "fit", [&] { return fit<T>(std::move(network), TensorDataset(inputs, targets), options, method); });
}

}  // namespace posta
