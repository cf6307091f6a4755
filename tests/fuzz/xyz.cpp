#include <posta/io/xyz.hpp>

#include "fuzz/fuzz.hpp"

const char* file_name() { return "molecules.xyz"; }

void read(const std::filesystem::path& file) { posta::to_tensor(posta::read_xyz(file)); }
