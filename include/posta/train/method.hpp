#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "posta/train/custom_method.hpp"

namespace posta {

/// The default method, defined in methods/annealing.hpp.
struct Annealing;

namespace detail {

inline constexpr const char* method_key = "posta.method";
/// "loss" or "method", if it is the user's own.
inline constexpr const char* custom_key = "posta.method.custom";

/// A built-in method or architecture under `key`, so that a file can rebuild it.
template <class Choice>
Settings describe_choice(const std::string& key, const Choice& choice) {
  if constexpr (HasFields<Choice>) {
    Settings settings = settings_of(choice, key);
    settings[key] = Fields<Choice>::name;
    return settings;
  } else {
    return {{key, "custom"}};
  }
}

/// The choice that `describe_choice` wrote, out of a file's settings, with the version that it may need.
inline Settings choice_in(const Settings& settings, const std::string& key) {
  Settings choice = settings_under(settings, key);
  overlay(choice, settings_under(settings, version_key));
  return choice;
}

/// For a message.
[[gnu::noinline]] inline std::string method_title(const Settings& settings) {
  const std::string& name = setting_text(settings, method_key);
  const auto custom = find_setting(settings, custom_key);
  return custom ? text("the custom ", *custom, " '", name, '\'') : name;
}

/// Specialised for each built-in method: `make(method, factory, spec)` returns its learner.
template <class Choice>
struct LearnerOf;

template <class Choice>
concept BuiltInMethod = requires { sizeof(LearnerOf<Choice>); };

/// The network and its method draw different initial weights.
inline NetworkSpec spec_for_method(NetworkSpec spec) {
  spec.random = spec.random.fork(0);
  return spec;
}

template <class Function, class T>
concept LossFunction = std::invocable<Function&, const Gaussian<T>&, const Tensor<T>&>;

template <class T, class Function>
Loss<T> checked_loss(Function loss) {
  static_assert(
      std::convertible_to<std::invoke_result_t<Function&, const Gaussian<T>&, const Tensor<T>&>, Tensor<T>>,
      "a loss must return a posta::Tensor with one value for each target, not a number");
  return loss;
}

struct MethodAccess;

}  // namespace detail

/// How `fit` trains and a model predicts: a built-in method such as `Annealing`, or a loss or method of your
/// own.
template <class T = float>
class Method {
 public:
  template <detail::BuiltInMethod Choice = Annealing>
  [[gnu::noinline]] Method(const Choice& choice = {})
      : make_learner_(&make_built_in<Choice>),
        settings_(detail::describe_choice(detail::method_key, choice)),
        defaults_(detail::describe_choice(detail::method_key, Choice{})) {
    if constexpr (requires { detail::Fields<Choice>::usual_members; })
      usual_members_ = detail::Fields<Choice>::usual_members;
  }

  /// `loss(output, targets)` takes the network's `Gaussian`, and returns one loss for each target.
  template <detail::LossFunction<T> Loss>
  Method(Loss loss) : Method("custom", std::move(loss)) {}

  template <detail::LossFunction<T> Loss>
  Method(const std::string& name, Loss loss)
      : Method(name, "loss", [own = detail::checked_loss<T>(std::move(loss))](const NetworkSpec& /*spec*/) {
          return detail::LossMethod<T>(own);
        }) {}

  /// `make(spec)` returns a `CustomMethod`, once for each member.
  template <std::invocable<NetworkSpec> Make>
  Method(const std::string& name, Make make) : Method(name, "method", std::move(make)) {}

  /// The same method with another optimiser: `make(parameters)` or `make(parameters, options)` returns one.
  /// `fit` sets its rate at each step, and its `max_grad_norm` unless it has its own.
  template <class Make>
  [[nodiscard]] Method with_optimizer(Make make) const {
    Method changed = *this;
    changed.make_optimizer_ = [make](std::vector<NamedTensor<T>> parameters, const FitOptions& options) {
      const auto call = [&] {
        if constexpr (std::invocable<const Make&, std::vector<NamedTensor<T>>, const FitOptions&>) {
          return make(std::move(parameters), options);
        } else {
          return make(std::move(parameters));
        }
      };
      static_assert(std::derived_from<decltype(call()), Optimizer<T>>,
                    "the function must return an optimiser by value, in the method's precision");
      // An optimiser cannot be moved, so make_unique could not take it.
      std::unique_ptr<Optimizer<T>> optimizer(new auto(call()));
      double& limit = detail::OptimizerAccess::max_grad_norm(*optimizer);
      if (limit == 0) limit = options.max_grad_norm;
      return optimizer;
    };
    return changed;
  }

  /// As `--method` and model files spell it.
  const std::string& name() const { return settings_.at(detail::method_key); }

 private:
  friend struct detail::MethodAccess;
  using LearnerPointer = std::unique_ptr<detail::Learner<T>>;

  template <class Make>
  Method(const std::string& name, const char* kind, Make make)
      : make_learner_([make = std::move(make)](const detail::Settings& /*settings*/,
                                               const detail::NetworkFactory<T>& factory,
                                               const NetworkSpec& spec) {
          static_assert(
              std::derived_from<decltype(make(spec)), CustomMethod<T>>,
              "the function must return a class derived from posta::CustomMethod, in the method's precision");
          return detail::custom_learner(factory(spec), make(detail::spec_for_method(spec)));
        }),
        settings_{{detail::method_key, name}, {detail::custom_key, kind}} {
    if (name.empty()) detail::fail("Method: the name is empty");
    detail::require_latest_version(settings_);
  }

  /// From the settings, so that a file's can take their place.
  template <class Choice>
  static LearnerPointer make_built_in(const detail::Settings& settings,
                                      const detail::NetworkFactory<T>& factory, const NetworkSpec& spec) {
    return detail::LearnerOf<Choice>::make(detail::read_setting<Choice>(settings, detail::method_key),
                                           factory, spec);
  }

  std::function<LearnerPointer(const detail::Settings&, const detail::NetworkFactory<T>&, const NetworkSpec&)>
      make_learner_;
  detail::OptimizerFactory<T> make_optimizer_;
  detail::Settings settings_;
  /// The settings that the method has when the user gives none.
  detail::Settings defaults_;
  Index usual_members_ = 1;
};

namespace detail {

struct MethodAccess {
  static auto& settings(auto& method) { return method.settings_; }
  static auto& make_learner(auto& method) { return method.make_learner_; }
  static const Settings& defaults(const auto& method) { return method.defaults_; }
  static Index usual_members(const auto& method) { return method.usual_members_; }

  template <class T>
  static std::unique_ptr<Learner<T>> learner(const Method<T>& method, const NetworkFactory<T>& factory,
                                             const NetworkSpec& spec) {
    auto made = method.make_learner_(method.settings_, factory, spec);
    made->use_optimizer(method.make_optimizer_);
    return made;
  }
};

}  // namespace detail
}  // namespace posta
