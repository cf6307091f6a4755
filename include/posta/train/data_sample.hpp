#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "posta/data/image_dataset.hpp"

namespace posta::detail {

/// `count` of the numbers below `size`, in order and evenly spread, but not so evenly as to follow a period.
inline std::vector<Index> spread_over(Index size, Index count) {
  std::vector<Index> chosen(std::min(size, count));
  count = std::ssize(chosen);
  for (Index i = 0; i < count; ++i) {
    const Index first = i * size / count;
    chosen[i] = first + static_cast<Index>(random_bits(0, i) %
                                           static_cast<std::uint64_t>(((i + 1) * size / count) - first));
  }
  return chosen;
}

struct SampleLimits {
  Index rows;
  Index values;
  Index batch_size;
  /// Whether a large image may give only a part.
  bool may_crop = false;
};

/// Rows from all over a data set, in order.
inline std::vector<Batch> sample_of(const Dataset& data, const SampleLimits& most, std::uint64_t seed) {
  const Random random = stream_for(Purpose::fixed_samples, seed);
  const auto* images = most.may_crop ? dynamic_cast<const ImageDataset*>(&data) : nullptr;
  const auto batch_of = [&](std::span<const Index> rows) -> Batch {
    constexpr Index most_pixels = 256;
    const Shape sides = images != nullptr ? images->extent(rows[0]) : Shape{0, 0};
    if (std::max(sides[0], sides[1]) <= most_pixels) return data.batch(rows, random);
    Random place = random.fork(rows[0]);
    Window window{.height = std::min(sides[0], most_pixels), .width = std::min(sides[1], most_pixels)};
    window.top = place.index(sides[0] - window.height + 1);
    window.left = place.index(sides[1] - window.width + 1);
    const auto as_row = [](const Tensor<double>& part) {
      return part.defined() ? view(part, Shape{1} + part.shape()) : part;
    };
    const Sample part = images->crop(rows[0], window);
    return {as_row(part.input), as_row(part.target), as_row(part.mask)};
  };
  const Batch first = batch_of(std::array<Index, 1>{0});
  const Index size = first.inputs.size() + first.targets.size();
  // A few images tell too little, so eight may take ten times the room.
  const Index fewest = std::clamp<Index>(10 * most.values / size, 1, 8);
  const std::vector<Index> rows = spread_over(data.size(), std::clamp(most.values / size, fewest, most.rows));
  const auto batch_size = static_cast<std::size_t>(
      images != nullptr ? 1 : std::clamp<Index>(data.batch_limit(), 1, most.batch_size));
  std::vector<Batch> batches;
  for (std::size_t begin = 0; begin < rows.size(); begin += batch_size)
    batches.push_back(batch_of(std::span(rows).subspan(begin, std::min(batch_size, rows.size() - begin))));
  return batches;
}

}  // namespace posta::detail
