// libFuzzer's target for the reader that POSTA_FUZZ names. A `posta::Error` is the only way to refuse a file.

#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <map>
#include <posta/chemistry/extended_xyz.hpp>
#include <posta/imaging/nifti.hpp>
#include <posta/io/npy.hpp>
#include <posta/io/safetensors.hpp>
#include <posta/tabular/training_table.hpp>

#include "support/scratch.hpp"

namespace {

using Path = std::filesystem::path;

void table(const Path& file) {
  const posta::Table table = posta::read_table(file);
  // This reads each column as numbers, dates or categories.
  posta::Random random;
  posta::detail::TrainingTable(table, {}).sample(0, random);
  table.dataset();
}

void safetensors(const Path& file) {
  const auto tensors = posta::SafeTensors::load(file);
  for (const std::string& name : tensors.names()) {
    tensors.get<float>(name);
    tensors.get<posta::Index>(name);
  }
}

void npy(const Path& file) {
  posta::read_npy<float>(file);
  posta::read_npy<posta::Index>(file);
}

void xyz(const Path& file) {
  posta::to_tensor(posta::read_xyz(file));
  for (const posta::Structure& structure : posta::read_structures(file)) {
    posta::detail::xyz_record(structure);
    if (structure.positions.size() < 4)
      posta::detail::for_periodic_pairs(structure.positions, structure.cell, 2,
                                        [](const auto&... /*edge*/) {});
  }
}

void nifti(const Path& file) { posta::read_nifti(file); }

struct Reader {
  const char* file_name;
  void (*read)(const Path&);
};

Reader chosen_reader() {
  const std::map<std::string, Reader> readers{{"table", {"a.csv", table}},
                                              {"safetensors", {"a.safetensors", safetensors}},
                                              {"npy", {"a.npy", npy}},
                                              {"xyz", {"a.xyz", xyz}},
                                              {"nifti", {"a.nii", nifti}}};
  const char* name = std::getenv("POSTA_FUZZ");  // NOLINT(concurrency-mt-unsafe): there is one thread
  return readers.at(name != nullptr ? name : "");
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's entry
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const Reader reader = chosen_reader();
  static const test::Scratch scratch;
  const Path file = scratch / reader.file_name;
  std::ofstream(file, std::ios::binary)
      .write(reinterpret_cast<const char*>(data), static_cast<std::streamsize>(size));
  try {
    reader.read(file);
  } catch (const posta::Error&) {
    return 0;
  }
  return 0;
}
