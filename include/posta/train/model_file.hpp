#pragma once

#include <optional>
#include <string>
#include <vector>

#include "posta/train/calibration_file.hpp"
#include "posta/train/fitted.hpp"

// The model file, which docs/files.md specifies. A checkpoint is one with more in it.

namespace posta::detail {

inline constexpr const char* metadata_prefix = "posta.metadata.";
inline constexpr const char* gradients_key = "posta.gradients";
inline constexpr const char* table_key = "posta.table";

inline bool is_table_model(const SafeTensors& file) {
  return file.metadata.contains(text(table_key, ".targets"));
}

/// Runs `read`, making any error name the file.
template <class Read>
auto reading(const SafeTensors& file, const Read& read) {
  try {
    return read();
  } catch (const FileError&) {
    throw;
  } catch (const Error& error) {
    fail_in(file.origin(), error.what());
  }
}

/// Only rank 0 reads it.
POSTA_COMPILED_ONCE SafeTensors open_model_file(const Path& path, Ranks& ranks = alone()) {
  SafeTensors file =
      parse_safetensors(broadcast_from(ranks, 0, ranks.rank() == 0 ? read_file(path) : ""), path);
  if (!file.metadata.contains(version_key))
    fail_in(path, "this is not a posta model; load_state reads bare weights");
  const int version = reading(file, [&] { return read_setting<int>(file.metadata, version_key); });
  if (version < 1 || version > latest_version) {
    fail_in(path, "it has format version ", version, " and this posta reads versions 1 to ", latest_version,
            "; use a newer posta");
  }
  return file;
}

inline void store_scaler(SafeTensors& file, const std::string& key, const Scaler& scaler) {
  file.put(key + ".offset", Tensor<double>({scaler.channels()}, scaler.offset));
  file.put(key + ".scale", Tensor<double>({scaler.channels()}, scaler.scale));
}

inline void store_side(SafeTensors& file, const std::string& key, const Side& side) {
  write_setting(file.metadata, key + ".shape", side.shape);
  // Predictions do not depend on the names, so these need no later version.
  if (!side.names.empty()) write_setting(file.metadata, key + ".names", side.names);
  store_scaler(file, key, side.scaler);
}

inline std::vector<double> read_figures(const SafeTensors& file, const std::string& name, const Shape& shape,
                                        bool positive) {
  const auto tensor = get_shaped<double>(file, name, shape);
  for (const double value : tensor.values()) {
    if (!std::isfinite(value) || (positive && value <= 0))
      fail_in(file.origin(), "the tensor '", name, "' holds ", value);
  }
  return {tensor.values().begin(), tensor.values().end()};
}

inline Scaler read_scaler(const SafeTensors& file, const std::string& key, Index channels) {
  return {.offset = read_figures(file, key + ".offset", {channels}, false),
          .scale = read_figures(file, key + ".scale", {channels}, true)};
}

inline Side read_side(const SafeTensors& file, const std::string& key) {
  Side side{.shape = read_setting<Shape>(file.metadata, key + ".shape"), .scaler = {}};
  checked_size(side.shape);
  side.scaler = read_scaler(file, key, side.network_shape()[-1]);
  side.names = read_setting<std::vector<std::string>>(file.metadata, key + ".names", IfAbsent{side.names});
  if (!side.names.empty() && std::ssize(side.names) != side.scaler.channels())
    fail("the setting '", key, ".names' does not name each channel");
  return side;
}

inline Index saved_members(const Settings& saved) {
  return read_setting<Index>(saved, "posta.members", IfAbsent{1});
}

template <class T>
SafeTensors to_model_file(const Fitted<T>& model) {
  SafeTensors file;
  file.metadata = model.recipe;
  file.metadata.emplace(version_key, "1");  // Unless the recipe needs a later one.
  for (const auto& [key, value] : model.metadata) file.metadata[metadata_prefix + key] = value;
  store(file, "", model.learner->weights());
  store_side(file, "posta.input", model.input);
  store_side(file, "posta.target", model.given_target());
  if (model.values) write_setting(file.metadata, gradients_key, true);
  file.put("posta.sigma_scale", Tensor<double>({}, {model.sigma_scale}));
  if (model.calibration) store_calibration(file, *model.calibration);
  return file;
}

template <class T>
Fitted<T> from_model_file(const SafeTensors& file, const Settings& architecture,
                          const NetworkFactory<T>& factory, const Method<T>& method) {
  Fitted<T> model{.recipe = architecture,
                  .input = read_side(file, "posta.input"),
                  .target = read_side(file, "posta.target"),
                  .learner = nullptr,
                  .sigma_scale = read_figures(file, "posta.sigma_scale", {}, true).front(),
                  .metadata = settings_below(file.metadata, metadata_prefix)};
  if (read_setting<bool>(file.metadata, gradients_key, IfAbsent{false})) {
    // Its weights bound the sizes, which a damaged file could make huge.
    const std::vector<std::string> names = file.names();
    const auto is_head = [&](const std::string& name) {
      return name.ends_with("gradient_sigma.head.bias") &&
             file.shape(name).size() / model.target.scaler.channels() == model.input.shape.size();
    };
    if (std::ranges::none_of(names, is_head)) fail("it lacks the weights of a model of gradients");
    model.add_gradients();
  }
  model.calibration = read_calibration(file, model.input.network_shape(), model.target.scaler.channels());
  std::optional<WeightAllowance> allowance;
  if (architecture.at("posta.architecture") != "custom") {
    Index values = 0;
    const std::vector<std::string> names = file.names();
    for (const std::string& name : names) values += file.shape(name).size();
    allowance.emplace(std::ssize(names), values);
  }
  model.build(factory, method, 0, saved_members(file.metadata));
  restore_weights(file, model.learner->weights());
  return model;
}

}  // namespace posta::detail
