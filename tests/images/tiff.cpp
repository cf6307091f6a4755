// The files were written by tifffile and Pillow. The program links tools/tasks/tiff.cpp.

#include <numeric>
#include <posta/images.hpp>

#include "support/checks.hpp"
#include "support/files.hpp"
#include "support/told.hpp"

namespace {

/// 0, 1, 2 and so on, times `step`.
posta::Tensor<float> counting(const posta::Shape& shape, double step) {
  auto values = posta::Tensor<float>::empty(shape);
  std::iota(values.values().begin(), values.values().end(), 0);
  return values * step;
}

}  // namespace

TEST_CASE("a TIFF file's numbers are read however they are stored") {
  struct Stored {
    const char* name;
    posta::Index channels;
    double step;
  };
  for (const auto& [name, channels, step] : {Stored{"tiles_16", 1, 100 / 65535.0},
                                             {"planes_float", 5, 0.25},
                                             {"signed_big", 3, -1},
                                             {"half", 1, 1},
                                             {"packed_12", 1, 10 / 4095.0},
                                             {"imagej_channels", 2, 1 / 65535.0},
                                             {"ome_channels", 2, 1 / 65535.0},
                                             {"turned", 1, 1},
                                             {"overview", 1, 1}}) {
    CAPTURE(name);
    const auto path = test::image_fixture(posta::detail::text(name, ".tif"));
    const test::Told told;
    CHECK(test::gap(posta::read_image(path) / step, counting({18, 20, channels}, 1)) < 1e-6);
    CHECK(posta::image_shape(path) == posta::Shape{18, 20, channels});
    CHECK(told.all().empty());
  }
  CHECK(test::to_vector(posta::read_image(test::image_fixture("palette.tif"))) ==
        std::vector<float>{1, 0, 0, 0, 0.2F, 1});
  CHECK(test::to_vector(posta::read_image(test::image_fixture("white_is_0.tif"))) ==
        std::vector<float>{1, 0.8F, 0});
}

TEST_CASE("a TIFF file's pages are slices") {
  for (const char* name : {"imagej_stack.tif", "ome_stack.tif"}) {
    const auto path = test::image_fixture(name);
    CHECK(test::gap(posta::detail::read_stack(path), counting({3, 4, 5, 2}, 1)) == 0);
    CHECK(test::throws<posta::FileError>([&] { posta::read_image(path); }, {"a stack of 3 images"}));
  }
}

TEST_CASE("pixels that a TIFF file marks as no data are masked, in every pair") {
  const test::Scratch folder;
  const auto copy = [&](const char* from, const char* to) {
    folder.write(to, posta::detail::read_file(test::image_fixture(from)));
  };
  copy("no_data.tif", "input/a.tif");
  copy("elsewhere.tif", "target/a.tif");
  copy("elsewhere.tif", "input/b.tif");
  copy("elsewhere.tif", "target/b.tif");
  copy("elsewhere.tif", "input/stray.tif");
  const test::Told told;
  const posta::PairedImages pairs(folder.folder());
  const posta::Sample first = pairs.crop(0, {0, 0, 1, 3});
  CHECK(test::to_vector(first.input) == std::vector<double>{1, 2, 3});
  CHECK(test::to_vector(first.mask) == std::vector<double>{1, 0, 1});
  CHECK(test::to_vector(pairs.crop(1, {0, 0, 1, 3}).mask) == std::vector<double>{1, 1, 1});
  CHECK(told.says("a.tif: its origin or pixel size on the map"));
  CHECK(told.says("left out input/stray.tif"));
}

TEST_CASE(
    "a TIFF file's second channel is no opacity unless it says so, and a folder's mixed types are told") {
  CHECK(posta::detail::picture_header(test::image_fixture("imagej_channels.tif")).ends_with_band);
  const test::Scratch folder;
  for (const std::string name : {"half.tif", "tiles_16.tif"}) {
    for (const char* side : {"input/", "target/"})
      folder.write(side + name, posta::detail::read_file(test::image_fixture(name)));
  }
  const test::Told told;
  CHECK(posta::PairedImages(folder.folder()).size() == 2);
  CHECK(told.says("some are divided by 1 and some by 65535"));
}

TEST_CASE("a TIFF file that is cut short is refused") {
  const test::Scratch scratch;
  const std::string whole = posta::detail::read_file(test::image_fixture("tiles_16.tif"));
  for (const std::size_t size : {std::size_t{6}, std::size_t{100}, whole.size() - 20})
    CHECK(test::throws<posta::FileError>(
        [&] { posta::read_image(scratch.write("cut.tif", whole.substr(0, size))); }, {"cut.tif: "}));
}
