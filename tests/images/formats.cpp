#include <numeric>
#include <posta/imaging/image.hpp>
#include <posta/io/folder.hpp>
#include <posta/io/npy.hpp>
#include <posta/ops/arithmetic.hpp>

#include "support/checks.hpp"
#include "support/files.hpp"
#include "support/told.hpp"

using namespace posta;
using detail::read_file;
using detail::text;

TEST_CASE("a PNG keeps its channels") {
  for (Index channels = 1; channels <= 4; ++channels) {
    const auto path = test::image_fixture(text("channels", channels, ".png"));
    auto expected = Tensor<float>::empty({2, 3, channels});
    for (Index i = 0; i < expected.size(); ++i) expected.data()[i] = static_cast<float>(10 * i) / 255;
    CHECK(test::gap(read_image(path), expected) == 0);
    CHECK(image_shape(path) == expected.shape());
  }
  CHECK(test::gap(read_image(test::image_fixture("palette.png")),
                  Tensor<float>({1, 2, 4}, {1, 0, 0, 0, 0, 0.2F, 1, 1})) == 0);
}

TEST_CASE("16 bits survive a read and a write") {
  const Tensor<float> levels({1, 5, 1}, {0, 1 / 65535.0F, 255 / 65535.0F, 256 / 65535.0F, 1});
  CHECK(test::gap(read_image(test::image_fixture("deep.png")), levels) == 0);
  const test::Scratch scratch;
  write_png(scratch / "deep.png", levels, 16);
  CHECK(test::gap(read_image(scratch / "deep.png"), levels) == 0);
}

TEST_CASE("write_png rounds to the nearest level and clamps") {
  const test::Scratch scratch;
  const auto path = scratch / "image.png";
  Random random;
  for (const int bits : {8, 16}) {
    for (Index channels = 1; channels <= 4; ++channels) {
      const auto image = Tensor<float>::uniform({150, 131, channels}, random);
      write_png(path, image, bits);
      CHECK(test::gap(read_image(path), image) < 0.51 / ((1 << bits) - 1));
    }
  }
  write_png(path, Tensor<float>({1, 3}, {-1, 2, static_cast<float>(test::nan)}));
  CHECK(test::to_vector(read_image(path)) == std::vector<float>{0, 1, 0});
  CHECK(test::throws<ShapeError>([&] { write_png(path, Tensor<float>::zeros({2, 2, 5})); }, {"[2, 2, 5]"}));
  CHECK(test::throws([&] { write_png(path, Tensor<float>::zeros({2, 2}), 12); }, {"8 or 16"}));
}

TEST_CASE("a JPEG is turned upright as Pillow turns it") {
  const Tensor<double> upright = read_npy(test::image_fixture("upright.npy"));
  for (Index orientation = 1; orientation <= 8; ++orientation) {
    const auto path = test::image_fixture(text("turned", orientation, ".jpg"));
    const Shape shape = orientation > 4 ? Shape{3, 2, 1} : Shape{2, 3, 1};
    CHECK(image_shape(path) == shape);
    CHECK(test::gap(read_image(path), detail::view(upright, shape, 6 * (orientation - 1))) < 0.01);
  }
}

TEST_CASE("a damaged picture is named with the cause") {
  const test::Scratch scratch;
  const auto refused = [&](const std::string& bytes, const std::string& cause) {
    return test::throws<FileError>([&] { read_image(scratch.write("bad.png", bytes)); }, {"bad.png", cause});
  };
  CHECK(refused("", "empty"));
  CHECK(refused("<html></html>", "not a PNG or JPEG"));
  CHECK(test::throws<FileError>([&] { read_image(scratch / "none.png"); }, {"none.png", "cannot open"}));
  for (const char* name : {"palette.png", "turned1.jpg", "turned6.jpg"}) {
    const std::string whole = read_file(test::image_fixture(name));
    for (std::size_t size = 8; size < whole.size(); size += 7)
      CHECK(refused(whole.substr(0, size), "truncated"));
  }

  std::string png = read_file(test::image_fixture("channels3.png"));
  ++png[png.find("IDAT") + 8];
  CHECK(refused(png, "corrupt"));

  png = read_file(test::image_fixture("channels3.png"));
  for (const std::uint32_t side : {10'000U, 4'000'000'000U}) {
    for (const int at : {16, 20}) detail::store_number(&png[at], side, true);
    detail::store_number(&png[29], detail::png_checksum(png.substr(12, 17)), true);
    CHECK(refused(png, "absurd size"));
  }
  std::string jpeg = read_file(test::image_fixture("turned1.jpg"));
  CHECK(refused(jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "pppp"), "absurd size"));
  for (const char* name : {"turned1.jpg", "turned6.jpg"}) {
    jpeg = read_file(test::image_fixture(name));
    CHECK(refused(jpeg.replace(jpeg.rfind("\xff\xc4") + 18, 3, "ppp"), "Huffman"));
  }
}

TEST_CASE("read_npy reads NumPy's types, orders and versions") {
  auto expected = Tensor<double>::empty({2, 3, 4});
  std::iota(expected.values().begin(), expected.values().end(), -4);
  for (const std::string name : {"double", "half", "fortran", "version2", "version3"}) {
    CAPTURE(name);
    CHECK(test::gap(read_npy(test::image_fixture(name + ".npy")), expected) == 0);
  }
  CHECK(test::to_vector(read_npy<Index>(test::image_fixture("bool.npy"))) == std::vector<Index>{1, 0});
}

TEST_CASE("write_npy writes what NumPy does") {
  const test::Scratch scratch;
  const auto path = scratch / "array.npy";
  write_npy(path, read_npy(test::image_fixture("double.npy")));
  CHECK(read_file(path) == read_file(test::image_fixture("double.npy")));
  for (const Shape& shape : {Shape{}, Shape{3}, Shape{0, 2}}) {
    write_npy(path, Tensor<float>::full(shape, 0.1F));
    CHECK(test::gap(read_npy<float>(path), Tensor<float>::full(shape, 0.1F)) == 0);
  }
  const Index beyond_doubles = (Index{1} << 60) + 1;
  write_npy(path, Tensor<Index>({}, {beyond_doubles}));
  CHECK(read_npy<Index>(path).item() == beyond_doubles);
}

TEST_CASE("a damaged .npy file is named with the cause") {
  const test::Scratch scratch;
  const auto refused = [&](const std::string& bytes, const std::string& cause) {
    return test::throws<FileError>([&] { read_npy(scratch.write("bad.npy", bytes)); }, {"bad.npy", cause});
  };
  std::string whole = read_file(test::image_fixture("double.npy"));
  CHECK(refused(whole.substr(0, 40), "truncated"));
  CHECK(refused(whole.substr(0, whole.size() - 1), "truncated"));
  CHECK(refused("1,2,3\n", "not a .npy"));
  CHECK(refused(read_file(test::image_fixture("complex.npy")), "<c16"));
  CHECK(refused(whole.replace(whole.find('('), 24, "(9999999999, 9999999999)"), "absurd size"));
  CHECK(test::throws<FileError>([] { read_npy<Index>(test::image_fixture("double.npy")); }, {"floats"}));
}

TEST_CASE("files that are left out are named, but not clutter") {
  const test::Scratch scratch;
  for (const char* name : {"a.png", "b.bmp", "._a.png", ".DS_Store", "README.png", "Thumbs.db", "a.json",
                           "more/c.png", "more/d.gif", "small/e.png", "small/f.png"})
    scratch.write(name, "");
  const test::Told told;
  detail::tell_unused(scratch / "", {scratch / "a.png", scratch / "more/c.png"});
  CHECK(told.says(": left out b.bmp, more/d.gif and small/\n"));
  CHECK(test::throws<FileError>([&] { detail::entries_of(scratch / "none"); }, {"none", "cannot read"}));
}

TEST_CASE("a PNG is turned upright by its EXIF orientation") {
  CHECK(test::gap(read_image(test::image_fixture("turned.png")) * 255,
                  Tensor<float>({3, 2, 1}, {40, 0, 120, 80, 200, 160})) < 1e-6);
}

TEST_CASE("a result gets its source's colour profile, if that is for its colours") {
  const test::Scratch scratch;
  const std::string profile = read_file(test::image_fixture("profile.icc"));
  for (const char* name : {"profile.png", "profile.jpg", "profile.tif"}) {
    CAPTURE(name);
    write_png(scratch / "colour.png", Tensor<float>::zeros({2, 2, 3}), 8, test::image_fixture(name));
    const auto chunks = detail::picture_header(scratch / "colour.png").colour_chunks;
    REQUIRE(chunks.size() == 1);
    const std::string packed = chunks[0].content.substr(chunks[0].content.find('\0') + 2);
    std::string found(profile.size(), '\0');
    uLongf size = found.size();
    uncompress(reinterpret_cast<Bytef*>(found.data()), &size, reinterpret_cast<const Bytef*>(packed.data()),
               packed.size());
    CHECK(found == profile);

    const test::Told told;
    write_png(scratch / "grey.png", Tensor<float>::zeros({2, 2}), 8, test::image_fixture(name));
    CHECK(detail::picture_header(scratch / "grey.png").colour_chunks.empty());
    CHECK(told.says("profile is not for grey"));
  }
}
