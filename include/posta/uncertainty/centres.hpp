#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "posta/core/eigen.hpp"
#include "posta/core/random.hpp"
#include "posta/tensor/tensor.hpp"

// A few points that stand for many, by k-means.
namespace posta::detail {

inline constexpr Index most_centres = 1024;
/// Centres come in blocks of this many, which are measured at once.
inline constexpr Index centres_in_block = 32;

struct Nearest {
  Index block;
  float squared_distance;
};

/// To one block of centres [axes, count].
inline Eigen::Array<float, centres_in_block, 1> squared_distances(const Tensor<float>& centres, Index block,
                                                                  const float* point) {
  using Block = Eigen::Array<float, centres_in_block, 1>;
  Block sums = Block::Zero();
  const Index count = centres.shape(1);
  const float* row = centres.data() + (block * centres_in_block);
  for (Index axis = 0, axes = centres.shape(0); axis < axes; ++axis, row += count)
    sums += (Eigen::Map<const Block>(row) - point[axis]).square();
  return sums;
}

inline Nearest nearest_centre(const Tensor<float>& centres, const float* point) {
  Nearest nearest{0, std::numeric_limits<float>::max()};
  for (Index block = 0, blocks = centres.shape(1) / centres_in_block; block < blocks; ++block) {
    const float least = squared_distances(centres, block, point).minCoeff();
    if (least < nearest.squared_distance) nearest = {block, least};
  }
  return nearest;
}

/// From sums [clusters, axes], the means of those that have at least `fewest` points. The last mean is
/// repeated to fill a block.
inline Tensor<float> cluster_means(const std::vector<double>& sums, const std::vector<Index>& sizes,
                                   Index fewest) {
  const Index axes = std::ssize(sums) / std::ssize(sizes);
  std::vector<Index> kept;
  for (Index cluster = 0; cluster < std::ssize(sizes); ++cluster) {
    if (sizes[cluster] >= fewest) kept.push_back(cluster);
  }
  while (kept.size() % centres_in_block != 0) kept.push_back(kept.back());
  auto centres = Tensor<float>::empty({axes, std::ssize(kept)});
  float* next = centres.data();
  for (Index axis = 0; axis < axes; ++axis) {
    for (const Index cluster : kept)
      *next++ = static_cast<float>(sums[(cluster * axes) + axis] / static_cast<double>(sizes[cluster]));
  }
  return centres;
}

/// Up to `most` centres [axes, count] for points [rows, axes]. Each is the mean of at least three, or of all,
/// so that a model does not hold its training rows.
inline Tensor<float> find_centres(const Tensor<float>& points, Index most) {
  const Index rows = points.shape(0);
  const Index axes = points.shape(1);
  const Index fewest = std::min<Index>(rows, 3);
  const Index count = std::min(rows / fewest, most);
  std::vector<double> sums;
  const std::vector<Index> order = Random().permutation(rows);
  for (Index cluster = 0; cluster < count; ++cluster) {
    for (Index axis = 0; axis < axes; ++axis) sums.push_back(points.data()[(order[cluster] * axes) + axis]);
  }
  Tensor<float> centres = cluster_means(sums, std::vector<Index>(count, 1), 1);
  for (const Index least : {Index{1}, fewest, fewest}) {
    std::vector<Index> sizes(centres.shape(1));
    sums.assign(sizes.size() * axes, 0);
    for (Index row = 0; row < rows; ++row) {
      const float* point = points.data() + (row * axes);
      const Index block = nearest_centre(centres, point).block;
      const auto squares = squared_distances(centres, block, point);
      const Index cluster =
          (block * centres_in_block) +
          (std::min_element(squares.data(), squares.data() + centres_in_block) - squares.data());
      ++sizes[cluster];
      for (Index axis = 0; axis < axes; ++axis) sums[(cluster * axes) + axis] += point[axis];
    }
    centres = cluster_means(sums, sizes, least);
  }
  return centres;
}

}  // namespace posta::detail
