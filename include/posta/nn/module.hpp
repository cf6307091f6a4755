#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "posta/nn/context.hpp"
#include "posta/ops/unary.hpp"
#include "posta/tensor/autograd.hpp"

namespace posta {

template <class T>
struct NamedTensor {
  /// The tensor's path from the module that lists it, as in PyTorch: "trunk.0.weight".
  std::string name;
  Tensor<T> tensor;
  /// The permutation that gives the layout in files, which is PyTorch's. Empty if the layouts agree.
  std::vector<int> file_axes{};
};

namespace detail {

template <class T>
class Freeze;

/// Whether `name` is `part`, or a path below it.
[[gnu::noinline]] inline bool is_within(const std::string& name, const std::string& part) {
  return (name + '.').starts_with(part.ends_with('.') ? part : part + '.');
}

template <class T>
std::vector<NamedTensor<T>> trainable(std::vector<NamedTensor<T>> tensors) {
  std::erase_if(tensors, [](const NamedTensor<T>& named) { return !named.tensor.requires_grad(); });
  return tensors;
}

/// For whatever keeps handles on a module's weights, which `Module::to` replaces.
template <class T>
void require_unmoved(const char* holder, const NamedTensor<T>& weight) {
  const auto& leaf = TensorAccess::node(weight.tensor);
  if (leaf && leaf->superseded)
    fail(holder, ": '", weight.name, "' has moved to another device; move a module before making its ",
         holder);
}

}  // namespace detail

/// Owns named parameters, buffers and other modules. A module keeps references to what it registers; they
/// stay valid when it is moved.
template <class T>
class Module {
 public:
  using Scalar = T;

  Module() = default;
  Module(Module&&) noexcept = default;
  Module& operator=(Module&&) = delete;
  virtual ~Module() = default;

  /// Every parameter and buffer, sharing their values: what a file holds.
  [[gnu::noinline]] std::vector<NamedTensor<T>> state_dict() const {
    std::vector<NamedTensor<T>> all;
    walk("", [&](const std::string& path, NamedTensor<T>& own) {
      all.push_back({path, own.tensor, own.file_axes});
    });
    return all;
  }

  /// The tensors that require a gradient: what an optimiser updates.
  std::vector<NamedTensor<T>> parameters() const { return detail::trainable(state_dict()); }

  /// Whether this module, or any registered within it, is a `Kind`.
  template <class Kind>
  bool contains() const {
    return dynamic_cast<const Kind*>(this) != nullptr ||
           std::ranges::any_of(children_,
                               [](const auto& child) { return child.second->template contains<Kind>(); });
  }

  /// Call this before making an optimiser. If it fails, the module stays where it was.
  void to(Device device) {
    auto all = state_dict();
    for (auto& [name, tensor, file_axes] : all)
      tensor = tensor.to(device).set_requires_grad(tensor.requires_grad());
    auto next = all.begin();
    walk("", [&](const std::string& /*path*/, NamedTensor<T>& own) {
      if (own.tensor.requires_grad() && own.tensor.device() != device)
        detail::TensorAccess::node(own.tensor)->superseded = true;
      own.tensor = (next++)->tensor;
    });
  }

 protected:
  Tensor<T>& add_parameter(const std::string& name, const Tensor<T>& value, std::vector<int> file_axes = {}) {
    return add_buffer(name, value, std::move(file_axes)).set_requires_grad();
  }

  /// State that is saved but not trained.
  [[gnu::noinline]] Tensor<T>& add_buffer(const std::string& name, const Tensor<T>& value,
                                          std::vector<int> file_axes = {}) {
    require_unused(name);
    tensors_.push_back(
        std::make_unique<NamedTensor<T>>(NamedTensor<T>{name, value.clone(), std::move(file_axes)}));
    return tensors_.back()->tensor;
  }

  template <std::derived_from<Module> Child>
  Child& add_module(const std::string& name, Child child) {
    return add_module(name, std::make_unique<Child>(std::move(child)));
  }

  template <std::derived_from<Module> Child>
  Child& add_module(const std::string& name, std::unique_ptr<Child> owned) {
    require_unused(name);
    Child& added = *owned;
    children_.emplace_back(name, std::move(owned));
    return added;
  }

 private:
  friend class detail::Freeze<T>;

  void walk(const std::string& prefix,
            const std::function<void(const std::string&, NamedTensor<T>&)>& visit) const {
    for (const auto& own : tensors_) visit(prefix + own->name, *own);
    for (const auto& [name, child] : children_) child->walk(prefix + name + '.', visit);
  }

  [[gnu::noinline]] void require_unused(const std::string& name) const {
    // Model files keep their own tensors under this prefix.
    if (name.empty() || (name + '.').starts_with("posta."))
      detail::fail("module: '", name, "' cannot be a name");
    const bool used =
        std::any_of(tensors_.begin(), tensors_.end(), [&](const auto& own) { return own->name == name; }) ||
        std::any_of(children_.begin(), children_.end(),
                    [&](const auto& child) { return child.first == name; });
    if (used) detail::fail("module: the name '", name, "' is registered twice");
  }

  std::vector<std::unique_ptr<NamedTensor<T>>> tensors_;
  std::vector<std::pair<std::string, std::unique_ptr<Module>>> children_;
};

template <class T>
class Sequential;

/// A module from one tensor to another.
template <class T>
class Layer : public Module<T> {
 public:
  virtual Tensor<T> forward(const Tensor<T>& x, const Context& context) const = 0;

  Tensor<T> operator()(const Tensor<T>& x, const Context& context) const { return forward(x, context); }

 private:
  friend class Sequential<T>;

  /// Overridden by layers that can apply the activation as they write their output.
  virtual Tensor<T> forward_activated(const Tensor<T>& x, const Context& context,
                                      Activation activation) const {
    return activation == Activation::none ? forward(x, context) : activate(forward(x, context), activation);
  }

  /// What `before`, this layer and the activation give, if this layer can be folded into that one; otherwise
  /// undefined.
  virtual Tensor<T> forward_folded(const Layer& /*before*/, const Tensor<T>& /*x*/,
                                   const Context& /*context*/, Activation /*activation*/) const {
    return {};
  }
};

}  // namespace posta
