#pragma once

#include <span>
#include <string>
#include <typeinfo>
#include <utility>
#include <vector>

#include "posta/core/random.hpp"
#include "posta/ops/indexing.hpp"
#include "posta/tensor/eigen.hpp"

namespace posta {

/// One row of a data set, in the data's units. Channels are the last axis.
struct Sample {
  Tensor<double> input{};
  Tensor<double> target{};
  /// Optional. Targets count only where it is not 0. It has their shape, or one channel that stands for all.
  Tensor<double> mask{};
};

/// Samples stacked along a new first axis.
struct Batch {
  Tensor<double> inputs{};
  Tensor<double> targets{};
  Tensor<double> mask{};
};

/// Derive from this to train on data that you load, simulate or augment yourself.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual Index size() const = 0;

  /// Draw any noise from `random`. It is new for each row and epoch in training, and fixed in validation.
  virtual Sample sample(Index row, Random& random) const = 0;

  /// The most rows that validation puts in a batch: 1 if the samples differ in shape.
  virtual Index batch_limit() const { return std::numeric_limits<Index>::max(); }

  /// Whether several threads may call `sample` at once, as a batch then does.
  virtual bool is_thread_safe() const { return false; }

  /// Whether a row's sample is the same each time, and all have one shape. A GPU can then keep them all.
  virtual bool is_fixed() const { return false; }

  /// Whether `gradient` gives anything. `fit` then trains on that too.
  virtual bool has_gradients() const { return false; }

  /// Of a row's target in its input: [targets..., inputs...], with NaN where it is unknown. `random` is as
  /// `sample` got it.
  virtual Tensor<double> gradient(Index /*row*/, Random& /*random*/) const { return {}; }

  /// Override this only for speed.
  virtual Batch batch(std::span<const Index> rows, const Random& random) const {
    std::vector<Sample> samples(rows.size());
    detail::parallel_for(std::ssize(rows), is_thread_safe() ? 1 : std::ssize(rows),
                         [&](Index begin, Index end) {
                           for (Index i = begin; i < end; ++i) {
                             Random for_row = random.fork(rows[i]);
                             samples[i] = sample(rows[i], for_row);
                           }
                         });
    return {.inputs = stack(samples, &Sample::input, "input", rows),
            .targets = stack(samples, &Sample::target, "target", rows),
            .mask = stack(samples, &Sample::mask, "mask", rows)};
  }

 private:
  static Tensor<double> stack(const std::vector<Sample>& samples, Tensor<double> Sample::* part,
                              const char* name, std::span<const Index> rows) {
    if (samples.empty()) detail::fail<DataError>("data set: a batch needs at least one row");
    const Tensor<double>& first = samples.front().*part;
    const auto describe = [](const Tensor<double>& one) {
      return one.defined() ? detail::text(one.shape()) : "missing";
    };
    Tensor<double> stacked;
    if (first.defined()) stacked = Tensor<double>::empty(Shape{std::ssize(samples)} + first.shape());
    for (Index i = 0; i < std::ssize(samples); ++i) {
      const Tensor<double>& one = samples[i].*part;
      if (one.defined() != first.defined() || one.shape() != first.shape()) {
        detail::fail<ShapeError>("data set: the ", name, " of row ", rows[i], " is ", describe(one),
                                 " but that of row ", rows[0], " is ", describe(first),
                                 first.rank() == 3 ? "; images of mixed sizes train as Patches" : "");
      }
      if (one.defined()) detail::view(stacked, one.shape(), i * one.size()).copy_from(one);
    }
    return stacked;
  }
};

/// Data held in memory, one row a sample.
class TensorDataset : public Dataset {
 public:
  TensorDataset(const Values& inputs, const Values& targets, const Values& mask = {})
      : all_{.inputs = inputs.tensor(), .targets = targets.tensor(), .mask = mask.tensor()} {
    if (all_.inputs.rank() == 0 || all_.targets.rank() == 0 ||
        all_.inputs.shape(0) != all_.targets.shape(0)) {
      detail::fail<ShapeError>("data set: inputs ", all_.inputs.shape(), " and targets ",
                               all_.targets.shape(),
                               " must have the same number of rows, along the first axis");
    }
    if (all_.mask.defined()) detail::require_mask_shape("data set", all_.mask.shape(), all_.targets.shape());
  }

  const Tensor<double>& inputs() const { return all_.inputs; }
  const Tensor<double>& targets() const { return all_.targets; }
  /// These two are undefined if there are none.
  const Tensor<double>& mask() const { return all_.mask; }
  const Tensor<double>& gradients() const { return gradients_; }

  /// Of the channels, or empty. `Table::dataset` gives them, and a model saves them.
  const std::vector<std::string>& input_names() const { return input_names_; }
  const std::vector<std::string>& target_names() const { return target_names_; }

  /// Either list may be empty.
  TensorDataset& set_names(std::vector<std::string> inputs, std::vector<std::string> targets) {
    require_name_for_each_channel("input", inputs, all_.inputs);
    require_name_for_each_channel("target", targets, all_.targets);
    input_names_ = std::move(inputs);
    target_names_ = std::move(targets);
    return *this;
  }

  /// [rows, targets..., inputs...], with NaN where they are unknown. A single target needs no axis.
  TensorDataset& set_gradients(const Values& gradients) {
    if (gradients.tensor().rank() == 0 || gradients.tensor().shape(0) != size())
      detail::fail<ShapeError>("data set: gradients ", gradients.tensor().shape(), " do not have its ",
                               size(), " rows");
    gradients_ = gradients.tensor();
    return *this;
  }

  bool has_gradients() const override { return gradients_.defined(); }
  Tensor<double> gradient(Index row, Random& /*random*/) const override {
    return gradients_.defined() ? detail::gather_from(gradients_, 0, Tensor<Index>({}, {row})) : gradients_;
  }

  Index size() const override { return all_.inputs.shape(0); }
  /// A derived class may add noise.
  bool is_fixed() const override { return typeid(*this) == typeid(TensorDataset); }

  Sample sample(Index row, Random& /*random*/) const override {
    const auto [input, target, mask] = pick(Tensor<Index>({}, {row}));
    return {.input = input, .target = target, .mask = mask};
  }

  Batch batch(std::span<const Index> rows, const Random& /*random*/) const override {
    return pick(Tensor<Index>({std::ssize(rows)}, rows));
  }

 private:
  static void require_name_for_each_channel(const char* side, const std::vector<std::string>& names,
                                            const Tensor<double>& values) {
    const Index channels = values.rank() > 1 ? values.shape(-1) : 1;
    if (!names.empty() && std::ssize(names) != channels)
      detail::fail<ShapeError>("data set: ", names.size(), " names for ", channels, ' ', side, " channels");
  }

  Batch pick(const Tensor<Index>& rows) const {
    const auto from = [&](const Tensor<double>& all) {
      return all.defined() ? detail::gather_from(all, 0, rows) : all;
    };
    return {.inputs = from(all_.inputs), .targets = from(all_.targets), .mask = from(all_.mask)};
  }

  Batch all_;
  Tensor<double> gradients_;
  std::vector<std::string> input_names_;
  std::vector<std::string> target_names_;
};

namespace detail {

/// Every `stride`th batch, from the one numbered `first`.
struct Turns {
  Index first = 0;
  Index stride = 1;
};

/// Calls `use(batch, rows)` for a data set's batches in order, with the same random draws each time.
inline void for_each_batch(const Dataset& data, Index batch_size, std::uint64_t seed, Turns turns,
                           FunctionRef<void(const Batch&, std::span<const Index> rows)> use) {
  const Random random = stream_for(Purpose::fixed_samples, seed);
  batch_size = std::clamp<Index>(data.batch_limit(), 1, batch_size);
  std::vector<Index> rows;
  for (Index first = turns.first * batch_size; first < data.size(); first += turns.stride * batch_size) {
    rows.resize(std::min(batch_size, data.size() - first));
    std::iota(rows.begin(), rows.end(), first);
    use(data.batch(rows, random), rows);
  }
}

}  // namespace detail
}  // namespace posta
