#pragma once

#include <cmath>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "posta/data/dataset.hpp"
#include "posta/data/dependence.hpp"
#include "posta/data/patches.hpp"

namespace posta {

struct SplitOptions {
  /// Shares of the rows.
  double validation = 0.1;
  double test = 0.1;
  std::uint64_t seed = 0;
  /// Without it, training rows come first and test rows last, as a series needs.
  bool shuffle = true;
  /// One for each row, such as its patient. A group's rows stay in one part.
  RowLabels groups{};
  /// One for each row. Training rows are then the earliest, and test rows the latest.
  RowLabels times{};
  /// Of a `TensorDataset`, rows that repeat each other stay in one part, unless chance makes such repeats.
  bool keep_repeats_together = true;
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
  bool has_gradients() const override { return whole_->has_gradients(); }

  Tensor<double> gradient(Index row, Random& random) const override {
    return whole_->gradient(row_of_whole(row), random);
  }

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

POSTA_COMPILED_ONCE Splits<std::vector<Index>> split_rows(Index size, const SplitOptions& options,
                                                          const Dependence& dependence = {}) {
  const auto rows_for = [&](const char* name, double share) {
    require_within("split", name, share, 0, 1);
    const Index rows = std::llround(share * static_cast<double>(size));
    if (share > 0 && rows == 0)
      fail<DataError>("split: the ", name, " split would be empty: ", share, " of ", size, " rows");
    return rows;
  };
  const Index validation = rows_for("validation", options.validation);
  const Index test = rows_for("test", options.test);
  if (size - validation - test < 1)
    fail<DataError>("split: the training split would be empty: validation and test take all ", size, " rows");

  std::vector<Index> shuffled = stream_for(Purpose::split, options.seed).permutation(size);
  if (!options.shuffle || !dependence.times.empty()) std::iota(shuffled.begin(), shuffled.end(), 0);
  const RowOrder order(shuffled, dependence);
  const auto start_of = [&](const char* name, Index rows, Index end) {
    const Index start = rows == 0 ? end : order.cut_near(end - rows, 0, end);
    if (start == 0)
      fail<DataError>("split: there are too few ", dependence.groups.empty() ? "different times" : "groups",
                      " to give the ", name, " split its own");
    return order.rows().begin() + start;
  };
  const auto first = order.rows().begin();
  const auto test_start = start_of("test", test, size);
  const auto validation_start = start_of("validation", validation, test_start - first);
  return {{first, validation_start}, {validation_start, test_start}, {test_start, order.rows().end()}};
}

POSTA_COMPILED_ONCE Splits<std::vector<Index>> split_rows(const Dataset& data, const SplitOptions& options) {
  Dependence dependence = dependence_of("split", data.size(), options.groups, options.times);
  const auto* tensors = dynamic_cast<const TensorDataset*>(&data);
  // Gathering repeats would disturb an order.
  if (tensors != nullptr && options.keep_repeats_together && options.shuffle && options.times.empty() &&
      data.size() > 0)
    dependence.merge_repeats(tensors->inputs(), tensors->targets());
  return split_rows(data.size(), options, dependence);
}

}  // namespace detail

/// Copies the rows into three parts. A share of 0 gives an empty part.
inline Splits<TensorDataset> split(const TensorDataset& data, const SplitOptions& options = {}) {
  const auto rows = detail::split_rows(data, options);
  const auto copy = [&](const std::vector<Index>& part) {
    const Batch batch = data.batch(part, Random());
    TensorDataset some(batch.inputs, batch.targets, batch.mask);
    if (data.has_gradients())
      some.set_gradients(detail::gather_from(data.gradients(), 0, Tensor<Index>({std::ssize(part)}, part)));
    return some.set_names(data.input_names(), data.target_names());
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
  auto rows = detail::split_rows(data, options);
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

/// The same for images. Unless the options give groups or times, the shares are of the images' own groups.
/// Those always stay whole.
inline Splits<ImageSubset> split(const ImageDataset& images, const SplitOptions& options = {}) {
  if (!options.groups.empty() || !options.times.empty()) {
    auto dependence = detail::dependence_of("split", images.size(), options.groups, options.times);
    std::vector<double> own(images.size());
    for (Index row = 0; row < images.size(); ++row) own[row] = static_cast<double>(images.group(row));
    dependence.merge(detail::first_of_equal(own));
    const auto rows = detail::split_rows(images.size(), options, dependence);
    return {ImageSubset(images, rows.train), ImageSubset(images, rows.validation),
            ImageSubset(images, rows.test)};
  }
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
