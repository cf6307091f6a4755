#include "../../tools/tasks/mri/scans.hpp"

#include <numeric>
#include <set>

#include "support/checks.hpp"
#include "support/files.hpp"
#include "support/told.hpp"

using namespace posta;
using detail::text;

namespace {

/// A cylinder that is brighter towards the top, with two empty slices at each end.
Volume phantom(float scale, Index slices = 12) {
  Volume volume{.voxels = Tensor<float>::zeros({slices, 16, 16, 1}),
                .sform_code = 1,
                .sform = {{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}}}};
  for (Index k = 2; k < slices - 2; ++k) {
    for (Index j = 0; j < 16; ++j) {
      for (Index i = 0; i < 16; ++i) {
        if (std::hypot(i - 8, j - 8) < 6) volume.voxels(k, j, i, 0) = scale * static_cast<float>(50 + k + i);
      }
    }
  }
  return volume;
}

class ScanFolder : public test::Scratch {
 public:
  void add(const std::string& name, const Volume& volume) const { write_nifti(write(name, ""), volume); }
  void add_subject(const std::string& name, Index slices = 12) const {
    add(name + "-T1.nii.gz", phantom(1, slices));
    add(name + "-T2.nii.gz", phantom(7, slices));
  }
  void add_slices(const std::string& name) const {
    for (const char* contrast : {"T1/", "T2/"})
      write_png(write(contrast + name + ".png", ""), detail::slice_of(phantom(1 / 255.0F).voxels, 5));
  }

  task::Scans read(std::uint64_t seed = 0, Index most_slices = 0, const std::string& test = "") const {
    const test::Told output(std::cout);
    const test::Told errors;
    task::Scans scans = task::read_scans(folder().string(), test, seed, most_slices);
    printed_ += output.all() + errors.all();
    return scans;
  }
  bool has_printed(const std::string& words) const { return printed_.find(words) != std::string::npos; }

 private:
  mutable std::string printed_;
};

using Names = std::set<std::string>;

Names subjects_of(const ImageDataset& data) {
  Names subjects;
  for (Index row = 0; row < data.size(); ++row)
    subjects.insert(data.name(row).substr(0, data.name(row).find_first_of("-_:")));
  return subjects;
}

std::vector<int> slice_numbers(const ImageDataset& data) {
  std::vector<int> numbers(data.size());
  for (Index row = 0; row < data.size(); ++row)
    numbers[row] = std::stoi(data.name(row).substr(data.name(row).find(':') + 1));
  return numbers;
}

Sample first_of(const ImageDataset& data) {
  Random random;
  return data.sample(0, random);
}

}  // namespace

TEST_CASE("normalized ignores the scanner's scale, the background and outliers") {
  auto scan = Tensor<float>::zeros({3000});
  std::iota(scan.data(), scan.data() + 1001, 1);
  scan(1000) = 1e9;
  scan(2000) = static_cast<float>(test::nan);
  scan(2001) = -5;
  const Tensor<float> result = task::normalized(scan);
  CHECK(result(497) == 0.5F);
  CHECK(result(1000) == 1);
  CHECK(result(2000) == 0);
  CHECK(result(2001) == 0);
  for (float& value : scan.values()) value *= 1000;
  CHECK(test::gap(task::normalized(scan), result) < 1e-6);
  CHECK(test::gap(task::normalized(Tensor<float>::zeros({4})), Tensor<float>::zeros({4})) == 0);
}

TEST_CASE("head_mask fills a broken skull and drops specks") {
  const auto slice = Tensor<float>::full({64, 60, 1}, 0.03F);
  for (Index y = 0; y < 64; ++y) {
    for (Index x = 0; x < 60; ++x) {
      if (std::abs(std::hypot(y - 32, x - 30) - 20) < 3 && y != 32) slice(y, x, 0) = 0.7F;
    }
  }
  slice(1, 1, 0) = 1;
  const Tensor<float> mask = task::head_mask(slice);
  CHECK(mask(32, 30, 0) == 1);
  CHECK(mask(1, 1, 0) == 0);
  CHECK(std::ranges::count(mask.values(), 1) == doctest::Approx(std::numbers::pi * 23 * 23).epsilon(0.02));
  for (const float value : {0, 1}) {
    const auto even = Tensor<float>::full({5, 7, 1}, value);
    CHECK(test::gap(task::head_mask(even), even) == 0);
  }
}

TEST_CASE("IXI's folders are split by subject in the paper's shares") {
  const ScanFolder folder;
  for (int subject = 10; subject < 20; ++subject) {
    folder.add(text("IXI-T1/IXI0", subject, "-Guys-0828-T1.nii.gz"), phantom(1));
    folder.add(text("IXI-T2/IXI0", subject, "-Guys-0828-T2.nii.gz"), phantom(7));
  }
  folder.add("IXI-T1/IXI099-HH-1211-T1.nii.gz", phantom(1));
  folder.write("IXI-PD/IXI010-Guys-0828-PD.nii.gz", "");
  const task::Scans scans = folder.read();
  CHECK(folder.has_printed("IXI099-HH-1211 has no T2"));
  CHECK(scans.standard_range);
  CHECK(scans.train->size() == 4 * 8);
  CHECK(subjects_of(*scans.validation).size() == 2);
  Names all = subjects_of(*scans.train);
  all.merge(subjects_of(*scans.validation));
  all.merge(subjects_of(*scans.test));
  CHECK(all.size() == 10);
  CHECK(scans.test->size() == 4 * 8);
  CHECK_FALSE(first_of(*scans.train).mask.defined());
  CHECK(test::gap(first_of(*scans.test).mask, task::head_mask(first_of(*scans.test).input.to<float>())) == 0);

  const test::Threads threads(3);
  CHECK(subjects_of(*folder.read().test) == subjects_of(*scans.test));
  CHECK(subjects_of(*folder.read(1).test) != subjects_of(*scans.test));
  CHECK(slice_numbers(*folder.read(0, 2).validation) == std::vector{4, 8, 4, 8});
  CHECK(folder.has_printed("thinned to 2"));
}

TEST_CASE("T2 is brought onto T1's grid, and slices that it misses are skipped") {
  const ScanFolder folder;
  // Upside down, and without T1's lowest four slices.
  Volume grid = phantom(1, 8);
  grid.sform[2] = {0, 0, -1, 11};
  for (const std::string name : {"a", "b", "c"}) {
    folder.add(name + "/T1.nii", phantom(1));
    folder.add(name + "/T2.nii", resample(phantom(1000), grid));
  }
  const task::Scans scans = folder.read();
  CHECK(slice_numbers(*scans.train) == std::vector{4, 5, 6, 7, 8, 9});
  const Sample sample = first_of(*scans.train);
  CHECK(sample.input(7, 8, 0) == doctest::Approx(62.0 / 72).epsilon(1e-4));
  CHECK(test::gap(sample.target, sample.input) < 2e-5);
}

TEST_CASE("one subject is split into separated slabs, whatever its number of visits") {
  const ScanFolder folder;
  for (const char* name : {"patient04-study1", "patient04-study2", "patient04-study3"})
    folder.add_subject(name, 44);
  const task::Scans scans = folder.read();
  CHECK(folder.has_printed("slabs"));
  const auto distance = [](const ImageDataset& one, const ImageDataset& other) {
    int least = 44;
    for (const int a : slice_numbers(one)) {
      for (const int b : slice_numbers(other)) least = std::min(least, std::abs(a - b));
    }
    return least;
  };
  CHECK(distance(*scans.train, *scans.validation) == 2);
  CHECK(distance(*scans.train, *scans.test) == 2);
  CHECK(distance(*scans.validation, *scans.test) > 2);
}

TEST_CASE("a test folder is the whole test set") {
  const ScanFolder folder;
  const ScanFolder tested;
  for (const char* name : {"a", "b"}) folder.add_subject(name);
  for (const char* name : {"c", "d"}) tested.add_subject(name);
  const task::Scans scans = folder.read(0, 0, tested.folder().string());
  CHECK(scans.train->size() == 8);
  CHECK(scans.validation->size() == 8);
  CHECK(subjects_of(*scans.test) == Names{"c", "d"});
}

TEST_CASE("slice pairs follow split.csv, and only their T1 is scaled") {
  const ScanFolder folder;
  for (const char* name : {"a_1", "a_2", "b_1", "b_2", "c_1", "c_2", "d_1", "d_2"}) folder.add_slices(name);
  const task::Scans by_seed = folder.read();
  CHECK(by_seed.test->size() == 2);
  CHECK(subjects_of(*by_seed.test).size() == 1);

  folder.write("split.csv",
               "\xef\xbb\xbfSubject,Split\r\na,test\r\nb,val\r\nc_1,train\r\nd,train\r\ne,train\r\n");
  const task::Scans scans = folder.read();
  CHECK(subjects_of(*scans.test) == Names{"a"});
  CHECK(subjects_of(*scans.validation) == Names{"b"});
  CHECK(scans.train->size() == 3);
  CHECK(folder.has_printed("c_2 is not listed"));
  CHECK(folder.has_printed("e has no pair"));
  const Tensor<float> stored = read_image(folder / "T1/a_1.png");
  CHECK(test::gap(first_of(*scans.test).input, task::normalized(stored)) < 1e-5);
  CHECK(test::gap(first_of(*scans.test).target, stored) == 0);

  folder.write("split.csv", "a,test\nb,holdout\n");
  CHECK(test::throws<FileError>([&] { folder.read(); }, {"split.csv", "line 2", "holdout"}));
  folder.write("split.csv", "a,test\nb,train\n");
  CHECK(test::throws<DataError>([&] { folder.read(); }, {"validation"}));
}

TEST_CASE("a user's pairs keep their values and get no mask but their own") {
  const ScanFolder folder;
  const auto fill = [&](const std::string& part, float value) {
    for (const char* name : {"/a.npy", "/b.npy", "/c.npy"})
      write_npy(folder.write(part + name, ""), Tensor<float>::full({4, 6, 2}, value));
  };
  fill("input", 0.3F);
  fill("target", 0.4F);
  CHECK(folder.read().standard_range);
  CHECK_FALSE(first_of(*folder.read().test).mask.defined());
  fill("target", -40);
  fill("mask", 1);
  const task::Scans scans = folder.read();
  CHECK_FALSE(scans.standard_range);
  const Sample sample = first_of(*scans.train);
  CHECK(sample.input(0, 0, 1) == 0.3F);
  CHECK(sample.target(0, 0, 1) == -40);
  CHECK(sample.mask.defined());
}

TEST_CASE("a folder without a pair, or with a damaged scan, is an error") {
  const ScanFolder folder;
  folder.add("a-T1.nii.gz", phantom(1));
  CHECK(test::throws<FileError>([&] { folder.read(); }, {"no pair of scans"}));
  folder.add("a-T2.nii", phantom(1));
  std::filesystem::resize_file(folder / "a-T2.nii", 1000);
  CHECK(test::throws<FileError>([&] { folder.read(); }, {"a-T2.nii", "truncated"}));
}

TEST_CASE("the bundled scans fill all three splits") {
  const ScanFolder folder;
  std::filesystem::copy(POSTA_DATA_DIR "/mri", folder.folder());
  const task::Scans scans = folder.read();
  CHECK(scans.train->size() > 50);
  CHECK(scans.test->extent(0) == Shape{114, 96});
}

TEST_CASE("the field's layouts pair as downloaded, and a subject's visits stay together") {
  struct Layout {
    std::string start, t1, t2, other;
  };
  // @ stands for the subject and # for the visit.
  for (const auto& [start, t1, t2, other] : std::vector<Layout>{
           {"BraTS-GLI-0000@-00#/BraTS-GLI-0000@-00#-", "t1n", "t2w", "t1c"},
           {"sub-0@/ses-#/anat/sub-0@_ses-#_", "acq-mprage_run-1_T1w", "acq-tse_T2w", "ce-gad_T1w"},
           {"OAS1_000@_MR#_", "T1", "T2", "PD"},
           {"002_S_400@_m0#_", "T1", "T2", "PD"},
           {"patient@/visit#/", "T1", "T2", "FLAIR"},
           {"case@/202#-01-0@/", "t1", "t2", "seg"}}) {
    CAPTURE(start);
    const ScanFolder folder;
    for (int scan = 0; scan < 12; ++scan) {
      std::string name = start;
      detail::replace_all(name, "@", text(scan / 2));
      detail::replace_all(name, "#", text(scan % 2));
      for (const std::string& ending : {t1, t2, other}) folder.add(text(name, ending, ".nii.gz"), phantom(1));
    }
    const test::Told told;
    const auto found = task::scanning::scans_in(folder.folder(), true);
    CHECK(told.says(other + ".nii.gz"));
    const auto subjects = subjects_by_name(found, true);
    CHECK(subjects.size() == 6);
    for (const auto& [name, pairs] : subjects) {
      REQUIRE(pairs.size() == 2);
      for (const auto& pair : pairs)
        CHECK(pair.input.string() ==
              pair.target.string().substr(0, pair.target.string().size() - t2.size() - 7) + t1 + ".nii.gz");
    }
  }
}

TEST_CASE("a run of release 1.0 keeps its split, and a list that parts visits is warned of") {
  const ScanFolder folder;
  for (int scan = 0; scan < 8; ++scan) folder.add_subject(text("BraTS-GLI-0000", scan / 2, "-00", scan % 2));
  CHECK(subjects_by_name(task::scanning::find_scans(folder.folder(), false), false).size() == 8);
  folder.write("split.csv", "BraTS-GLI-00000-000,train\nBraTS-GLI-00000-001,test\nBraTS-GLI-00001,val\n");
  folder.read();
  CHECK(folder.has_printed("the subject BraTS-GLI-00000 has visits in different splits"));
}

TEST_CASE("people's own folders, lettered visits and folders of splits are followed") {
  const ScanFolder named;
  const ScanFolder lettered;
  const ScanFolder divided;
  for (const std::string person : {"train", "val", "test"}) {
    for (const char* visit : {"a", "b"}) {
      for (const char* contrast : {"/T1.nii", "/T2.nii"})
        named.add(text("mr", person, '/', visit, contrast), phantom(1));
      lettered.add_subject(text('P', person.size(), visit));
      divided.add_subject(text(person, '/', person, visit));
    }
  }
  for (const ScanFolder* folder : {&named, &lettered})
    CHECK(subjects_by_name(task::scanning::find_scans(folder->folder(), true), true).size() == 3);
  CHECK(subjects_of(*divided.read().test) == Names{"testa", "testb"});
}
