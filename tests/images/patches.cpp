// Patches, downscaling and the image metrics.
#include "posta/data/patches.hpp"
#include "posta/data/split.hpp"

#include <set>

#include "posta/imaging/downscaled_images.hpp"
#include "posta/metrics/image.hpp"
#include "posta/ops/reduce.hpp"
#include "posta/ops/resample.hpp"
#include "support/checks.hpp"

using namespace posta;
using doctest::Approx;
using test::gap;
using test::throws;

namespace {

using Image = Tensor<double>;

Image drawn(const Shape& shape, const auto& value_at) {
  auto image = Image::empty(shape);
  for (Index i = 0; i < image.size(); ++i)
    image.data()[i] = value_at(i / shape[2] / shape[1], i / shape[2] % shape[1], i % shape[2]);
  return image;
}

Image doubled(const Image& image) {
  const Image large = upsample(reshape(image, Shape{1} + image.shape()), 2);
  return reshape(large, detail::axes_of(large.shape(), 1));
}

/// Squares whose pixels all differ, with targets and masks that are the inputs doubled in size.
class Numbered : public ImageDataset {
 public:
  explicit Numbered(std::vector<Index> sides) : sides_(std::move(sides)) {}

  Index size() const override { return std::ssize(sides_); }
  std::string name(Index row) const override { return detail::text("square ", row); }
  Shape extent(Index row) const override { return {sides_[row], sides_[row]}; }
  bool is_thread_safe() const override { return true; }
  Sample crop(Index /*row*/, const Window& window) const override {
    const Image input = drawn({window.height, window.width, 1}, [&](Index y, Index x, Index) {
      return (100 * (window.top + y)) + window.left + x + 1;
    });
    return {input, doubled(input), doubled(input)};
  }

 private:
  std::vector<Index> sides_;
};

}  // namespace

TEST_CASE("patches turn input, target and mask alike, in all eight ways") {
  const Numbered images({9, 2, 6});
  const Patches patches(
      images,
      {.size = 5, .flip_horizontally = true, .flip_vertically = true, .transpose = true, .overhang = 1});
  CHECK(patches.skipped() == std::vector<std::string>{"square 1"});
  Random random;
  std::set<std::pair<double, double>> directions;
  int overhanging = 0;
  for (int draw = 0; draw < 100; ++draw) {
    const auto [input, target, mask] = patches.sample(0, random);
    CHECK(gap(target, doubled(input)) + gap(mask, target) == 0);
    directions.emplace(input(2, 3, 0) - input(2, 2, 0), input(3, 2, 0) - input(2, 2, 0));
    overhanging += input(0, 0, 0) == 0 ? 1 : 0;
  }
  CHECK(directions.size() == 8);
  CHECK((overhanging > 10 && overhanging < 70));

  const std::vector<Index> rows{4, 1, 7, 2};
  const Batch serial = patches.batch(rows, random);
  const test::Threads threads(3);
  CHECK(gap(patches.batch(rows, random).targets, serial.targets) == 0);
  CHECK(throws<DataError>([&] { Patches(images, {.size = 10}); }, {"none of the 3 images"}));
}

TEST_CASE("images are split before patches are cut, never after") {
  const Numbered images({4, 5, 6, 7});
  const auto [train, validation, unused] = split(images, {.validation = 0.25, .test = 0, .shuffle = false});
  CHECK(validation.name(0) == "square 3");
  CHECK(Patches(train, {.size = 6}).skipped().size() == 2);
  struct InPairs : Numbered {
    using Numbered::Numbered;
    Index group(Index row) const override { return row % 2; }
  };
  const InPairs pairs({4, 5, 6, 7});
  CHECK(split(pairs, {.validation = 0.5, .test = 0, .shuffle = false}).train.name(1) == "square 2");
  const Patches patches(images, {.size = 4});
  CHECK(throws<DataError>([&] { split(patches); }, {"split the images"}));
}

TEST_CASE("downscaling by 4 weighs 16 pixels by the widened cubic, mirrored at the border") {
  // The cubic with a = -0.5 at 1/8, 3/8 and so on, in 1024ths; a quarter of each is a weight.
  const std::array weights{987, 745, 399, 93, -49, -75, -45, -7};
  const auto level = [](Index x) { return (x * x * 37) % 256; };
  const Image small = resize_bicubic(
      drawn({4, 24, 1}, [&](Index, Index x, Index) { return static_cast<double>(level(x)) / 255; }), 1, 6);
  for (Index x = 0; x < 6; ++x) {
    double sum = 0;
    for (Index i = 0; i < 8; ++i) {
      const Index left = (4 * x) + 1 - i;
      const Index right = (4 * x) + 2 + i;
      sum += static_cast<double>(
          weights[i] * (level(left < 0 ? -1 - left : left) + level(right > 23 ? 47 - right : right)));
    }
    CHECK(small(0, x, 0) * 255 == Approx(std::round(sum / 4096)));
  }
}

TEST_CASE("a crop's input is that of the whole image, and a random crop's is of its own target") {
  Random random;
  DownscaledImages images(4);
  images.add("noise", Tensor<float>::uniform({43, 50, 3}, random));
  const Sample whole = images.sample(0, random);
  CHECK(whole.target.shape() == Shape{40, 48, 3});
  CHECK(gap(whole.input, resize_bicubic(whole.target, 10, 12)) == 0);
  for (const Window& window : {Window{0, 0, 3, 4}, Window{3, 1, 4, 5}, Window{5, 6, 5, 6}}) {
    CHECK(gap(images.crop(0, window).input, detail::crop(whole.input, window)) == 0);
  }
  std::set<double> corners;
  for (int draw = 0; draw < 100; ++draw) {
    const Sample patch = images.random_crop(0, {3, 6, 6, 6}, random);
    CHECK(gap(detail::crop(patch.input, {2, 2, 2, 2}),
              detail::crop(resize_bicubic(patch.target, 6, 6), {2, 2, 2, 2})) == 0);
    corners.insert(patch.target(0, 0, 0));
  }
  CHECK(corners.size() == 4 * 3);  // Only two columns are spare at the right.
}

TEST_CASE("PSNR and SSIM are scikit-image's, with Wang's settings") {
  const auto pattern = [](Index y, Index x, Index c) {
    return static_cast<double>(((y * 7) + (x * x) + (c * 3)) % 16);
  };
  const Image a = drawn({14, 17, 2}, pattern) / 15;
  const Image b =
      drawn({14, 17, 2},
            [&](Index y, Index x, Index c) { return pattern(y, x, c) + static_cast<double>(x * y % 3); }) /
      17;
  CHECK(psnr(a, b, 1) == Approx(24.027498049013275).epsilon(1e-12));
  CHECK(ssim(a, b, 1) == Approx(0.9781684813361082).epsilon(1e-12));
  CHECK(ssim(a * 255, b * 255, 255) == Approx(ssim(a, b, 1)));

  const Image mask = drawn({14, 17, 1}, [](Index y, Index x, Index) { return y == 6 && x == 9 ? 1 : 0; });
  const Window around{1, 4, 11, 11};
  CHECK(ssim(a, b, 1, mask) == Approx(ssim(detail::crop(a, around), detail::crop(b, around), 1)));
  CHECK(psnr(a, b, 1, mask) == Approx(psnr(detail::crop(a, {6, 9, 1, 1}), detail::crop(b, {6, 9, 1, 1}), 1)));
  CHECK(throws<ShapeError>([&] { psnr(a, mask, 1); }, {"[14, 17, 2]", "[14, 17, 1]"}));
  CHECK(throws<ShapeError>([&] { ssim(slice(a, 0, 0, 10), slice(b, 0, 0, 10), 1); }, {"smaller"}));
}

template <class Picture>
constexpr bool guesses_the_range = requires(Picture a) { psnr(a, a); } || requires(Picture a) { ssim(a, a); };
static_assert(!guesses_the_range<Image>);
