#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "posta/nn/module.hpp"

namespace posta::detail {

/// While a `Freeze` lives, the named parts of a module require no gradient.
template <class T>
class Freeze {
 public:
  Freeze(const Module<T>& module, const std::vector<std::string>& parts) {
    std::vector<std::string> names;
    for (const auto& parameter : module.parameters()) names.push_back(parameter.name);
    for (const std::string& part : parts) {
      if (std::ranges::none_of(names, [&](const std::string& name) { return is_within(name, part); }))
        fail("fit: there is no '", part, "' to freeze among the parameters ", join(names, ", "));
    }
    module.walk("", [&](const std::string& name, NamedTensor<T>& own) {
      const bool named =
          std::ranges::any_of(parts, [&](const std::string& part) { return is_within(name, part); });
      if (named && own.tensor.requires_grad()) frozen_.push_back({&own.tensor, own.tensor});
    });
    for (const Frozen& one : frozen_) one.place->set_requires_grad(false);
  }

  Freeze(const Freeze&) = delete;
  Freeze& operator=(const Freeze&) = delete;

  ~Freeze() {
    for (const Frozen& one : frozen_) *one.place = one.leaf;
  }

 private:
  struct Frozen {
    Tensor<T>* place;
    Tensor<T> leaf;
  };

  std::vector<Frozen> frozen_;
};

}  // namespace posta::detail
