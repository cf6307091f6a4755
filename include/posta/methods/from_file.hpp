#pragma once

#include <optional>
#include <string>
#include <type_traits>

#include "posta/methods/by_name.hpp"
#include "posta/train/fit.hpp"

// Rebuilding a saved model with whichever method its file names.
namespace posta::detail {

/// A parameter that does not deduce `T`, so that a loss or a method's struct converts to it.
template <class T>
using GivenMethod = std::type_identity_t<std::optional<Method<T>>>;

/// Weights fit an architecture with another activation or dilation too, and would then predict nonsense.
inline void require_same_architecture(const Settings& saved, const Settings& given) {
  const std::string key = "posta.architecture";
  if (setting_text(saved, key) == "custom" || given.at(key) == "custom") return;
  if (const auto found = first_difference(saved, given, key))
    fail("its ", found->name, " is ", found->saved, " and the given network's is ", found->given);
}

/// A file cannot hold a user's loss, but only training needs it.
template <class T>
Method<T> without_its_loss(const std::string& name) {
  return {name, [](const Gaussian<T>& /*output*/, const Tensor<T>& /*targets*/) -> Tensor<T> {
            fail("fit: a model's file does not hold its custom loss; to train on, pass it: load(path, loss)");
          }};
}

template <class T>
Method<T> saved_method(const Settings& saved, const std::optional<Method<T>>& given) {
  const std::string& name = setting_text(saved, method_key);
  const auto custom = find_setting(saved, custom_key);
  if (given) {
    const bool same =
        given->name() == name && find_setting(MethodAccess::settings(*given), custom_key) == custom;
    if (!same)
      fail("its method is ", method_title(saved), " and the given one is ",
           method_title(MethodAccess::settings(*given)));
    Method<T> method = *given;
    MethodAccess::settings(method) = choice_in(saved, method_key);
    return method;
  }
  if (!custom) return built_in_method<T>(name, {}, &saved);
  if (custom == "loss") return without_its_loss<T>(name);
  fail("its method '", name, "' is not a built-in one; in C++, pass yours: load(path, method)");
}

template <class T, class Source>
Fitted<T> fitted_from(const SafeTensors& file, Source& source, const std::optional<Method<T>>& method) {
  const Settings architecture = describe_architecture(source);
  require_same_architecture(file.metadata, architecture);
  return from_model_file(file, architecture, factory_of<T>(source), saved_method(file.metadata, method));
}

}  // namespace posta::detail
