#pragma once

#include <string>
#include <vector>

#include "support/every_layer.hpp"
#include "support/files.hpp"

namespace test {

/// A file of format version 1, with some inputs and what the model that was saved predicted for them.
struct SavedModel {
  std::string name;
  posta::Model<> model;
  posta::Tensor<double> inputs;
  posta::Prediction expected;
};

/// One for each architecture and each method, and one with every kind of layer.
inline std::vector<SavedModel> saved_models() {
  const auto answers = posta::SafeTensors::load(fixture("format/predictions.safetensors"));
  std::vector<SavedModel> all;
  for (const auto& [name, description] : answers.metadata) {
    const auto path = fixture("format/models/" + name + ".safetensors");
    const auto part = [&, key = name + '.'](const char* which) { return answers.get<double>(key + which); };
    all.push_back({name,
                   name == "all_layers" ? posta::load(path, AllLayers(posta::Random())) : posta::load(path),
                   part("inputs"),
                   {.mean = part("mean"), .sigma = part("sigma")}});
  }
  return all;
}

}  // namespace test
