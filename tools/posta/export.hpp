#pragma once

#include <posta/onnx.hpp>

#include "command.hpp"
#include "scores.hpp"

namespace command {

inline void export_saved(const std::string& model, const std::string& out,
                         const posta::OnnxOptions& options) {
  const posta::SafeTensors file = posta::SafeTensors::load(model);
  if (posta::detail::is_table_model(file)) return export_onnx(posta::load_table_model(model), out, options);
  const auto found = file.metadata.find("posta.architecture");
  const std::string architecture = found == file.metadata.end() ? "" : found->second;
  if (architecture == "custom")
    throw posta::Error(
        model + ": its network is not a built-in one; call export_onnx in a program that has its code");
  if (architecture == "equivariant")
    throw posta::Error(
        model + ": a potential cannot be written in ONNX; the C library and the Python package run it");
  export_onnx(posta::load(model), out, options);
}

inline int export_model(int argc, char** argv) {
  cli::Flags flags("posta export", "MODEL --onnx FILE [FLAGS]",
                   "Writes a saved model as one graph, from raw inputs to mean, sigma, lower and upper.");
  Names models;
  std::string out;
  posta::OnnxOptions options;
  flags.positionals(models);
  flags.value("--onnx", "FILE", "where the graph goes", cli::word(out));
  flags.value("--level", "P", "of the intervals (default: as posta fit was told, or 0.95)",
              read_level(options.level));
  return flags.run(argc, argv, [&] {
    if (models.size() != 1 || out.empty()) throw cli::UsageError("it needs one model, and --onnx FILE");
    if (are_one_file(out, models.front()))
      throw cli::UsageError(out + " is named twice, and would be overwritten");
    if (cli::leads()) export_saved(models.front(), out, options);
  });
}

}  // namespace command
