#include <posta/io/safetensors.hpp>

#include "fuzz/fuzz.hpp"

const char* file_name() { return "tensors.safetensors"; }

void read(const std::filesystem::path& file) {
  const auto tensors = posta::SafeTensors::load(file);
  for (const std::string& name : tensors.names()) {
    tensors.get<float>(name);
    tensors.get<posta::Index>(name);
  }
}
