#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <posta/chemistry/xyz.hpp>
#include <posta/data/split.hpp>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "folder.hpp"

// Molecules from a file or a folder, and their division into splits.

namespace task {
namespace molecule_folder {

using Molecules = std::vector<posta::Molecule>;

struct Placed {
  posta::Molecule molecule;
  std::optional<Split> split;
};

inline std::vector<Placed> read_files(const std::vector<File>& files) {
  std::vector<Placed> all;
  for (const File& file : files) {
    for (posta::Molecule& molecule : posta::read_xyz(file.path))
      all.push_back({std::move(molecule), file.split});
  }
  return all;
}

inline void remove_files(std::vector<File>& files, const std::vector<File>& unwanted) {
  std::set<fs::path> paths;
  std::error_code ignored;
  for (const File& file : unwanted) paths.insert(fs::weakly_canonical(file.path, ignored));
  paths.erase(fs::path());
  std::erase_if(files,
                [&](const File& file) { return paths.contains(fs::weakly_canonical(file.path, ignored)); });
}

inline void place_by_id(std::vector<Placed>& all, const std::vector<fs::path>& lists) {
  const auto splits = read_id_lists(lists);
  for (auto& [molecule, split] : all) {
    if (const auto found = splits.find(molecule.name); found != splits.end()) split = found->second;
  }
}

/// Molecules without a split are the training set, unless there is one.
inline posta::Splits<Molecules> gather(std::vector<Placed> all, const std::string& data) {
  posta::Splits<Molecules> splits;
  Molecules unplaced;
  for (auto& [molecule, split] : all) {
    if (!split) {
      unplaced.push_back(std::move(molecule));
    } else if (split == Split::train) {
      splits.train.push_back(std::move(molecule));
    } else {
      (split == Split::test ? splits.test : splits.validation).push_back(std::move(molecule));
    }
  }
  if (splits.train.empty()) {
    splits.train = std::move(unplaced);
  } else if (!unplaced.empty()) {
    posta::detail::warn(data, ": left out ", unplaced.size(), " of the molecules, such as ",
                        unplaced.front().name, ", because no split names them");
  }
  return splits;
}

/// Conformers share a name. The frames of one trajectory, or of a few, have too few names to hold any out.
inline posta::RowLabels groups_by_name(const Molecules& molecules) {
  std::vector<std::string> names;
  for (const posta::Molecule& molecule : molecules) names.push_back(molecule.name);
  const std::size_t different = std::set(names.begin(), names.end()).size();
  return different >= 10 && different < names.size() ? posta::RowLabels(names) : posta::RowLabels();
}

/// Gives each empty split a tenth of the training set.
inline void hold_out_missing(posta::Splits<Molecules>& splits, const std::string& data, std::uint64_t seed,
                             bool by_name) {
  using posta::detail::fail;
  if (splits.train.empty()) fail<posta::DataError>(data, ": no molecules are left for training");
  if (!splits.validation.empty() && !splits.test.empty()) return;
  constexpr std::size_t fewest = 5;
  if (splits.train.size() < fewest) {
    fail<posta::DataError>(data, ": holding out a split takes at least ", fewest, " training molecules, not ",
                           splits.train.size());
  }
  Molecules pool = std::exchange(splits.train, {});
  const auto share = [](const Molecules& part) { return part.empty() ? 0.1 : 0.0; };
  const auto numbers = posta::Tensor<double>::empty({std::ssize(pool), 1});
  std::iota(numbers.values().begin(), numbers.values().end(), 0);
  const auto rows = posta::split(posta::TensorDataset(numbers, numbers),
                                 {.validation = share(splits.validation),
                                  .test = share(splits.test),
                                  .seed = seed,
                                  .groups = by_name ? groups_by_name(pool) : posta::RowLabels()});
  const auto take = [&](const posta::TensorDataset& chosen, Molecules& part) {
    const std::span<double> positions = chosen.inputs().values();
    for (const double row : std::set(positions.begin(), positions.end()))
      part.push_back(std::move(pool[static_cast<std::size_t>(row)]));
  };
  take(rows.train, splits.train);
  take(rows.validation, splits.validation);
  take(rows.test, splits.test);
}

}  // namespace molecule_folder

/// The molecules of a file, or of a folder's .xyz and .extxyz files, gzipped or not, in the order of their
/// names.
inline std::vector<posta::Molecule> read_molecules(const std::string& path) {
  using namespace molecule_folder;
  Molecules molecules;
  for (Placed& placed : read_files(Contents(path).files())) molecules.push_back(std::move(placed.molecule));
  return molecules;
}

/// Splits by the names of files or subfolders, or else by id lists under or beside `data`. What is still
/// missing is held out from training by `seed`. `test`, unless it is empty, replaces the test split.
inline posta::Splits<std::vector<posta::Molecule>> read_molecule_splits(const std::string& data,
                                                                        const std::string& test,
                                                                        std::uint64_t seed,
                                                                        bool by_name = true) {
  using namespace molecule_folder;
  const Contents contents(data);
  std::vector<File> files = contents.files();
  const bool named = std::ranges::any_of(files, [](const File& file) { return file.split.has_value(); });
  // Test files may lie among the others, and must not be trained on.
  if (!test.empty()) remove_files(files, Contents(test).files());

  std::vector<Placed> all = read_files(files);
  if (!named) place_by_id(all, contents.id_lists().empty() ? id_lists_beside(data) : contents.id_lists());
  posta::Splits<Molecules> splits = gather(std::move(all), data);
  if (!test.empty()) splits.test = read_molecules(test);
  hold_out_missing(splits, data, seed, by_name);
  return splits;
}

}  // namespace task
