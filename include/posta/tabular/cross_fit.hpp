#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "posta/tabular/recipe.hpp"
#include "posta/tabular/variance_fit.hpp"
#include "posta/train/fit.hpp"

// An ensemble in which each member is trained without a fold of the rows, and judged on it.
namespace posta::detail {

/// Rows of a data set in chunks, so that wide inputs take little memory. `predict(inputs)` gives a part.
inline Prediction predict_rows(const Dataset& data, std::span<const Index> rows,
                               FunctionRef<Prediction(const Tensor<double>&)> predict) {
  std::vector<Prediction> parts;
  for (std::size_t count = 0; !rows.empty(); rows = rows.subspan(count)) {
    count = std::min<std::size_t>(rows.size(), 512);
    parts.push_back(predict(data.batch(rows.first(count), Random()).inputs));
  }
  return joined(parts);
}

/// For each target, its errors where it is not missing.
inline std::vector<std::vector<HeldOutError>> held_out_errors(const Prediction& prediction,
                                                              const Tensor<double>& targets) {
  std::vector<std::vector<HeldOutError>> errors(targets.shape(1));
  const Tensor<double> aleatoric = prediction.aleatoric_sigma();
  for (Index i = 0; i < targets.size(); ++i) {
    if (std::isnan(targets.data()[i])) continue;
    const double epistemic = prediction.epistemic_sigma.defined() ? prediction.epistemic_sigma.data()[i] : 0;
    errors[i % targets.shape(1)].push_back({std::pow(prediction.mean.data()[i] - targets.data()[i], 2),
                                            std::pow(aleatoric.data()[i], 2), epistemic * epistemic});
  }
  return errors;
}

/// Its rows over and over, so that an epoch can be as long as the stretch between two checkpoints.
inline Subset repeated(const Dataset& data, const std::vector<Index>& rows, Index count) {
  std::vector<Index> all = rows;
  while (std::ssize(all) + (std::ssize(rows) / 2) < count) all.insert(all.end(), rows.begin(), rows.end());
  return {data, std::move(all)};
}

template <class T>
class CrossFit {
 public:
  struct Result {
    Fitted<T> ensemble;
    /// For `rows`, each by the member that did not see it.
    Prediction out_of_fold;
    std::vector<Index> rows;
  };

  /// `rows` are in random order, and `survey` is of them.
  CrossFit(const Dataset& data, const Tensor<double>& targets, const std::vector<Index>& rows,
           const Survey& survey, const Recipe& recipe, const Method<T>& method, Index members)
      : data_(data),
        targets_(targets),
        survey_(survey),
        recipe_(recipe),
        method_(method),
        folds_(std::max<Index>(members, 5)),
        members_(members) {
    if (std::ssize(rows) < members)
      fail<DataError>("fit_table: ", members, " members need as many rows, and there are ", rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i) folds_[i % folds_.size()].push_back(rows[i]);
  }

  /// Ranks take the members in turn.
  Result run(bool shows_progress, Ranks& ranks) {
    // Made first, so that what does not suit the method is refused before any training.
    ensemble_of(recipe_.candidates.front().network);
    checkpoints_.resize(recipe_.candidates.size() * members_);
    const Index jobs = ceil_div(std::max<Index>(std::ssize(checkpoints_) - ranks.rank(), 0), ranks.size());
    ProgressBar bar(shows_progress && ranks.rank() == 0, 0, jobs * recipe_.options.epochs.value_or(1));
    std::mutex drawing;
    Index done = 0;
    const auto advance = [&] {
      const std::lock_guard lock(drawing);
      bar.update(++done, {});
    };
    // Each job then has one thread, so the result does not depend on how many there are. Jobs differ in
    // length, so a thread takes the next when it is free.
    std::atomic<Index> next = 0;
    parallel_for(jobs, recipe_.options.device == Device::cpu ? 1 : jobs, [&](Index /*begin*/, Index /*end*/) {
      try {
        for (Index turn = next++; turn < jobs; turn = next++) {
          const Index job = ranks.rank() + (turn * ranks.size());
          train(job / members_, job % members_, advance);
        }
      } catch (...) {
        next = jobs;
        throw;
      }
    });
    if (ranks.size() > 1) collect(ranks);
    return assemble();
  }

 private:
  struct Checkpoint {
    std::vector<NamedTensor<T>> weights;
    Prediction of_sample;
  };

  std::vector<Checkpoint>& checkpoints_of(Index candidate, Index member) {
    return checkpoints_[(candidate * members_) + member];
  }

  /// More rows would choose no better.
  std::span<const Index> sample_of(Index member) const {
    return std::span(folds_[member])
        .first(std::min<std::size_t>(folds_[member].size(), ceil_div(20'000, members_)));
  }

  Fitted<T> ensemble_of(Mlp network) const {
    Fitted<T> model{.recipe = describe_architecture(network),
                    .input = survey_.input,
                    .target = survey_.target,
                    .learner = nullptr};
    model.build(factory_of<T>(network), method_, recipe_.options.seed, members_);
    return model;
  }

  Fitted<T> member_of(Mlp network, std::uint64_t seed) const {
    Fitted<T> model{.recipe = {}, .input = survey_.input, .target = survey_.target, .learner = nullptr};
    model.learner = MethodAccess::learner_maker(method_)(factory_of<T>(network), model.network_spec(seed));
    return model;
  }

  Prediction predict(const Fitted<T>& model, std::span<const Index> rows) const {
    return predict_rows(data_, rows, [&](const Tensor<double>& inputs) { return model.predict(inputs, 1); });
  }

  void train(Index candidate, Index member, FunctionRef<void()> advance) {
    std::vector<Index> rows;
    for (const auto& fold : folds_) {
      if (&fold != &folds_[member]) rows.insert(rows.end(), fold.begin(), fold.end());
    }
    FitOptions options = recipe_.options;
    options.seed = Random(options.seed).fork(member).bits();
    options.batch_size = std::min(options.batch_size, std::ssize(rows));
    options.keep_best = false;
    const Index seen = recipe_.candidates[candidate].steps * options.batch_size;
    options.epochs = std::clamp<Index>(seen / std::ssize(rows), 1, options.epochs.value_or(1));
    Fitted<T> model = member_of(recipe_.candidates[candidate].network, options.seed);
    options.on_epoch = [&](const Epoch& /*epoch*/) {
      checkpoints_of(candidate, member)
          .push_back({clone_all(model.learner->weights()), predict(model, sample_of(member))});
      advance();
    };
    Survey own = survey_;
    own.targets *= 1 - (1.0 / static_cast<double>(folds_.size()));
    const Subset validation(data_, {sample_of(member).begin(), sample_of(member).end()});
    Trainer<T>(model, repeated(data_, rows, seen / *options.epochs), validation, options, own, alone()).run();
    for (Index skipped = *options.epochs; skipped < recipe_.options.epochs; ++skipped) advance();
  }

  void collect(Ranks& ranks) {
    for (Index job = 0; job < std::ssize(checkpoints_); ++job) {
      auto& own = checkpoints_[job];
      const auto root = static_cast<int>(job % ranks.size());
      const Fitted<T> model = member_of(recipe_.candidates[job / members_].network, 0);
      own.resize(broadcast_from(ranks, root, own.size()), {model.learner->weights(), {}});
      for (auto& [weights, of_sample] : own) {
        for (auto& weight : weights) weight.tensor = broadcast_from(ranks, root, weight.tensor);
        of_sample = broadcast_from(ranks, root, of_sample);
      }
    }
  }

  /// The NLL of the members' held-out rows, once the variance is fitted to them, plus that of a constant
  /// variance. Alone, the first would forgive large errors that were announced.
  double badness(Index candidate, std::size_t checkpoint) {
    std::vector<Prediction> parts;
    std::vector<Index> rows;
    for (Index member = 0; member < members_; ++member) {
      const auto& own = checkpoints_of(candidate, member);
      parts.push_back(own[std::min(checkpoint, own.size() - 1)].of_sample);
      rows.insert(rows.end(), sample_of(member).begin(), sample_of(member).end());
    }
    double total = 0;
    for (const auto& errors :
         held_out_errors(joined(parts), gather_from(targets_, 0, Tensor<Index>({std::ssize(rows)}, rows)))) {
      if (errors.empty()) continue;
      double squares = 0;
      for (const HeldOutError& error : errors) squares += error.squared_error;
      total += fit_variance(errors).mean_nll(errors) + (std::log(squares) / 2);
    }
    return total;
  }

  Result assemble() {
    std::tuple<double, Index, std::size_t> best{std::numeric_limits<double>::infinity(), 0, 0};
    for (Index candidate = 0; candidate < std::ssize(recipe_.candidates); ++candidate) {
      for (std::size_t checkpoint = 0; checkpoint < checkpoints_of(candidate, 0).size(); ++checkpoint)
        best = std::min(best, {badness(candidate, checkpoint), candidate, checkpoint});
    }
    const auto [least, candidate, checkpoint] = best;

    Result result{
        .ensemble = ensemble_of(recipe_.candidates[candidate].network), .out_of_fold = {}, .rows = {}};
    const Fitted<T> model = member_of(recipe_.candidates[candidate].network, 0);
    std::vector<NamedTensor<T>> weights;
    std::vector<Prediction> parts;
    for (Index member = 0; member < members_; ++member) {
      const auto& own = checkpoints_of(candidate, member);
      const auto& chosen = own[std::min(checkpoint, own.size() - 1)].weights;
      weights.insert(weights.end(), chosen.begin(), chosen.end());
      copy_all(chosen, model.learner->weights());
      const auto rows = std::span(folds_[member])
                            .first(std::min<std::size_t>(folds_[member].size(), ceil_div(100'000, members_)));
      parts.push_back(predict(model, rows));
      result.rows.insert(result.rows.end(), rows.begin(), rows.end());
    }
    copy_all(weights, result.ensemble.learner->weights());
    result.out_of_fold = joined(parts);
    return result;
  }

  const Dataset& data_;
  const Tensor<double>& targets_;
  const Survey& survey_;
  const Recipe& recipe_;
  const Method<T>& method_;
  std::vector<std::vector<Index>> folds_;
  Index members_;
  std::vector<std::vector<Checkpoint>> checkpoints_;
};

}  // namespace posta::detail
