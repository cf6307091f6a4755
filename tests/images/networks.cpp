// The image networks, in tiles and in files.
#include <posta/images.hpp>

#include "support/checks.hpp"
#include "support/files.hpp"
#include "support/told.hpp"

using namespace posta;
using test::gap;
using test::throws;

namespace {

using Image = Tensor<double>;

/// Briefly trained, so that batch norm has statistics and the scalers are not the identity.
template <class Source>
Model<float> trained(Source network, Index scale) {
  Random random(1);
  const auto inputs = Image::normal({6, 16, 16, 2}, random, 3, 2);
  const TensorDataset data(inputs, upsample(inputs * 5, scale));
  return fit(std::move(network), data, data, {.epochs = 4, .batch_size = 3, .lr = 0.02});
}

Image random_image(Index height, Index width) {
  Random random(2);
  return Image::normal({height, width, 2}, random, 3, 2);
}

double tiling_gap(const Model<float>& model, const Image& image, const TileOptions& options) {
  const auto whole = model.predict(reshape(image, Shape{1} + image.shape()));
  const auto tiled = predict_tiled(model, image, options);
  return std::max(gap(tiled.mean, reshape(whole.mean, tiled.mean.shape())),
                  gap(tiled.sigma, reshape(whole.sigma, tiled.sigma.shape())));
}

template <class Architecture>
void check_file(const Model<float>& model) {
  const test::Scratch scratch;
  model.save(scratch / "model");
  const auto image = random_image(9, 13);
  CHECK(gap(predict_tiled(load<float, Architecture>(scratch / "model"), image).sigma,
            predict_tiled(model, image).sigma) == 0);
  CHECK(throws<FileError>([&] { load<float, Mlp>(scratch / "model"); },
                          {detail::Fields<Architecture>::name, "reads mlp"}));
}

}  // namespace

TEST_CASE("a U-Net takes odd sizes, forward and backward") {
  const auto network =
      UNet{.channels = {4, 8, 8}}.build({.input_shape = {8, 8, 2}, .target_shape = {8, 8, 3}});
  const auto x = reshape(random_image(37, 53).to<float>(), {1, 37, 53, 2}).set_requires_grad();
  const auto [mean, sigma] = network(x, Context(Mode::train));
  CHECK(sigma.shape() == Shape{1, 37, 53, 3});
  sum(square(mean) + sigma).backward();
  CHECK(x.grad()(0, 36, 52, 1) != 0);
  for (const auto& parameter : network.parameters()) CHECK(amax(abs(parameter.tensor.grad())).item() > 0);
}

TEST_CASE("a U-Net predicts the same in tiles, and from its file") {
  const auto model =
      trained(UNet{.channels = {16, 16, 8}, .dropout = 0.1, .mirror = UNet::Mirror::horizontal}, 1);
  const auto image = random_image(101, 77);
  CHECK(tiling_gap(model, image, {.size = 18}) < 1e-5);
  CHECK(tiling_gap(model, image, {.size = 18, .locality = Locality{.reach = 4, .stride = 4}}) > 1e-4);
  const Tensor<Index> backwards({4}, {3, 2, 1, 0});
  const auto narrow = random_image(9, 4);
  CHECK(gap(predict_tiled(model, index_select(narrow, 1, backwards)).mean,
            index_select(predict_tiled(model, narrow).mean, 1, backwards)) < 1e-6);
  const auto flat = [&](Index side) { return predict_tiled(model, Image::zeros({side, side, 2})).mean; };
  CHECK(gap(flat(13), detail::crop(flat(16), {0, 0, 13, 13})) < 1e-6);
  check_file<UNet>(model);
}

TEST_CASE("an upscaler predicts the same in tiles, and from its file") {
  const auto model = trained(Upscaler{.channels = 16, .blocks = 2}, 3);
  const auto image = random_image(41, 30);
  CHECK(predict_tiled(model, image).mean.shape() == Shape{123, 90, 2});
  CHECK(tiling_gap(model, image, {.size = 13}) < 1e-5);
  check_file<Upscaler>(model);
}

TEST_CASE("a self-ensemble is the mean over the four flips, also in tiles and from its file") {
  const auto single = trained(Upscaler{.channels = 4, .blocks = 1}, 2);
  const auto model = trained(Upscaler{.channels = 4, .blocks = 1, .self_ensemble = true}, 2);
  const auto weights = single.network().parameters();
  for (std::size_t i = 0; const auto& own : model.network().parameters())
    own.tensor.copy_from(weights[i++].tensor.detach());
  const auto image = random_image(11, 8);
  auto expected = Image::zeros({22, 16, 2});
  for (const int flips : {0, 1, 2, 3}) {
    const auto flipped = [&](Image x) {
      if (flips % 2 == 1) x = detail::reversed(x, 0);
      return flips < 2 ? x : detail::reversed(x, 1);
    };
    expected = expected + (flipped(predict_tiled(single, flipped(image)).mean) / 4);
  }
  CHECK(gap(predict_tiled(model, image).mean, expected) < 1e-5);
  CHECK(gap(predict_tiled(single, image).mean, expected) > 1e-3);
  CHECK(tiling_gap(model, image, {.size = 5}) < 1e-5);
  check_file<Upscaler>(model);
}

TEST_CASE("an upscaler without weights is bicubic interpolation in the data's units") {
  const auto model = trained(Upscaler{.channels = 4, .blocks = 1, .attention = true}, 2);
  for (const auto& parameter : model.network().parameters()) parameter.tensor.fill(0);
  const auto x = reshape(random_image(5, 7), {1, 5, 7, 2});
  CHECK(gap(model.predict(x).mean, upsample(x, 2, Interpolation::bicubic)) < 1e-5);
}

TEST_CASE("tiles are refused where they would leave seams") {
  Random random;
  const auto network = [&](auto norm) {
    return TrunkAndHead(Sequential(Conv2d(2, 4, 3, random, {.padding = 1}), std::move(norm)),
                        GaussianHead(4, 2, random));
  };
  const auto image = random_image(20, 20);
  const TileOptions stated{.size = 7, .locality = Locality{.reach = 1}};
  CHECK(throws([&] { predict_tiled(trained(network(GroupNorm(2, 4)), 1), image, stated); }, {"GroupNorm"}));
  const auto local = trained(network(BatchNorm(4)), 1);
  CHECK(throws([&] { predict_tiled(local, image); }, {"locality"}));
  CHECK(tiling_gap(local, image, stated) < 1e-5);
}

TEST_CASE("in tiles, the network never sees more than a tile and its halo") {
  struct Measuring : TrunkAndHead<float> {
    Measuring(Random random, Index& largest)
        : TrunkAndHead(Sequential<float>(), GaussianHead<float>(2, 2, random)), most_values(&largest) {}
    Gaussian<float> forward(const Tensor<float>& x, const Context& context) const override {
      *most_values = std::max(*most_values, x.size());
      return TrunkAndHead::forward(x, context);
    }
    Index* most_values;
  };
  Index largest = 0;
  const auto model = trained(Measuring(Random(), largest), 1);
  largest = 0;
  Index pixels = 0;
  for_each_tile(model, random_image(300, 200), {.size = 32, .locality = Locality{.reach = 12}},
                [&](const Tile& tile) { pixels += tile.prediction.mean.size() / 2; });
  CHECK(pixels == 300 * 200);
  CHECK(largest == 56 * 56 * 2);
}

TEST_CASE("an image on another scale gets a wider sigma, and a warning that says why") {
  posta::Random random;
  const auto images = posta::Tensor<double>::uniform({8, 12, 12, 1}, random, 0, 1);
  const posta::TensorDataset data(images, images);
  const auto model = posta::fit(posta::UNet{.channels = {4}}, data, data, {.epochs = 2});
  const auto image = posta::Tensor<double>::uniform({12, 12, 1}, random, 0, 1);
  const test::Told told;
  const double usual = mean(posta::predict_tiled(model, image).sigma).item();
  CHECK(told.all().empty());
  CHECK(mean(posta::predict_tiled(model, 255 * image).sigma).item() > 10 * usual);
  CHECK(told.says("far outside the training data's range"));
}
