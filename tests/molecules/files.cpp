#include "support/files.hpp"

#include "../../tools/tasks/molecules/files.hpp"
#include "support/checks.hpp"

namespace {

using namespace posta;
using Sizes = std::array<std::size_t, 3>;
using MoleculeSplits = Splits<std::vector<Molecule>>;

/// Molecules named gdb_`first` and on.
std::string records(int first, int count = 1) {
  std::string all;
  for (int id = first; id < first + count; ++id) all += detail::text("1\ngdb ", id, "\nH 0 0 0\n");
  return all;
}

std::string ids(const std::vector<Molecule>& molecules) {
  std::vector<std::string> numbers;
  numbers.reserve(molecules.size());
  for (const Molecule& molecule : molecules) numbers.push_back(molecule.name.substr(4));
  return detail::join(numbers, " ");
}

std::string ids(const MoleculeSplits& splits) {
  return ids(splits.train) + " | " + ids(splits.validation) + " | " + ids(splits.test);
}

Sizes sizes(const MoleculeSplits& splits) {
  return {splits.train.size(), splits.validation.size(), splits.test.size()};
}

MoleculeSplits splits_of(const std::filesystem::path& data, const std::filesystem::path& test = {}) {
  return task::read_molecule_splits(data, test, 0);
}

}  // namespace

TEST_CASE("a folder's molecules are read in order, once, and its other files are passed over") {
  const test::Scratch data;
  data.write("b.extxyz", records(2));
  data.write("a.XYZ", records(1));
  data.write("more.xyz/c.xyz", records(3));
  std::filesystem::create_directory_symlink(data.folder(), data / "more.xyz/loop");
  for (const char* name : {"README", ".DS_Store", "._a.xyz", "__MACOSX/a.xyz", ".cache/a.xyz"})
    data.write(name, "not molecules");
  CHECK(ids(task::read_molecules(data.folder())) == "1 2 3");
  CHECK(ids(task::read_molecules(data / "b.extxyz")) == "2");
}

TEST_CASE("without given splits the seed divides the molecules 80/10/10") {
  const test::Scratch data;
  const auto file = data.write("train.xyz", records(1, 50));
  const MoleculeSplits splits = splits_of(file);
  CHECK(sizes(splits) == Sizes{40, 5, 5});
  std::set<std::string> names;
  for (const auto& part : {splits.train, splits.validation, splits.test}) {
    for (const Molecule& molecule : part) names.insert(molecule.name);
  }
  CHECK(names.size() == 50);
  CHECK(ids(splits_of(data.folder())) == ids(splits));
  CHECK(ids(task::read_molecule_splits(file, "", 1)) != ids(splits));
}

TEST_CASE("files named after splits are those splits, and subfolders are then ignored") {
  using Names = std::array<const char*, 3>;
  for (const Names& names : {Names{"qm9_train_0", "qm9_val", "qm9_test"},
                             Names{"Training", "myValid", "TEST"}, Names{"mytrain", "myval", "mytest"}}) {
    const test::Scratch data;
    for (int i = 0; i < 3; ++i) data.write(detail::text(names[i], ".xyz"), records(i + 1));
    data.write("original/train.xyz", "not molecules");
    data.write("ids_test.txt", "gdb_1\n");
    CHECK(ids(splits_of(data.folder())) == "1 | 2 | 3");
  }
}

TEST_CASE("subfolders named after splits are those splits") {
  const test::Scratch data;
  data.write("train/a.xyz", records(1));
  data.write("validation/a.xyz", records(2));
  data.write("test/a.xyz", records(3));
  CHECK(ids(splits_of(data.folder())) == "1 | 2 | 3");
}

TEST_CASE("valine and testosterone are not splits") {
  const test::Scratch data;
  data.write("glycine.xyz", records(1, 10));
  data.write("valine.xyz", records(11, 10));
  data.write("testosterone.xyz", records(21, 10));
  CHECK(sizes(splits_of(data.folder())) == Sizes{24, 3, 3});
}

TEST_CASE("a missing split is held out from training") {
  for (const char* name : {"train.xyz", "molecules.xyz"}) {
    const test::Scratch data;
    data.write(name, records(1, 20));
    data.write("test.xyz", records(21));
    const MoleculeSplits splits = splits_of(data.folder());
    CHECK(sizes(splits) == Sizes{18, 2, 1});
    CHECK(ids(splits.test) == "21");
  }
}

TEST_CASE("id lists under or beside the data divide it, and leave out what they do not name") {
  for (const std::string lists : {"", "splits/", "qm9/", "qm9/atom3d/splits/"}) {
    const test::Scratch root;
    root.write("qm9/all.xyz", records(1, 6));
    root.write(lists + "ids_training.txt", "gdb_2\r\ngdb_5\r\ngdb_999\r\n");
    root.write(lists + "ids_validation.txt", "gdb_6\n\n");
    root.write(lists + "ids_test.txt", "gdb_1\ngdb_4");
    CHECK(ids(splits_of(root / "qm9")) == "2 5 | 6 | 1 4");
    CHECK(ids(splits_of(root / "qm9/")) == "2 5 | 6 | 1 4");
    root.write(lists + "ids_validation.txt", "gdb_6\ngdb_4\n");
    CHECK(test::throws<FileError>([&] { splits_of(root / "qm9"); }, {"ids_validation.txt: line 2: 'gdb_4'"}));
  }
}

TEST_CASE("the QM9 download is read as it unpacks") {
  const test::Scratch data;
  for (int id = 10; id < 20; ++id)
    data.write(detail::text("dsgdb9nsd.xyz/dsgdb9nsd_0000", id, ".xyz"), records(id));
  data.write("dsC7O2H10nsd.xyz/dsC7O2H10nsd_0001.xyz", records(10));
  for (const char* name : {"validation.txt", "uncharacterized.txt", "readme.txt", "dsgdb9nsd.xyz.tar.bz2"})
    data.write(name, "not molecules");
  CHECK(sizes(splits_of(data.folder())) == Sizes{8, 1, 1});
}

TEST_CASE("test files replace the test split, and are never trained on") {
  const test::Scratch data;
  data.write("molecules.xyz", records(1, 20));
  const auto unseen = data.write("unseen.xyz", records(21, 3));
  CHECK(sizes(splits_of(data.folder(), unseen)) == Sizes{18, 2, 3});
  data.write("test.xyz", records(30));
  const MoleculeSplits splits = splits_of(data.folder(), unseen);
  CHECK(sizes(splits) == Sizes{18, 2, 3});
  CHECK(ids(splits.test) == "21 22 23");
}

TEST_CASE("data that cannot be split is refused by name") {
  const test::Scratch data;
  const auto refused = [](const std::filesystem::path& path, const std::string& cause) {
    return test::throws([&] { splits_of(path); }, {path.string(), cause});
  };
  CHECK(refused(data / "absent", "cannot open"));
  CHECK(refused(data.write("qm9.xyz.tar.bz2", "BZh"), "unpack"));
  CHECK(refused(data.folder(), "no .xyz or .extxyz files"));
  CHECK(refused(data.write("test.xyz", records(1, 4)), "at least 5 training molecules, not 4"));
  CHECK(refused(data.folder(), "no molecules are left for training"));
}

TEST_CASE("the bundled molecules have dipole moments") {
  const MoleculeDataset data(task::read_molecules(POSTA_DATA_DIR "/molecules"), "mu");
  CHECK(data.size() == 5000);
  const auto moments = data.targets().values();
  CHECK(std::accumulate(moments.begin(), moments.end(), 0.0) / 5000 == doctest::Approx(2.7).epsilon(0.02));
}

TEST_CASE("conformers, which share a name, stay in one split") {
  const test::Scratch scratch;
  const auto splits = splits_of(scratch.write("all.xyz", records(1, 30) + records(1, 30) + records(1, 30)));
  for (const auto* part : {&splits.train, &splits.validation, &splits.test}) {
    CHECK_FALSE(part->empty());
    for (const Molecule& molecule : *part)
      CHECK(std::ranges::count(*part, molecule.name, &Molecule::name) == 3);
  }
}
