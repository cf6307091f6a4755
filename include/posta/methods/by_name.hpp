#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "posta/methods/anchored_ensemble.hpp"
#include "posta/methods/annealing.hpp"
#include "posta/methods/beta_nll.hpp"
#include "posta/methods/collaborating.hpp"
#include "posta/methods/concrete_dropout.hpp"
#include "posta/methods/dropout.hpp"
#include "posta/methods/ensemble.hpp"
#include "posta/methods/evidential.hpp"
#include "posta/methods/faithful.hpp"
#include "posta/methods/nll.hpp"
#include "posta/methods/quantile.hpp"
#include "posta/methods/ttda.hpp"

namespace posta {
namespace detail {

template <class Visit>
void for_each_method(const Visit& visit) {
  std::apply([&](auto... choices) { (visit(choices), ...); },
             std::tuple<Annealing, Nll, BetaNll, Faithful, McDropout, ConcreteDropout, DeepEnsemble,
                        AnchoredEnsemble, Ttda, QuantileRegression, CollaboratingNetworks, Evidential>());
}

}  // namespace detail

inline std::vector<std::string> method_names() {
  std::vector<std::string> names;
  detail::for_each_method(
      [&]<class Choice>(const Choice& /*choice*/) { names.emplace_back(detail::Fields<Choice>::name); });
  return names;
}

namespace detail {

/// A built-in method with `fields` changed by text. Its other fields are those of `saved`, or else the
/// defaults.
template <class T>
Method<T> built_in_method(const std::string& name, const Settings& fields, const Settings* saved) {
  std::optional<Method<T>> found;
  for_each_method([&]<class Choice>(Choice choice) {
    if (name != Fields<Choice>::name) return;
    if (saved != nullptr) read_fields(*saved, method_key, choice);
    found = with_fields(choice, fields, name);
  });
  if (!found) fail("there is no method '", name, "'; there are ", join(method_names(), ", "));
  return *found;
}

inline Settings method_fields(const Settings& settings) { return settings_below(settings, "posta.method."); }

/// Every field of a built-in method, as `method_named` takes them.
template <BuiltInMethod Choice>
Settings fields_of(const Choice& choice) {
  return method_fields(settings_of(choice, method_key, Listing::every_field));
}

}  // namespace detail

/// A method by its name, with any of its fields given as text: `{{"probability", "0.1"}}`.
/// Only a program that calls this, or loads a model, compiles every method.
template <class T = float>
Method<T> method_named(const std::string& name, const std::map<std::string, std::string>& fields = {}) {
  return detail::built_in_method<T>(name, fields, nullptr);
}

}  // namespace posta
