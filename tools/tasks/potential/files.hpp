#pragma once

#include <iostream>
#include <posta/potential.hpp>
#include <set>
#include <string>
#include <vector>

#include "../../cli/flags.hpp"
#include "../molecules/files.hpp"

// Structures from a file or a folder, and their division into splits.
namespace task {

using Structures = std::vector<posta::Structure>;

/// MACE's files give each element's energy as a lone atom, which is no sample of what the potential will
/// meet.
inline bool is_lone_atom(const posta::Structure& structure) {
  const auto type = structure.info.find("config_type");
  return structure.elements.size() == 1 &&
         (!structure.cell.is_periodic() || (type != structure.info.end() && type->second == "IsolatedAtom"));
}

inline Structures read_frames(const std::filesystem::path& path, const posta::LabelKeys& keys) {
  Structures frames = posta::read_structures(path, keys);
  // They may be true labels all the same: ASE keeps the sigmas of frames that it computes again.
  const auto predicted = std::ranges::count_if(frames, [&](const posta::Structure& frame) {
    return frame.arrays.contains("forces_sigma") && !frame.arrays.contains("forces") && !frame.forces.empty();
  });
  if (predicted > 0 && keys.forces.empty())
    cli::warn(cli::text(path.string(), ": ", predicted,
                        " frames have a forces_sigma, so what is read as their labels may be a prediction"));
  return frames;
}

inline void append_labelled(Structures& all, const std::filesystem::path& path,
                            const posta::LabelKeys& keys) {
  Structures frames = read_frames(path, keys);
  const auto bare = std::erase_if(frames, [](const posta::Structure& frame) {
    return !frame.energy && frame.forces.empty() && !frame.stress;
  });
  if (frames.empty())
    posta::detail::fail_in(
        path,
        "no frame has an energy, forces or stress under a usual name; give --energy-key and --forces-key");
  const auto lone = std::erase_if(frames, is_lone_atom);
  const auto note = [&](std::size_t count, const char* what) {
    if (count > 0) posta::detail::tell(cli::text("note: ", path.string(), ": left out ", count, what));
  };
  note(bare, " of the frames, which have no label");
  note(lone, " of the frames, which are lone atoms; the elements' energies are fitted to the others");
  std::ranges::move(frames, std::back_inserter(all));
}

inline Structures read_labelled(const std::string& path, const posta::LabelKeys& keys) {
  Structures all;
  const molecule_folder::Contents contents(path);
  for (const molecule_folder::File& file : contents.files()) append_labelled(all, file.path, keys);
  return all;
}

/// By the names of files or subfolders. `test`, unless it is empty, replaces the test split.
inline posta::Splits<Structures> read_structure_splits(const std::string& data, const std::string& test,
                                                       const posta::LabelKeys& keys) {
  using molecule_folder::Split;
  std::vector<molecule_folder::File> files = molecule_folder::Contents(data).files();
  // Test files may lie among the others, and must not be trained on.
  if (!test.empty()) remove_files(files, molecule_folder::Contents(test).files());
  const bool names_its_training = std::ranges::count(files, Split::train, &molecule_folder::File::split) > 0;
  posta::Splits<Structures> splits;
  for (const auto& [path, split] : files) {
    if (!split && names_its_training) {
      cli::warn(path.string() + " is left out, because its name mentions no split");
    } else if (split != Split::test) {
      append_labelled(split == Split::validation ? splits.validation : splits.train, path, keys);
    } else if (test.empty()) {
      append_labelled(splits.test, path, keys);
    }
  }
  if (!test.empty()) splits.test = read_labelled(test, keys);
  return splits;
}

/// Says what is to be learnt, and refuses before any training a test set that the potential could not take.
inline void introduce(const posta::Splits<Structures>& splits) {
  std::set<int> known;
  std::array<posta::Index, 3> labelled{};
  for (const posta::Structure& structure : splits.train) {
    known.insert(structure.elements.begin(), structure.elements.end());
    for (std::size_t i = 0; const bool has : {structure.energy.has_value(), !structure.forces.empty(),
                                              structure.stress.has_value()})
      labelled[i++] += has ? 1 : 0;
  }
  for (const posta::Structure& structure : splits.test) {
    for (const int element : structure.elements) {
      if (!known.contains(element))
        throw posta::DataError(cli::text("the test set has the element ",
                                         posta::detail::element_symbol(element),
                                         ", and the training set does not"));
    }
  }
  std::cout << splits.train.size() << " structures train, " << splits.validation.size() << " validate, "
            << splits.test.size() << " test. Of those that train, " << labelled[0] << " have an energy, "
            << labelled[1] << " forces and " << labelled[2] << " a stress" << std::endl;
}

/// Gives each empty split a tenth of the training set.
inline posta::Splits<Structures> with_missing_held_out(posta::Splits<Structures> splits, std::uint64_t seed) {
  if (splits.train.size() < 5)
    throw posta::DataError(
        cli::text("training takes at least 5 structures, and there are ", splits.train.size()));
  const auto share = [](const Structures& part) { return part.empty() ? 0.1 : 0.0; };
  posta::Splits<Structures> parts =
      split(splits.train, {.validation = share(splits.validation), .test = share(splits.test), .seed = seed});
  if (!splits.validation.empty()) parts.validation = std::move(splits.validation);
  if (!splits.test.empty()) parts.test = std::move(splits.test);
  return parts;
}

}  // namespace task
