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
                        AnchoredEnsemble, Ttda, QuantileRegression, CollaboratingNetworks>());
}

}  // namespace detail

inline std::vector<std::string> method_names() {
  std::vector<std::string> names;
  detail::for_each_method(
      [&]<class Choice>(const Choice& /*choice*/) { names.emplace_back(detail::Fields<Choice>::name); });
  return names;
}

/// A method by its name, with any of its fields given as text: `{{"probability", "0.1"}}`.
/// It is a template, so only a program that calls it compiles them all.
template <class T = float>
Method<T> method_named(const std::string& name, const std::map<std::string, std::string>& fields = {}) {
  std::optional<Method<T>> found;
  detail::for_each_method([&]<class Choice>(const Choice& defaults) {
    if (name == detail::Fields<Choice>::name) found = detail::with_fields(defaults, fields, name);
  });
  if (!found) detail::fail("there is no method '", name, "'; there are ", detail::join(method_names(), ", "));
  return *found;
}

namespace detail {

/// The fields that a file or a `Method` holds, as `method_named` takes them.
inline Settings method_fields(const Settings& settings) {
  Settings fields;
  for (const std::string_view prefix = "posta.method."; const auto& [key, value] : settings) {
    if (key.starts_with(prefix)) fields[key.substr(prefix.size())] = value;
  }
  return fields;
}

}  // namespace detail
}  // namespace posta
