// The posta command: trustworthy intervals for a table, with no C++.

#include <iostream>
#include <string_view>

#include "evaluate.hpp"
#include "export.hpp"
#include "fit.hpp"
#include "predict.hpp"

/// The Python package calls this in the C library.
extern "C" int posta_command(int argc, char** argv) {
  const std::string_view name = argc > 1 ? argv[1] : "";
  if (name == "fit") return command::fit(argc - 1, argv + 1);
  if (name == "predict") return command::predict(argc - 1, argv + 1);
  if (name == "evaluate") return command::evaluate(argc - 1, argv + 1);
  if (name == "export") return command::export_model(argc - 1, argv + 1);

  if (name == "--version") {
    std::cout << "posta " << POSTA_VERSION_MAJOR << '.' << POSTA_VERSION_MINOR << '.' << POSTA_VERSION_PATCH
              << '\n';
    return 0;
  }

  const bool asked = name == "--help" || name == "-h" || name == "help";
  if (!asked && !name.empty()) std::cerr << "posta: there is no command '" << name << "'\n";
  (asked ? std::cout : std::cerr) << R"(Usage: posta COMMAND ...

  posta fit houses.csv --target price --out houses.safetensors
  posta predict houses.safetensors new.csv    CSV: price_mean, price_sigma, price_lower, price_upper
  posta evaluate predictions.csv              metrics for any model's target, mean and sigma
  posta export houses.safetensors --onnx houses.onnx

posta COMMAND --help lists a command's flags.
)";
  return asked ? 0 : 2;
}

int main(int argc, char** argv) { return posta_command(argc, argv); }
