#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "posta/core/warn.hpp"
#include "posta/data/image_dataset.hpp"
#include "posta/nn/norm.hpp"
#include "posta/train/model.hpp"

// Prediction on an image too large for one pass. Tiles overlap by the network's reach, so there are no seams.
namespace posta {

struct TileOptions {
  /// The side of what each tile contributes, in the input's pixels.
  Index size = 256;
  /// Needed only for a network that does not state its own.
  std::optional<Locality> locality{};
};

namespace detail {

template <class T>
Locality locality_of(const Network<T>& network, const TileOptions& options) {
  if (network.template contains<GroupNorm<T>>()) {
    fail("tiles: GroupNorm looks at the whole image, so tiles would leave seams; use predict");
  }
  const auto locality = options.locality ? options.locality : network.locality();
  if (!locality) fail("tiles: the network does not state its locality; override locality(), or pass one");
  if (options.size < 1 || locality->stride < 1 || locality->reach < 0) {
    fail("tiles: size ", options.size, " and stride ", locality->stride, " must be positive, and reach ",
         locality->reach, " not negative");
  }
  return *locality;
}

/// As when a model of values from 0 to 1 is given 0 to 255.
template <class Pixel>
void warn_of_other_scale(const Tensor<Pixel>& image, const Units& units) {
  const Index channels = image.shape(2);
  if (std::ssize(units.scale) != channels) return;
  const Tensor<Pixel> host = image.to(Device::cpu);
  const auto pixels = static_cast<double>(image.shape(0) * image.shape(1));
  for (Index channel = 0; channel < channels; ++channel) {
    const double mean = units.offset[channel];
    const double deviation = units.scale[channel];
    if (mean == 0 && deviation == 1) continue;  // It was not standardised.
    double squares = 0;
    for (Index i = channel; i < host.size(); i += channels)
      squares += std::pow((host.data()[i] - mean) / deviation, 2) / pixels;
    if (squares > 100)
      return warn("an image's values lie far outside the training data's range (mean ", mean, ", deviation ",
                  deviation, "); if it is on another scale, such as 0 to 255, rescale it");
  }
}

/// With all that a pixel has as its channels.
inline Tensor<double> as_image(const Tensor<double>& part, Index height, Index width) {
  return view(part, {height, width, part.size() / (height * width)});
}

}  // namespace detail

/// A part of the prediction for an image.
struct Tile {
  Prediction prediction;
  /// Its place in the whole, which has this shape.
  Window window;
  Shape whole;
};

/// Calls `use(tile)` for each tile of an image [height, width, channels]. Memory does not grow with the
/// image.
template <class T, class Pixel, class Use>
void for_each_tile(const Model<T>& model, const Tensor<Pixel>& image, const TileOptions& options,
                   const Use& use) {
  if (image.rank() != 3 || image.size() == 0)
    detail::fail<ShapeError>("tiles: ", image.shape(), " is not one image [height, width, channels]");
  const auto [reach, stride] = detail::locality_of(model.network(), options);
  detail::warn_of_other_scale(image, model.input_units());
  const Index size = detail::ceil_div(options.size, stride) * stride;
  const Index halo = detail::ceil_div(std::max(reach, detail::novelty_reach), stride) * stride;
  for (Index top = 0; top < image.shape(0); top += size) {
    for (Index left = 0; left < image.shape(1); left += size) {
      Window seen{.top = std::max<Index>(top - halo, 0), .left = std::max<Index>(left - halo, 0)};
      seen.height = std::min(top + size + halo, image.shape(0)) - seen.top;
      seen.width = std::min(left + size + halo, image.shape(1)) - seen.left;
      const Tensor<Pixel> tile = detail::crop(image, seen);
      const Prediction prediction = model.predict(detail::view(tile, Shape{1} + tile.shape()));
      const Tensor<double>& mean = prediction.mean;
      const Index scale = mean.rank() == 4 ? mean.shape(1) / seen.height : 0;
      if (scale < 1 || mean.shape(1) != seen.height * scale || mean.shape(2) != seen.width * scale) {
        detail::fail<ShapeError>("tiles: the output ", mean.shape(), " is not a whole multiple of the input ",
                                 tile.shape());
      }
      const Window kept{(top - seen.top) * scale, (left - seen.left) * scale,
                        std::min(size, image.shape(0) - top) * scale,
                        std::min(size, image.shape(1) - left) * scale};
      const auto core = [&](auto part) {
        const Tensor<double>& values = prediction.*part;
        const Tensor<double> cropped =
            detail::crop(detail::as_image(values, mean.shape(1), mean.shape(2)), kept);
        return detail::view(cropped, Shape{kept.height, kept.width} + detail::axes_of(values.shape(), 3));
      };
      use(Tile{.prediction = detail::map_parts(prediction, core),
               .window = {top * scale, left * scale, kept.height, kept.width},
               .whole = {image.shape(0) * scale, image.shape(1) * scale, mean.shape(3)}});
    }
  }
}

/// What `predict` gives for one image [height, width, channels], without its batch axis.
template <class T>
Prediction predict_tiled(const Model<T>& model, const Values& image, const TileOptions& options = {}) {
  Prediction whole;
  for_each_tile(model, image.tensor(), options, [&](const Tile& tile) {
    if (!whole.mean.defined())
      whole = detail::map_parts(tile.prediction, [&](auto part) {
        return Tensor<double>::empty(tile.whole + detail::element_shape(tile.prediction, part));
      });
    for (const auto part : detail::prediction_parts) {
      if (!(whole.*part).defined()) continue;
      detail::paste(detail::as_image(tile.prediction.*part, tile.window.height, tile.window.width),
                    detail::as_image(whole.*part, tile.whole[0], tile.whole[1]), tile.window);
    }
  });
  return whole;
}

}  // namespace posta
