#pragma once

#include <string>
#include <vector>

#include "posta/core/settings.hpp"
#include "posta/nn/conv2d.hpp"
#include "posta/nn/dropout.hpp"
#include "posta/nn/network.hpp"
#include "posta/nn/norm.hpp"
#include "posta/nn/sequential.hpp"
#include "posta/nn/volume.hpp"
#include "posta/ops/indexing.hpp"
#include "posta/ops/resample.hpp"

namespace posta {
namespace detail {
template <class T>
class UNetwork;
}  // namespace detail

/// A U-Net, from images [height, width, in] of any size to images [height, width, out], or likewise for
/// volumes [depth, height, width, in].
struct UNet {
  enum class Mirror : std::uint8_t { none, vertical, horizontal };

  /// The channels at each level, from the finest. A level is twice a convolution of side 3, batch norm and
  /// ReLU.
  std::vector<Index> channels{16, 32, 64, 128};
  /// Drops whole channels, after each level but the finest.
  double dropout = 0;
  /// For images that look as plausible mirrored, such as heads: a prediction is then the average of the
  /// image's and its mirror image's. Training is unchanged, and should flip its patches the same way.
  Mirror mirror = Mirror::none;

  template <class T = float>
  [[gnu::noinline]] detail::UNetwork<T> build(NetworkSpec spec) const {
    const Shape& input = spec.input_shape;
    const Shape& target = spec.target_shape;
    if (input.rank() < 3 || input.rank() > 4 || detail::with_extent(input, -1, target[-1]) != target) {
      detail::fail<ShapeError>(
          "UNet: a sample's input ", input, " and target ", target,
          " must be [height, width, channels] or [depth, height, width, channels], of one size");
    }
    detail::require_within("UNet", "the number of levels", static_cast<double>(channels.size()), 1, 11);
    return {*this, input.rank() == 4, input[-1], target[-1], spec.random};
  }
};

namespace detail {

template <class T>
class UNetwork : public Network<T> {
 public:
  UNetwork(const UNet& options, bool is_for_volumes, Index in, Index out, Random& random)
      : is_for_volumes_(is_for_volumes),
        mirror_(options.mirror),
        head_(this->add_module("head", GaussianHead<T>(options.channels.front(), out, random))) {
    const std::vector<Index>& channels = options.channels;
    for (std::size_t level = 0; level < channels.size(); ++level) {
      const Index width = channels[level];
      const auto add_level = [&](const char* name, Index level_in) {
        Sequential<T> layers = double_conv(level_in, width, random);
        if (level > 0) layers.append(ChannelDropout<T>(options.dropout));
        return &this->add_module(text(name, level), std::move(layers));
      };
      down_.push_back(add_level("down.", level == 0 ? in : channels[level - 1]));
      if (level + 1 == channels.size()) break;
      const auto add_enlarging = [&](auto layer) {
        enlarge_.push_back(&this->add_module(text("enlarge.", level), std::move(layer)));
      };
      if (is_for_volumes) {
        add_enlarging(ConvTranspose3d<T>(channels[level + 1], width, 2, random, {.stride = 2}));
      } else {
        add_enlarging(ConvTranspose2d<T>(channels[level + 1], width, 2, random, {.stride = 2}));
      }
      up_.push_back(add_level("up.", 2 * width));
    }
  }

  Gaussian<T> forward(const Tensor<T>& x, const Context& context) const override {
    if (is_for_volumes_) {
      require_volumes("UNet", x.shape());
    } else {
      require_images("UNet", x.shape());
    }
    // The last row and column are repeated until every level halves evenly, and cropped again.
    Tensor<T> features = x;
    for (int axis = 1; axis < x.rank() - 1; ++axis) features = repeat_edge(features, axis, stride());
    if (mirror_ != UNet::Mirror::none && context.mode() == Mode::predict) {
      // The head is linear, so averaging its features averages the means and raw scales.
      features = mirror_averaged(features, mirror_ == UNet::Mirror::vertical ? -3 : -2,
                                 [&](const Tensor<T>& images) { return descend(images, 0, context); });
    } else {
      features = descend(features, 0, context);
    }
    for (int axis = 1; axis < x.rank() - 1; ++axis) {
      if (features.shape(axis) != x.shape(axis) || is_tracing())
        features = slice(features, axis, 0, x.shape(axis));
    }
    return head_(features, context);
  }

  // Each level's pixel is twice the last one's. A level's convolutions reach 4 of its pixels and its pooling
  // 1; the coarsest level's convolutions reach 2.
  std::optional<Locality> locality() const override {
    if (is_for_volumes_) return std::nullopt;
    return Locality{.reach = (5 * (stride() - 1)) + (2 * stride()), .stride = stride()};
  }

  bool is_replayable() const override { return true; }
  bool is_thread_safe() const override { return true; }

 private:
  Index stride() const { return Index{1} << up_.size(); }

  Tensor<T> descend(const Tensor<T>& x, std::size_t level, const Context& context) const {
    Tensor<T> fine = (*down_[level])(x, context);
    if (level == up_.size()) return fine;
    const Tensor<T> coarse = (*enlarge_[level])(
        descend(is_for_volumes_ ? max_pool3d(fine, 2) : max_pool2d(fine, 2), level + 1, context));
    return (*up_[level])(concat({fine, coarse}, -1), context);
  }

  Sequential<T> double_conv(Index in, Index out, Random& random) const {
    Sequential<T> level;
    for (const Index channels : {in, out}) {
      if (is_for_volumes_) {
        level.append(Conv3d<T>(channels, out, 3, random, {.padding = 1, .bias = false}));
      } else {
        level.append(Conv2d<T>(channels, out, 3, random, {.padding = 1, .bias = false}));
      }
      level.append(BatchNorm<T>(out));
      level.append(Activation::relu);
    }
    return level;
  }

  bool is_for_volumes_;
  UNet::Mirror mirror_;
  const GaussianHead<T>& head_;
  std::vector<const Sequential<T>*> down_;
  std::vector<const AffineLayer<T>*> enlarge_;
  std::vector<const Sequential<T>*> up_;
};

template <>
inline constexpr std::array enum_names<UNet::Mirror>{"none", "vertical", "horizontal"};

template <>
struct Fields<UNet> {
  static constexpr const char* name = "unet";
  static void each(auto& self, const auto& visit) {
    visit("channels", self.channels);
    visit("dropout", self.dropout);
    visit("mirror", self.mirror);
  }
};

}  // namespace detail
}  // namespace posta
