#include <posta/io/npy.hpp>

#include "fuzz/fuzz.hpp"

const char* file_name() { return "array.npy"; }

void read(const std::filesystem::path& file) {
  posta::read_npy<float>(file);
  posta::read_npy<posta::Index>(file);
}
