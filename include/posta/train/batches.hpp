#pragma once

#include <span>
#include <vector>

#include "posta/train/options.hpp"
#include "posta/train/survey.hpp"

namespace posta::detail {

/// This rank's share of the batch for each step of a run: shuffled, checked, standardised and on the device.
template <class T>
class Batches {
 public:
  Batches(const Fitted<T>& model, const Dataset& data, const FitOptions& options, Ranks& team,
          bool keeps_on_cpu)
      : model_(model),
        team_(team),
        data_(data),
        seed_(options.seed),
        steps_per_epoch_(ceil_div(data.size(), options.batch_size)) {
    if ((keeps_on_cpu || model.input_device() == Device::cuda) && data.is_fixed())
      keep_on_device(options.batch_size);
  }

  ReadyBatch<T> at(Index step) {
    if (const Index epoch = step / steps_per_epoch_; epoch != epoch_) shuffle(epoch);
    const Index begin = data_.size() * (step % steps_per_epoch_) / steps_per_epoch_;
    const Index end = data_.size() * ((step % steps_per_epoch_) + 1) / steps_per_epoch_;
    if (team_.size() == 1) return load(begin, end);

    const Index first = begin + ((end - begin) * team_.rank() / team_.size());
    const Index last = begin + ((end - begin) * (team_.rank() + 1) / team_.size());
    ReadyBatch<T> batch = load(first, std::max(last, first + 1));
    batch.share = {.ranks = &team_, .is_borrowed = first == last};
    batch.fraction = fraction_of_targets(batch);
    return batch;
  }

 private:
  ReadyBatch<T> load(Index begin, Index end) const {
    if (!kept_.inputs.defined()) {
      const auto rows = std::span<const Index>(order_).subspan(begin, end - begin);
      return prepare(data_.batch(rows, stream_for(Purpose::training_samples, seed_).fork(epoch_)), rows);
    }
    const auto pick = [rows = view_rows(order_on_device_, begin, end)](const Tensor<T>& all) {
      return all.defined() ? gather_from(all, 0, rows) : all;
    };
    return {pick(kept_.inputs), pick(kept_.targets), pick(kept_.mask)};
  }

  static Tensor<T> fraction_of_targets(const ReadyBatch<T>& batch) {
    const Tensor<T>& targets = batch.targets;
    const Tensor<T> kept =
        batch.mask.defined()
            ? sum_to(expand_to(where(batch.mask, constant_like(targets, 1), 0), targets.shape()), {})
            : constant_like(targets, static_cast<double>(targets.size()));
    // If the mask keeps nothing anywhere, the fractions must still add up to 1, for a prior's sake.
    const Tensor<T> own = batch.share.is_borrowed ? constant_like(targets, 0) : kept + 1e-30;
    const Tensor<T> all = own.clone();
    batch.share.add_others(all);
    return own / all;
  }

  void shuffle(Index epoch) {
    epoch_ = epoch;
    order_ = stream_for(Purpose::shuffle, seed_).fork(epoch).permutation(data_.size());
    if (kept_.inputs.defined()) order_on_device_ = Tensor<Index>({data_.size()}, order_).to(model_.device);
  }

  ReadyBatch<T> prepare(const Batch& batch, std::span<const Index> rows) const {
    check_batch("training", batch, source_rows(data_, rows), model_.input, model_.target);
    return {.inputs = model_.input.template standardize<T>(batch.inputs, {}, model_.input_device()),
            .targets = model_.target.template standardize<T>(batch.targets, batch.mask, model_.device),
            .mask = batch.mask.defined() ? Side::with_channels(batch.mask).to<T>().to(model_.device)
                                         : Tensor<T>()};
  }

  /// Unless the data would take more than a quarter of a GPU's free memory, which the network needs more. On
  /// the CPU it is a second copy, and so must be small.
  void keep_on_device(Index batch_size) {
    const Index row_size = model_.input.shape.size() + (2 * model_.target.shape.size());
    const std::size_t most_bytes = model_.device == Device::cpu ? 16'000'000 : accelerator().free_bytes() / 4;
    if (data_.size() * row_size * sizeof(T) > most_bytes) return;
    for_each_batch(
        data_, std::max(batch_size, (Index{1} << 20) / row_size), seed_, {},
        [&](const Batch& batch, std::span<const Index> rows) {
          const ReadyBatch<T> ready = prepare(batch, rows);
          for (const auto part : {&ReadyBatch<T>::inputs, &ReadyBatch<T>::targets, &ReadyBatch<T>::mask}) {
            if (!(ready.*part).defined()) continue;
            if (rows.front() == 0)
              kept_.*part =
                  Tensor<T>::empty(with_extent((ready.*part).shape(), 0, data_.size()), model_.device);
            view_rows(kept_.*part, rows.front(), rows.back() + 1).copy_from(ready.*part);
          }
        });
  }

  const Fitted<T>& model_;
  Ranks& team_;
  const Dataset& data_;
  std::uint64_t seed_;
  Index steps_per_epoch_;
  Index epoch_ = -1;
  std::vector<Index> order_;
  ReadyBatch<T> kept_;
  Tensor<Index> order_on_device_;
};

}  // namespace posta::detail
