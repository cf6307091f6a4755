#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>
#include <future>
#include <iostream>
#include <memory>
#include <posta/core/parallel.hpp>
#include <set>
#include <string>
#include <vector>

#include "slices.hpp"
#include "split.hpp"

// The data of the mri program: T1 and T2 volumes, pairs of their slices, or a user's own pairs of images.

namespace task {

struct Scans {
  std::shared_ptr<const posta::ImageDataset> train, validation, test;
  /// Whether all values lie on [0, 1].
  bool standard_range = true;
  /// Whether they are normalized scans with head masks, or else a user's own pairs.
  bool are_scans = true;
  /// The least and the greatest side of a pixel, in millimetres. 0 unless they are volumes.
  std::array<double, 2> pixel_sizes{};
};

namespace scanning {

inline constexpr std::array split_names{"training", "validation", "test"};

struct SubjectSlices {
  /// By `Split`.
  std::array<std::vector<Slice>, 3> kept{};
  bool thinned = false;
};

inline SubjectSlices read_subject(const Subject& subject, Index most_slices, bool needs_test) {
  SubjectSlices result;
  Index total = 0;
  for (const PairedFiles& pair : subject.pairs) {
    const std::vector<Slice> slices = read_slices(pair, subject.layout);
    if (slices.empty()) warn(pair.input.string(), ": it is empty, or lies outside its T2, and is skipped");
    for (Index i = 0; i < std::ssize(slices); ++i) {
      const auto split = subject.split ? subject.split : slab_of(i, std::ssize(slices), needs_test);
      if (!split) continue;
      result.kept[static_cast<int>(*split)].push_back(slices[i]);
      ++total;
    }
  }
  result.thinned = total > most_slices;
  for (std::vector<Slice>& slices : result.kept) {
    if (result.thinned)
      slices = evenly_spaced(slices, std::max<Index>(most_slices * std::ssize(slices) / total, 1));
    if (subject.layout == Layout::pairs) continue;
    for (Slice& slice : slices) {
      round_to_16_bits(slice.input);
      if (subject.layout == Layout::volumes) round_to_16_bits(slice.target);
      if (&slices != result.kept.data()) slice.mask = head_mask(slice.input);
    }
  }
  return result;
}

/// Calls `use` with each subject's slices in order, while the next few are read.
inline void for_each_subject(const Plan& plan, Index most_slices, bool needs_test, const auto& use) {
  // Each holds several whole volumes.
  const std::size_t at_once = std::min(posta::num_threads(), 4);
  std::deque<std::future<SubjectSlices>> reading;
  for (auto next = plan.subjects.begin(); next != plan.subjects.end() || !reading.empty();
       reading.pop_front()) {
    for (; next != plan.subjects.end() && reading.size() < at_once; ++next)
      reading.push_back(
          std::async(std::launch::async, read_subject, std::cref(*next), most_slices, needs_test));
    use(reading.front().get());
  }
}

/// Finds from the headers what would otherwise stop the reading after minutes.
inline void check_headers(Plan& plan) {
  posta::detail::PairChecker checker;
  for (Subject& subject : plan.subjects) {
    for (PairedFiles& pair : subject.pairs) {
      if (subject.layout == Layout::volumes) {
        checker.check_channels(pair, posta::detail::stack_shape(pair.input),
                               posta::detail::stack_shape(pair.target));
      } else {
        checker.check(pair);
      }
    }
  }
  for (Subject& subject : plan.subjects) {
    for (PairedFiles& pair : subject.pairs)
      pair.has_holes = subject.layout == Layout::pairs && checker.has_holes();
  }
}

inline bool is_in_standard_range(const Tensor<float>& image) {
  return std::ranges::none_of(image.values(), [](float value) { return value < 0 || value > 1; });
}

inline void add_test_subjects(Plan& plan, const ScanFolder& tested) {
  for (const auto& [name, pairs] : subjects_by_name(tested, true))
    plan.subjects.push_back({pairs, tested.layout, Split::test});
}

/// Names the other files.
inline ScanFolder scans_in(const Path& path, bool by_visit) {
  ScanFolder folder = find_scans(path, by_visit);
  std::vector<Path> used = files_of(folder.pairs);
  used.push_back(split_table_in(path));
  posta::detail::tell_unused(path, used);
  return folder;
}

inline Plan plan_test_only(const std::string& test) {
  Plan plan;
  add_test_subjects(plan, scans_in(test, true));
  check_headers(plan);
  return plan;
}

inline Plan plan_scans(const std::string& data, const std::string& test, std::uint64_t seed, bool by_visit) {
  constexpr std::array contents{"T1 and T2 volumes", "T1 and T2 slices", "input and target images"};
  ScanFolder folder = scans_in(data, by_visit);
  const ScanFolder tested = test.empty() ? ScanFolder{{}, folder.layout, {}} : scans_in(test, true);
  if ((tested.layout == Layout::pairs) != (folder.layout == Layout::pairs))
    fail_in(test, "it and ", data, " must both have input/ and target/, or neither: only scans are scaled");
  // Test files may lie among the others, and must not be trained on.
  std::set<Path> test_files;
  for (const PairedFiles& pair : tested.pairs) test_files.insert(weakly_canonical(pair.input));
  std::erase_if(folder.pairs,
                [&](const PairedFiles& pair) { return test_files.contains(weakly_canonical(pair.input)); });
  if (folder.pairs.empty()) fail_in(data, "all of it is in the test set, so nothing is left to train on");
  Plan plan = plan_splits(folder, seed, test.empty(), by_visit);
  add_test_subjects(plan, tested);
  warn_of_divided_subjects(plan);
  if (!test.empty()) plan.rule += "; tested on " + test;
  check_headers(plan);
  std::cout << data << ": " << folder.pairs.size() << (folder.pairs.size() == 1 ? " pair of " : " pairs of ")
            << contents[static_cast<int>(folder.layout)] << ", split " << plan.rule << std::endl;
  return plan;
}

}  // namespace scanning

/// Reads and splits the folder `data`, and prints what it found. The folder `test`, unless it is "", is the
/// whole test set, and then `data` may be "". With `most_slices_a_subject` 0, subjects are thinned to about
/// 12,000 slices in all. Without `by_visit`, it pairs and splits as release 1.0 did.
inline Scans read_scans(const std::string& data, const std::string& test, std::uint64_t seed,
                        posta::Index most_slices_a_subject, bool by_visit = true) {
  using namespace scanning;
  if (most_slices_a_subject < 0)
    throw posta::Error("read_scans: the most slices a subject must be at least 0");
  const Plan plan = data.empty() ? plan_test_only(test) : plan_scans(data, test, seed, by_visit);
  constexpr Index slices_in_all = 12'000;
  const Index subjects = std::max<Index>(std::ssize(plan.subjects), 1);
  const Index most_slices =
      most_slices_a_subject > 0 ? most_slices_a_subject : posta::detail::ceil_div(slices_in_all, subjects);

  const auto store = std::make_shared<posta::detail::ImageStore>(Index{3} << 30);
  std::array<std::shared_ptr<StoredSlices>, 3> splits;
  for (auto& split : splits) split = std::make_shared<StoredSlices>(store);
  std::array<Index, 3> subject_counts{};
  bool standard_range = true;
  bool thinned = false;
  std::set<double> pixel_sizes;
  for_each_subject(plan, most_slices, test.empty(), [&](const SubjectSlices& subject) {
    thinned = thinned || subject.thinned;
    for (std::size_t split = 0; split < splits.size(); ++split) {
      if (!subject.kept[split].empty()) ++subject_counts[split];
      for (const Slice& slice : subject.kept[split]) {
        standard_range =
            standard_range && is_in_standard_range(slice.input) && is_in_standard_range(slice.target);
        splits[split]->add(slice);
        pixel_sizes.insert(slice.pixel_size);
      }
    }
  });

  std::vector<std::string> counts;
  for (std::size_t split = data.empty() ? 2 : 0; split < splits.size(); ++split) {
    if (splits[split]->size() == 0) {
      posta::detail::fail<posta::DataError>(data.empty() ? test : data, ": no slice is left for ",
                                            split_names[split],
                                            "; each split needs a subject, or a slab of a volume");
    }
    counts.push_back(posta::detail::text(split_names[split], ' ', splits[split]->size(), " (",
                                         subject_counts[split], ')'));
  }
  std::cout << "slices (subjects): " << posta::detail::join(counts, ", ");
  if (thinned) std::cout << "; thinned to " << most_slices << " evenly spaced slices a subject";
  std::cout << std::endl;
  return {splits[0],
          splits[1],
          splits[2],
          standard_range,
          plan.subjects.front().layout != Layout::pairs,
          {*pixel_sizes.begin(), *pixel_sizes.rbegin()}};
}

}  // namespace task
