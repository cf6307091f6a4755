#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "posta/tabular/recipe.hpp"
#include "posta/tabular/variance_fit.hpp"
#include "posta/train/fit.hpp"

// An ensemble in which each member is trained without a fold of the rows, and judged on it.
namespace posta::detail {

/// Predicts rows of a data set in chunks, so that wide inputs take little memory.
inline Prediction predict_rows(const Dataset& data, std::span<const Index> rows,
                               FunctionRef<Prediction(const Tensor<double>&)> predict) {
  std::vector<Prediction> parts;
  while (!rows.empty()) {
    const std::size_t count = std::min<std::size_t>(rows.size(), 512);
    parts.push_back(predict(data.batch(rows.first(count), Random()).inputs));
    rows = rows.subspan(count);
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
    errors[i % targets.shape(1)].push_back(
        {.squared_error = std::pow(prediction.mean.data()[i] - targets.data()[i], 2),
         .aleatoric = std::pow(aleatoric.data()[i], 2),
         .epistemic = epistemic * epistemic});
  }
  return errors;
}

/// `rows` over and over, about `count` in all, so that an epoch can last from one checkpoint to the next.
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
    /// The prediction for each of `rows`, by the member that did not train on it.
    Prediction out_of_fold;
    std::vector<Index> rows;
  };

  /// `rows` are in random order, and `survey` was made from them.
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

  /// A job trains one member of one candidate. Ranks take the jobs in turn.
  Result run(bool shows_progress, Ranks& ranks) {
    // This ensemble is discarded. Building it refuses what does not suit the method, before any training.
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
    // A job runs on one thread, so the result does not depend on the number of threads. Jobs differ in
    // length, so a thread takes the next job when it is free.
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
    if (ranks.size() > 1) share_checkpoints(ranks);
    return assemble();
  }

 private:
  struct Checkpoint {
    std::vector<NamedTensor<T>> weights;
    /// For the member's `validation_rows`.
    Prediction prediction;
  };

  std::vector<Checkpoint>& checkpoints_of(Index candidate, Index member) {
    return checkpoints_[(candidate * members_) + member];
  }

  /// A member with fewer checkpoints gives its last.
  const Checkpoint& checkpoint_at(Index candidate, Index member, std::size_t checkpoint) {
    const std::vector<Checkpoint>& all = checkpoints_of(candidate, member);
    return all[std::min(checkpoint, all.size() - 1)];
  }

  /// The start of a member's fold: its share of `most_in_all` rows.
  std::span<const Index> held_out_rows(Index member, Index most_in_all) const {
    const std::span<const Index> fold = folds_[member];
    return fold.first(std::min<std::size_t>(fold.size(), ceil_div(most_in_all, members_)));
  }

  /// The rows that choose the candidate and the checkpoint. More would choose no better.
  std::span<const Index> validation_rows(Index member) const { return held_out_rows(member, 20'000); }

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
    model.learner = MethodAccess::learner(method_, factory_of<T>(network), model.network_spec(seed));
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
    const Index rows_to_see = recipe_.candidates[candidate].steps * options.batch_size;
    options.epochs = std::clamp<Index>(rows_to_see / std::ssize(rows), 1, options.epochs.value_or(1));
    Fitted<T> model = member_of(recipe_.candidates[candidate].network, options.seed);
    options.on_epoch = [&](const Epoch& /*epoch*/) {
      checkpoints_of(candidate, member)
          .push_back({clone_all(model.learner->weights()), predict(model, validation_rows(member))});
      advance();
    };
    Survey without_fold = survey_;
    without_fold.targets *= 1 - (1.0 / static_cast<double>(folds_.size()));
    const Subset training = repeated(data_, rows, rows_to_see / *options.epochs);
    const Subset validation(data_, {validation_rows(member).begin(), validation_rows(member).end()});
    Trainer<T>(model, training, validation, options, without_fold, alone()).run();
    for (Index skipped = *options.epochs; skipped < recipe_.options.epochs; ++skipped) advance();
  }

  /// Gives every rank the checkpoints of all jobs.
  void share_checkpoints(Ranks& ranks) {
    for (Index job = 0; job < std::ssize(checkpoints_); ++job) {
      auto& checkpoints = checkpoints_[job];
      const auto root = static_cast<int>(job % ranks.size());
      const Fitted<T> model = member_of(recipe_.candidates[job / members_].network, 0);
      checkpoints.resize(broadcast_from(ranks, root, checkpoints.size()), {model.learner->weights(), {}});
      for (auto& [weights, prediction] : checkpoints) {
        for (auto& weight : weights) weight.tensor = broadcast_from(ranks, root, weight.tensor);
        prediction = broadcast_from(ranks, root, prediction);
      }
    }
  }

  /// The NLL of the members' held-out rows once the variance is fitted to them, plus their NLL under a
  /// constant variance. The first term alone would forgive large errors that come with a large sigma.
  double held_out_loss(Index candidate, std::size_t checkpoint) {
    std::vector<Prediction> parts;
    std::vector<Index> rows;
    for (Index member = 0; member < members_; ++member) {
      parts.push_back(checkpoint_at(candidate, member, checkpoint).prediction);
      rows.insert(rows.end(), validation_rows(member).begin(), validation_rows(member).end());
    }
    double total = 0;
    const Tensor<double> truth = gather_from(targets_, 0, Tensor<Index>({std::ssize(rows)}, rows));
    for (const auto& errors : held_out_errors(joined(parts), truth)) {
      if (errors.empty()) continue;
      double squares = 0;
      for (const HeldOutError& error : errors) squares += error.squared_error;
      total += fit_variance(errors).mean_nll(errors) + (std::log(squares) / 2);
    }
    return total;
  }

  struct Choice {
    Index candidate = 0;
    std::size_t checkpoint = 0;
  };

  Choice choose_by_held_out_loss() {
    Choice best;
    double least_loss = std::numeric_limits<double>::infinity();
    for (Index candidate = 0; candidate < std::ssize(recipe_.candidates); ++candidate) {
      for (std::size_t checkpoint = 0; checkpoint < checkpoints_of(candidate, 0).size(); ++checkpoint) {
        const double loss = held_out_loss(candidate, checkpoint);
        if (loss < least_loss) {
          best = {candidate, checkpoint};
          least_loss = loss;
        }
      }
    }
    return best;
  }

  Result assemble() {
    const auto [candidate, checkpoint] = choose_by_held_out_loss();
    Result result{
        .ensemble = ensemble_of(recipe_.candidates[candidate].network), .out_of_fold = {}, .rows = {}};
    const Fitted<T> model = member_of(recipe_.candidates[candidate].network, 0);
    std::vector<NamedTensor<T>> weights;
    std::vector<Prediction> parts;
    for (Index member = 0; member < members_; ++member) {
      const auto& chosen = checkpoint_at(candidate, member, checkpoint).weights;
      weights.insert(weights.end(), chosen.begin(), chosen.end());
      copy_all(chosen, model.learner->weights());
      const std::span<const Index> rows = held_out_rows(member, 100'000);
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
