#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "../image_task.hpp"
#include "scans.hpp"

// How the mri program cuts and varies its training patches.
namespace task {

/// `most`, or less to fit the smallest image, but not below 32 unless half of the images are.
inline posta::Index patch_size(const posta::ImageDataset& images, posta::Index most) {
  std::vector<posta::Index> sides(images.size());
  for (posta::Index row = 0; posta::Index & side : sides) side = std::ranges::min(images.extent(row++));
  std::ranges::sort(sides);
  return std::min({std::max<posta::Index>(sides.front(), 32), sides.at(sides.size() / 2), most});
}

/// Whether the heads' left and right are the images' top and bottom. Mirroring front and back instead would
/// make heads that do not exist.
inline bool lie_sideways(const posta::ImageDataset& slices) {
  double lean = 0;
  for (posta::Index row = 0; row < slices.size(); row += 1 + (slices.size() / 100)) {
    posta::Random unused;
    const posta::Tensor<double> image = slices.sample(row, unused).input;
    for (posta::Index y = 0; y < image.shape(0); ++y) {
      for (posta::Index x = 0; x < image.shape(1); ++x) {
        lean += std::pow(image(y, x, 0) - image(y, image.shape(1) - 1 - x, 0), 2) -
                std::pow(image(y, x, 0) - image(image.shape(0) - 1 - y, x, 0), 2);
      }
    }
  }
  return lean > 0;
}

/// The bicubic value between pixels, with the border repeated.
inline double value_between(const posta::Tensor<double>& image, const Eigen::Vector2d& at,
                            posta::Index channel) {
  const posta::Index side = image.shape(0);
  const posta::Index channels = image.shape(2);
  std::array<std::array<std::pair<posta::Index, double>, 4>, 2> taps;
  for (int axis = 0; axis < 2; ++axis) {
    for (auto pixel = static_cast<posta::Index>(std::floor(at[axis])) - 1; auto& tap : taps[axis]) {
      tap = {std::clamp<posta::Index>(pixel, 0, side - 1),
             posta::detail::cubic_weight(at[axis] - static_cast<double>(pixel), -0.75)};
      ++pixel;
    }
  }
  const double* values = image.data() + channel;
  double sum = 0;
  for (const auto& [y, down] : taps[0]) {
    for (const auto& [x, across] : taps[1]) sum += down * across * values[((y * side) + x) * channels];
  }
  return std::clamp(sum, 0.0, 1.0);
}

/// Turns, stretches and shifts a head a little. Interpolation also smooths it, so most are left as they are.
inline void warp_head(posta::Sample& patch, posta::Random& random) {
  if (random.index(3) != 0) return;
  const double angle = random.uniform(-0.15, 0.15);
  const Eigen::Vector2d stretch{std::exp(random.uniform(-0.08, 0.08)), std::exp(random.uniform(-0.08, 0.08))};
  const Eigen::Matrix2d map = stretch.asDiagonal() * Eigen::Matrix2d{{std::cos(angle), -std::sin(angle)},
                                                                     {std::sin(angle), std::cos(angle)}};
  const Eigen::Vector2d shift{random.uniform(), random.uniform()};
  for (posta::Tensor<double>* image : {&patch.input, &patch.target}) {
    const posta::Shape shape = image->shape();
    const Eigen::Vector2d centre = Eigen::Vector2d::Constant(static_cast<double>(shape[0] - 1) / 2);
    const auto warped = posta::Tensor<double>::empty(shape);
    double* value = warped.data();
    for (posta::Index y = 0; y < shape[0]; ++y) {
      for (posta::Index x = 0; x < shape[1]; ++x) {
        const Eigen::Vector2d source = centre + shift + (map * (Eigen::Vector2d(y, x) - centre));
        for (posta::Index channel = 0; channel < shape[2]; ++channel)
          *value++ = value_between(*image, source, channel);
      }
    }
    *image = warped;
  }
}

/// A user's own pairs are flipped and turned only if `any_way_up`: they may hold quantities that this
/// falsifies.
inline posta::PatchOptions patch_options(const Scans& scans, posta::Index most_in_an_epoch, bool any_way_up) {
  posta::PatchOptions options{.size = patch_size(*scans.train, 64)};
  options.count = patch_count(*scans.train, options.size, most_in_an_epoch);
  if (any_way_up) options.flip_horizontally = options.flip_vertically = options.transpose = true;
  if (!scans.are_scans) return options;
  (lie_sideways(*scans.train) ? options.flip_vertically : options.flip_horizontally) = true;
  options.overhang = options.size / 20;
  options.augment = warp_head;
  return options;
}

/// Whole slices are predicted after every epoch, and thousands would take far longer than the epoch.
inline posta::ImageSubset validation_sample(const posta::ImageDataset& slices) {
  std::vector<posta::Index> rows(std::min<posta::Index>(slices.size(), 100));
  // The golden ratio keeps the choice from falling on the same slice of each subject.
  const posta::Index run = slices.size() / std::ssize(rows);
  for (posta::Index i = 0; i < std::ssize(rows); ++i) {
    const double within = std::fmod(0.618 * static_cast<double>(i), 1.0) * static_cast<double>(run);
    rows[i] = (i * slices.size() / std::ssize(rows)) + static_cast<posta::Index>(within);
  }
  return {slices, rows};
}

inline posta::UNet::Mirror mirror_of(const posta::PatchOptions& options) {
  if (options.flip_vertically) return posta::UNet::Mirror::vertical;
  return options.flip_horizontally ? posta::UNet::Mirror::horizontal : posta::UNet::Mirror::none;
}

}  // namespace task
