#include <posta/io/nifti.hpp>

#include "fuzz/fuzz.hpp"

const char* file_name() { return "volume.nii"; }

void read(const std::filesystem::path& file) { posta::read_nifti(file); }
