#pragma once

#include <string>

#include "posta/methods/by_name.hpp"
#include "posta/train/fit.hpp"

// Rebuilding a saved model with whichever method its file names.
namespace posta::detail {

/// Weights fit an architecture with another activation or dilation too, and would then predict nonsense.
inline void require_same_architecture(const Settings& saved, const Settings& given) {
  const std::string kind = "posta.architecture";
  if (setting_text(saved, kind) == "custom" || given.at(kind) == "custom") return;
  for (const auto& [key, value] : given) {
    const std::string& found = setting_text(saved, key);
    if (found != value)
      fail("its ", key.substr(key.find('.') + 1), " is ", found, " and the given network's is ", value);
  }
}

template <class T, class Source>
Fitted<T> fitted_from(const SafeTensors& file, Source& source) {
  const Settings architecture = describe_architecture(source);
  require_same_architecture(file.metadata, architecture);
  const auto method =
      method_named<T>(setting_text(file.metadata, "posta.method"), method_fields(file.metadata));
  return from_model_file(file, architecture, factory_of<T>(source), method);
}

}  // namespace posta::detail
