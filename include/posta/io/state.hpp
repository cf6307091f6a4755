#pragma once

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "posta/io/safetensors.hpp"
#include "posta/nn/module.hpp"
#include "posta/ops/shape.hpp"
#include "posta/optim/optimizer.hpp"
#include "posta/optim/weight_average.hpp"

// Modules and optimisers in files: one walk over named tensors, in PyTorch's names and layouts.

namespace posta {

struct LoadStateOptions {
  /// The module's path in the file, such as "encoder". Tensors outside it are passed over.
  std::string prefix{};
  /// Parts to pass over, such as "head", in the module and below the prefix in the file.
  std::vector<std::string> ignore{};
};

namespace detail {

inline std::vector<int> inverse_permutation(const std::vector<int>& axes) {
  std::vector<int> inverse(axes.size());
  for (int i = 0; i < std::ssize(axes); ++i) inverse[axes[i]] = i;
  return inverse;
}

template <class T>
Tensor<T> permuted(const Tensor<T>& tensor, const std::vector<int>& axes) {
  return axes.empty() ? tensor.detach() : permute(tensor.detach(), axes);
}

template <class T>
void store(SafeTensors& file, const std::string& prefix, const std::vector<NamedTensor<T>>& tensors) {
  for (const auto& [name, tensor, file_axes] : tensors) file.put(prefix + name, permuted(tensor, file_axes));
}

template <class T>
Tensor<T> get_shaped(const SafeTensors& file, const std::string& name, const Shape& expected) {
  Tensor<T> found = file.get<T>(name);
  if (found.shape() != expected) {
    fail_in(file.origin(), "the tensor '", name, "' has shape ", found.shape(), " where ", expected,
            " is needed");
  }
  return found;
}

/// For a table of figures that gains columns between releases. The file must have the `released` columns of
/// 1.0; later ones that it lacks keep the values of `if_absent`, which has today's shape.
inline Tensor<double> get_columns(const SafeTensors& file, const std::string& name, Index released,
                                  const Tensor<double>& if_absent) {
  const Shape in_file = file.shape(name);
  const Index width = if_absent.shape(-1);
  const Index saved_width = in_file.rank() > 0 ? std::clamp(in_file[-1], released, width) : width;
  const auto saved = get_shaped<double>(file, name, with_extent(if_absent.shape(), -1, saved_width));
  Tensor<double> table = if_absent.to(Device::cpu).clone();
  for (Index i = 0; i < saved.size(); ++i)
    table.data()[(i / saved_width * width) + (i % saved_width)] = saved.data()[i];
  return table;
}

/// Changes nothing unless every tensor is there and fits.
template <class T>
void restore(const SafeTensors& file, const std::string& prefix, const std::vector<NamedTensor<T>>& tensors) {
  std::vector<Tensor<T>> values;
  for (const auto& [name, tensor, file_axes] : tensors) {
    Shape in_file = tensor.shape();
    for (int axis = 0; axis < std::ssize(file_axes); ++axis) in_file[axis] = tensor.shape(file_axes[axis]);
    values.push_back(permuted(get_shaped<T>(file, prefix + name, in_file), inverse_permutation(file_axes)));
  }
  for (std::size_t i = 0; i < tensors.size(); ++i) tensors[i].tensor.copy_from(values[i]);
}

/// The same, refusing a file with weights that would go unused.
template <class T>
void restore_weights(const SafeTensors& file, std::vector<NamedTensor<T>> weights,
                     const LoadStateOptions& options = {}) {
  const std::string prefix =
      options.prefix + (options.prefix.empty() || options.prefix.ends_with('.') ? "" : ".");
  const auto ignored = [&](const std::string& name) {
    return std::ranges::any_of(options.ignore,
                               [&](const std::string& part) { return is_within(name, part); });
  };
  for (const std::string& part : options.ignore) {
    const bool found =
        std::ranges::any_of(weights,
                            [&](const NamedTensor<T>& weight) { return is_within(weight.name, part); }) ||
        std::ranges::any_of(file.names(),
                            [&](const std::string& name) { return is_within(name, prefix + part); });
    if (!found) fail_in(file.origin(), "there is no '", prefix, part, "' to ignore, here or in the network");
  }
  std::erase_if(weights, [&](const NamedTensor<T>& weight) { return ignored(weight.name); });
  std::set<std::string> unused;
  for (const std::string& name : file.names()) {
    if (!name.starts_with(prefix)) continue;
    const std::string own = name.substr(prefix.size());
    // PyTorch's batch norm keeps a count that a fixed momentum has no use for.
    if (!own.starts_with("posta.") && !own.ends_with("num_batches_tracked") && !ignored(own))
      unused.insert(name);
  }
  for (const auto& weight : weights) unused.erase(prefix + weight.name);
  for (const auto& weight : weights) {
    if (file.contains(prefix + weight.name)) continue;
    fail_in(file.origin(), "the tensor '", prefix, weight.name, "' is missing",
            unused.empty() ? "" : "; the file has others, such as '" + *unused.begin() + "'");
  }
  if (!unused.empty())
    fail_in(file.origin(), "the network has no place for the tensor '", *unused.begin(), "'");
  restore(file, prefix, weights);
}

template <class T>
void store(SafeTensors& file, const std::string& prefix, const Optimizer<T>& optimizer) {
  store(file, prefix, OptimizerAccess::state(optimizer));
  file.put(prefix + "scalars", OptimizerAccess::scalars(optimizer));
}

template <class T>
void restore(const SafeTensors& file, const std::string& prefix, Optimizer<T>& optimizer) {
  const Tensor<double>& scalars = OptimizerAccess::scalars(optimizer);
  const auto saved = get_columns(file, prefix + "scalars", 6, Tensor<double>::zeros(scalars.shape()));
  const auto is_phase = [](const NamedTensor<T>& kept) { return kept.name == "phase"; };
  if (file.contains(prefix + "phase") && std::ranges::none_of(OptimizerAccess::state(optimizer), is_phase))
    fail_in(file.origin(), "its moments are in SOAP's bases, and would mislead another optimiser");
  restore(file, prefix, OptimizerAccess::state(optimizer));
  scalars.copy_from(saved);
}

template <class T>
void store(SafeTensors& file, const std::string& prefix, const WeightAverage<T>& average) {
  store(file, prefix, AverageAccess::tensors(average));
  file.put(prefix + "posta.updates", AverageAccess::updates(average));
  file.put(prefix + "posta.swapped", Tensor<double>::full({}, AverageAccess::is_swapped(average) ? 1 : 0));
}

template <class T>
void restore(const SafeTensors& file, const std::string& prefix, WeightAverage<T>& average) {
  const auto updates = get_shaped<double>(file, prefix + "posta.updates", {});
  const auto swapped = get_shaped<double>(file, prefix + "posta.swapped", {});
  restore(file, prefix, AverageAccess::tensors(average));
  AverageAccess::updates(average).copy_from(updates);
  AverageAccess::is_swapped(average) = swapped.item() != 0;
}

}  // namespace detail

/// Writes what PyTorch's `load_state_dict` takes.
template <class T>
void save_state(const std::filesystem::path& path, const Module<T>& module) {
  SafeTensors file;
  detail::store(file, "", module.state_dict());
  file.save(path);
}

/// Reads such a file, a PyTorch `state_dict` or a saved model's weights. On an error the module is untouched.
template <class T>
void load_state(const std::filesystem::path& path, Module<T>& module, const LoadStateOptions& options = {}) {
  detail::restore_weights(SafeTensors::load(path), module.state_dict(), options);
}

template <class T>
void save_state(const std::filesystem::path& path, const Optimizer<T>& optimizer) {
  SafeTensors file;
  detail::store(file, "", optimizer);
  file.save(path);
}

template <class T>
void load_state(const std::filesystem::path& path, Optimizer<T>& optimizer) {
  detail::restore(SafeTensors::load(path), "", optimizer);
}

template <class T>
void save_state(const std::filesystem::path& path, const WeightAverage<T>& average) {
  SafeTensors file;
  detail::store(file, "", average);
  file.save(path);
}

template <class T>
void load_state(const std::filesystem::path& path, WeightAverage<T>& average) {
  detail::restore(SafeTensors::load(path), "", average);
}

}  // namespace posta
