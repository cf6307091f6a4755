#pragma once

#include <filesystem>
#include <string>

#include "posta/methods/from_file.hpp"
#include "posta/models/dilated_cnn.hpp"
#include "posta/models/message_passing.hpp"
#include "posta/models/mlp.hpp"
#include "posta/models/unet.hpp"
#include "posta/models/upscaler.hpp"
#include "posta/train/fit.hpp"

// Look-up by name. It is all templates, so only a program that loads pays for compiling every network.

namespace posta {
namespace detail {

/// Calls `use` with whichever of the choices the settings name under `key`.
template <class Choice, class... Others, class Use>
auto with_choice(const Settings& settings, const std::string& key, const Use& use) {
  const std::string& name = setting_text(settings, key);
  if (name == Fields<Choice>::name) return use(read_setting<Choice>(settings, key));
  if constexpr (sizeof...(Others) > 0) {
    return with_choice<Others...>(settings, key, use);
  } else {
    fail("the setting '", key, "' has the unknown value '", name, "'");
  }
}

template <class T, class Source>
Model<T> load_into(const SafeTensors& file, Source& source, const GivenMethod<T>& method) {
  // Its networks alone would predict without its calibration.
  if (is_table_model(file)) fail("this is a model of a table; load_table_model opens it");
  return Model<T>(fitted_from<T>(file, source, method));
}

}  // namespace detail

/// Opens a saved model, or a checkpoint, of a built-in architecture, in precision `T`. Naming the
/// architectures that it may have, as in `load<float, Mlp>(path)`, spares compiling the others. A model that
/// a `CustomMethod` trained needs that `method` again.
template <std::floating_point T = float, class... Architectures>
Model<T> load(const std::filesystem::path& path, const detail::GivenMethod<T>& method = {}) {
  if constexpr (sizeof...(Architectures) == 0) {
    return load<T, Mlp, DilatedCnn, MessagePassing, Upscaler, UNet>(path, method);
  } else {
    const SafeTensors file = detail::open_model_file(path);
    return detail::reading(file, [&] {
      const std::string& name = detail::setting_text(file.metadata, "posta.architecture");
      if (name == "custom")
        detail::fail("its network is not a built-in one; pass yours: load(path, network)");
      if (name == "equivariant") detail::fail("this is a potential; load_potential opens it");
      if (((name != detail::Fields<Architectures>::name) && ...)) {
        detail::fail("its architecture is '", name, "', and this program reads ",
                     detail::join(std::array{detail::Fields<Architectures>::name...}, ", "));
      }
      return detail::with_choice<Architectures...>(
          file.metadata, "posta.architecture",
          [&](auto architecture) { return detail::load_into<T>(file, architecture, method); });
    });
  }
}

/// Opens one of your own network, given in any form that `fit` takes.
template <std::floating_point T = float, class Source, class Scalar = detail::ScalarOf<T, Source>>
Model<Scalar> load(const std::filesystem::path& path, Source network,
                   const detail::GivenMethod<Scalar>& method = {}) {
  const SafeTensors file = detail::open_model_file(path);
  return detail::reading(file, [&] { return detail::load_into<Scalar>(file, network, method); });
}

}  // namespace posta
