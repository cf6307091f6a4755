#include <future>
#include <posta/imaging/paired_images.hpp>

#include "support/checks.hpp"
#include "support/files.hpp"

using namespace posta;
using detail::ImageStore;

namespace {

/// Whole numbers below `levels`, over `divisor`.
Tensor<float> random_levels(const Shape& shape, Index levels, float divisor) {
  Random random(levels);
  auto image = Tensor<float>::empty(shape);
  for (float& value : image.values()) value = static_cast<float>(random.index(levels)) / divisor;
  return image;
}

Tensor<float> part_of(const Tensor<float>& image, const Window& window) {
  auto part = Tensor<float>::empty({window.height, window.width, image.shape(2)});
  for (Index y = 0; y < window.height; ++y)
    std::copy_n(&image(window.top + y, window.left, 0), window.width * image.shape(2), &part(y, 0, 0));
  return part;
}

struct PairFolder : test::Scratch {
  /// Returns the image.
  Tensor<float> add(const std::string& name, const Shape& shape) const {
    const auto path = write(name, "");
    const bool is_array = name.ends_with(".npy");
    Tensor<float> image = random_levels(shape, 256, is_array ? -0.3F : 255);
    if (is_array) {
      write_npy(path, image);
    } else {
      write_png(path, image);
    }
    return image;
  }

  bool is_refused(std::initializer_list<std::string> words) const {
    return test::throws<FileError>([&] { return PairedImages(folder()); }, words);
  }
};

}  // namespace

TEST_CASE("a store loses nothing, in the fewest bytes, in memory or in its file") {
  const Window window{.top = 3, .left = 2, .height = 11, .width = 7};
  const auto bytes_a_value = [&](Index levels, float divisor) {
    const Tensor<float> image = random_levels({20, 10, 3}, levels, divisor);
    ImageStore store(image.size() * 4);
    CHECK(store.shape(store.add(image)) == image.shape());
    const Index used = 4 - (store.room() / image.size());
    for (int copies = 0; copies < 5; ++copies) store.add(image);
    for (Index id = 0; id < store.size(); ++id)
      CHECK(test::gap(store.crop(id, window), part_of(image, window)) == 0);
    CHECK(store.room() == 0);
    return used;
  };
  CHECK(bytes_a_value(256, 255) == 1);
  CHECK(bytes_a_value(256, 1) == 1);
  CHECK(bytes_a_value(65536, 65535) == 2);
  CHECK(bytes_a_value(4096, 1) == 2);
  CHECK(bytes_a_value(1000, -7) == 4);

  ImageStore store;
  const Index id = store.add(Tensor<float>({1, 2, 1}, {1, static_cast<float>(test::nan)}));
  CHECK(std::isnan(store.crop(id, {0, 1, 1, 1}).item()));
  CHECK(test::throws<ShapeError>([&] { store.crop(id, {0, 1, 1, 2}); }, {"does not lie within"}));
  CHECK(test::throws<ShapeError>([&] { store.shape(1); }, {"no image 1"}));
}

TEST_CASE("threads share a store") {
  ImageStore store(5000);
  const auto worst_gap = [&](Index levels) {
    const Tensor<float> image = random_levels({16, 16, 1}, levels, 255);
    double worst = 0;
    for (int i = 0; i < 100; ++i)
      worst = std::max(worst, test::gap(store.crop(store.add(image), {0, 0, 16, 16}), image));
    return worst;
  };
  std::vector<std::future<double>> gaps;
  for (const Index levels : {50, 100, 200, 400})
    gaps.push_back(std::async(std::launch::async, worst_gap, levels));
  for (auto& gap : gaps) CHECK(gap.get() == 0);
}

TEST_CASE("PairedImages matches names across formats, sizes and scales") {
  const PairFolder folder;
  folder.add("input/a.png", {4, 4, 3});
  folder.add("target/a.png", {8, 8, 1});
  folder.add("mask/a.npy", {8, 8});
  const auto input = folder.add("input/b.PNG", {5, 7, 3});
  const auto target = folder.add("target/b.npy", {10, 14, 1});
  const auto red = Tensor<float>::zeros({10, 14, 3});
  red(2, 5, 0) = 1;
  write_png(folder / "mask/b.png", red);
  folder.write("input/README.md", "");
  folder.write("target/._a.png", "");

  const PairedImages pairs(folder.folder());
  REQUIRE(pairs.size() == 2);
  CHECK(pairs.name(1) == "b");
  CHECK(pairs.extent(0) == Shape{4, 4});
  const Sample sample = pairs.crop(1, {1, 2, 3, 4});
  CHECK(test::gap(sample.input, part_of(input, {1, 2, 3, 4})) == 0);
  CHECK(test::gap(sample.target, part_of(target, {2, 4, 6, 8})) == 0);
  const auto mask = Tensor<float>::zeros({6, 8, 1});
  mask(0, 1, 0) = 1;
  CHECK(test::gap(sample.mask, mask) == 0);
  CHECK(test::throws<ShapeError>([&] { pairs.name(2); }, {"no row 2"}));
}

TEST_CASE("PairedImages gives a row for each axial slice of a volume") {
  const PairFolder folder;
  folder.write("input/head.nii", detail::read_file(test::fixture("images/big_endian.nii")));
  folder.write("target/head.nii.gz", detail::read_file(test::fixture("images/sagittal.nii.gz")));
  const PairedImages pairs(folder.folder());
  REQUIRE(pairs.size() == 5);
  CHECK(pairs.name(4) == "head:4");
  Random random;
  const Sample sample = pairs.sample(4, random);
  CHECK(sample.input(0, 0, 0) == 59);
  CHECK(test::gap(sample.target, sample.input) == 0);
  CHECK_FALSE(sample.mask.defined());
}

TEST_CASE("PairedImages reads pixels once, when they are first used") {
  const PairFolder folder;
  const auto input = folder.add("input/a.png", {9, 9, 1});
  const std::string whole = detail::read_file(folder / "input/a.png");
  folder.write("target/a.png", whole.substr(0, 50));
  const PairedImages pairs(folder.folder());
  CHECK(test::throws<FileError>([&] { pairs.crop(0, {0, 0, 9, 9}); }, {"target/a.png", "truncated"}));
  folder.write("target/a.png", whole);
  pairs.crop(0, {0, 0, 1, 1});
  std::filesystem::remove_all(folder / "target");
  CHECK(test::gap(pairs.crop(0, {0, 0, 9, 9}).target, input) == 0);
}

TEST_CASE("PairedImages names what does not match") {
  const PairFolder folder;
  CHECK(folder.is_refused({"no folder input/"}));
  folder.add("input/a.png", {4, 4, 1});
  folder.add("target/b.png", {4, 4, 1});
  CHECK(folder.is_refused({"input/a.png", "no file in"}));
  folder.add("target/a.png", {4, 4, 1});
  CHECK(folder.is_refused({"target/b.png", "no file in"}));
  folder.add("input/b.png", {4, 2, 1});
  CHECK(folder.is_refused({"target/b.png", "[4, 4]", "[4, 2]"}));
  folder.add("input/b.png", {2, 2, 1});
  CHECK(folder.is_refused({"target/b.png", "multiple", "target/a.png"}));
  folder.add("input/b.png", {4, 4, 3});
  CHECK(folder.is_refused({"input/b.png", "channels is 3", "input/a.png"}));
  folder.add("input/b.png", {4, 4, 1});
  folder.add("mask/a.png", {4, 4, 1});
  CHECK(folder.is_refused({"input/b.png", "mask"}));
  folder.add("mask/b.png", {4, 3, 1});
  CHECK(folder.is_refused({"mask/b.png", "target's shape"}));
  folder.add("input/a.npy", {4, 4});
  CHECK(folder.is_refused({"a.png", "same name", "a.npy"}));
}
