#pragma once

#include <cmath>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "posta/data/dataset.hpp"
#include "posta/data/patches.hpp"

namespace posta {

struct SplitOptions {
  /// Shares of the rows.
  double validation = 0.1;
  double test = 0.1;
  std::uint64_t seed = 0;
  /// Without it, training rows come first and test rows last, as a series needs.
  bool shuffle = true;
};

template <class Part>
struct Splits {
  Part train;
  Part validation;
  Part test;
};

namespace detail {
inline std::vector<Index> source_rows(const Dataset& data, std::span<const Index> rows);
inline const Dataset& source_of(const Dataset& data);
}  // namespace detail

/// Some rows of a data set, which must outlive it.
class Subset : public Dataset {
 public:
  Subset(const Dataset& whole, std::vector<Index> rows) : whole_(&whole), rows_(std::move(rows)) {
    for (const Index row : rows_) require_row(row, whole.size());
  }
  Subset(const Dataset&&, std::vector<Index>) = delete;

  Index size() const override { return std::ssize(rows_); }
  Index batch_limit() const override { return whole_->batch_limit(); }
  bool is_fixed() const override { return whole_->is_fixed(); }

  Sample sample(Index row, Random& random) const override {
    return whole_->sample(row_of_whole(row), random);
  }

  Batch batch(std::span<const Index> rows, const Random& random) const override {
    std::vector<Index> of_whole;
    of_whole.reserve(rows.size());
    for (const Index row : rows) of_whole.push_back(row_of_whole(row));
    return whole_->batch(of_whole, random);
  }

 private:
  friend class ImageSubset;
  friend std::vector<Index> detail::source_rows(const Dataset& data, std::span<const Index> rows);
  friend const Dataset& detail::source_of(const Dataset& data);

  static void require_row(Index row, Index size) {
    if (row < 0 || row >= size) detail::fail<ShapeError>("Subset: no row ", row, " among ", size);
  }

  Index row_of_whole(Index row) const {
    require_row(row, size());
    return rows_[row];
  }

  const Dataset* whole_;
  std::vector<Index> rows_;
};

namespace detail {

/// The data set that any subsets were taken from.
inline const Dataset& source_of(const Dataset& data) {
  const Dataset* source = &data;
  while (const auto* subset = dynamic_cast<const Subset*>(source)) source = subset->whole_;
  return *source;
}

/// The rows as numbered in the data set that any subsets were taken from, where a user can look them up.
inline std::vector<Index> source_rows(const Dataset& data, std::span<const Index> rows) {
  std::vector<Index> numbers(rows.begin(), rows.end());
  for (const auto* subset = dynamic_cast<const Subset*>(&data); subset != nullptr;
       subset = dynamic_cast<const Subset*>(subset->whole_)) {
    for (Index& row : numbers) row = subset->row_of_whole(row);
  }
  return numbers;
}

POSTA_COMPILED_ONCE Splits<std::vector<Index>> split_rows(Index size, const SplitOptions& options) {
  const auto rows_for = [&](const char* name, double share) {
    require_within("split", name, share, 0, 1);
    const Index rows = std::llround(share * static_cast<double>(size));
    if (share > 0 && rows == 0)
      fail<DataError>("split: the ", name, " split would be empty: ", share, " of ", size, " rows");
    return rows;
  };
  const Index validation = rows_for("validation", options.validation);
  const Index train = size - validation - rows_for("test", options.test);
  if (train < 1)
    fail<DataError>("split: the training split would be empty: validation and test take all ", size, " rows");

  std::vector<Index> order = stream_for(Purpose::split, options.seed).permutation(size);
  if (!options.shuffle) std::iota(order.begin(), order.end(), 0);
  const auto first = order.begin();
  return {{first, first + train},
          {first + train, first + train + validation},
          {first + train + validation, order.end()}};
}

}  // namespace detail

/// Copies the rows into three parts. A share of 0 gives an empty part.
inline Splits<TensorDataset> split(const TensorDataset& data, const SplitOptions& options = {}) {
  const auto rows = detail::split_rows(data.size(), options);
  const auto copy = [&](const std::vector<Index>& part) {
    const Batch batch = data.batch(part, Random());
    return TensorDataset(batch.inputs, batch.targets, batch.mask)
        .set_names(data.input_names(), data.target_names());
  };
  return {copy(rows.train), copy(rows.validation), copy(rows.test)};
}

/// The same for any other data set, as views of it.
inline Splits<Subset> split(const Dataset& data, const SplitOptions& options = {}) {
  if (dynamic_cast<const Patches*>(&data) != nullptr) {
    detail::fail<DataError>(
        "split: held-out patches would overlap the training ones; split the images, and pass fit its own "
        "validation set");
  }
  auto rows = detail::split_rows(data.size(), options);
  return {Subset(data, std::move(rows.train)), Subset(data, std::move(rows.validation)),
          Subset(data, std::move(rows.test))};
}

/// Some of an image data set's rows, to validate on or to cut `Patches` from. The whole must outlive it.
class ImageSubset : public ImageDataset {
 public:
  ImageSubset(const ImageDataset& whole, std::vector<Index> rows)
      : whole_(&whole), rows_(whole, std::move(rows)) {}
  ImageSubset(const ImageDataset&&, std::vector<Index>) = delete;

  Index size() const override { return rows_.size(); }
  bool is_thread_safe() const override { return whole_->is_thread_safe(); }
  std::string name(Index row) const override { return whole_->name(rows_.row_of_whole(row)); }
  Index group(Index row) const override { return whole_->group(rows_.row_of_whole(row)); }
  Shape extent(Index row) const override { return whole_->extent(rows_.row_of_whole(row)); }
  Sample crop(Index row, const Window& window) const override {
    return whole_->crop(rows_.row_of_whole(row), window);
  }
  Sample random_crop(Index row, const Window& window, Random& random) const override {
    return whole_->random_crop(rows_.row_of_whole(row), window, random);
  }

 private:
  const ImageDataset* whole_;
  Subset rows_;
};

/// The same for images. The shares are of their groups, which stay whole.
inline Splits<ImageSubset> split(const ImageDataset& images, const SplitOptions& options = {}) {
  std::map<Index, std::vector<Index>> by_group;
  for (Index row = 0; row < images.size(); ++row) by_group[images.group(row)].push_back(row);
  const std::vector<std::pair<Index, std::vector<Index>>> groups(by_group.begin(), by_group.end());
  const auto subset = [&](const std::vector<Index>& chosen) {
    std::vector<Index> rows;
    for (const Index group : chosen)
      rows.insert(rows.end(), groups[group].second.begin(), groups[group].second.end());
    return ImageSubset(images, std::move(rows));
  };
  const auto parts = detail::split_rows(std::ssize(groups), options);
  return {subset(parts.train), subset(parts.validation), subset(parts.test)};
}

template <std::derived_from<Dataset> Temporary>
  requires(!std::derived_from<Temporary, TensorDataset>)
void split(const Temporary&& data, const SplitOptions& options = {}) = delete;

}  // namespace posta
