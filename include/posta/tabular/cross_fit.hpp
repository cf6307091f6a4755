#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "posta/data/folds.hpp"
#include "posta/tabular/recipe.hpp"
#include "posta/tabular/training_table.hpp"
#include "posta/train/fit.hpp"

// An ensemble in which each member is trained without a fold of the rows, and judged on it.
namespace posta::detail {

/// Gives rows' inputs in chunks, so that wide ones take little memory.
inline void for_each_chunk(const Dataset& data, std::span<const Index> rows,
                           FunctionRef<void(const Tensor<double>&)> use) {
  while (!rows.empty()) {
    const std::size_t count = std::min<std::size_t>(rows.size(), 512);
    use(data.batch(rows.first(count), Random()).inputs);
    rows = rows.subspan(count);
  }
}

template <class T>
Prediction predict_rows(const Fitted<T>& model, const Dataset& data, std::span<const Index> rows) {
  std::vector<Prediction> parts;
  for_each_chunk(data, rows,
                 [&](const Tensor<double>& inputs) { parts.push_back(model.predict_calibrated(inputs)); });
  return joined(parts);
}

/// Adds row `i` of a prediction, which is for the table's `row`, where its targets are not missing.
inline void add_row(HeldOutPoints& points, const Prediction& raw, Index i, const TrainingTable& table,
                    Index row, const Separation& separation = {}) {
  const Index count = std::ssize(points);
  for (Index target = 0; target < count; ++target) {
    if (const double truth = table.targets().data()[(row * count) + target]; !std::isnan(truth))
      points[target].push_back(point_at(raw, (i * count) + target, truth, separation));
  }
}

inline std::vector<HeldOutError> errors_of(const std::vector<HeldOutPoint>& points) {
  std::vector<HeldOutError> errors;
  for (const HeldOutPoint& point : points) {
    const double epistemic = point.epistemic * point.epistemic;
    errors.push_back(
        {point.squared_error(), std::max((point.sigma * point.sigma) - epistemic, 0.0), epistemic});
  }
  return errors;
}

/// `rows` over and over, about `count` in all, so that an epoch can last from one checkpoint to the next.
inline Subset repeated(const Dataset& data, const std::vector<Index>& rows, Index count) {
  std::vector<Index> all = rows;
  while (std::ssize(all) + (std::ssize(rows) / 2) < count) all.insert(all.end(), rows.begin(), rows.end());
  return {data, std::move(all)};
}

/// Calls `run(job)` for this rank's turns. A job runs on one thread, so the result does not depend on the
/// number of threads. Jobs differ in length, so a thread takes the next when it is free.
inline void run_jobs(Index count, Device device, Ranks& ranks, FunctionRef<void(Index job)> run) {
  const Index turns = ceil_div(std::max<Index>(count - ranks.rank(), 0), ranks.size());
  std::atomic<Index> next = 0;
  parallel_for(turns, device == Device::cpu ? 1 : turns, [&](Index /*begin*/, Index /*end*/) {
    try {
      for (Index turn = next++; turn < turns; turn = next++) run(ranks.rank() + (turn * ranks.size()));
    } catch (...) {
      next = turns;
      throw;
    }
  });
}

/// A fold, and its held-out rows as predicted by the network that trained on its others.
struct Judged {
  /// As that network read it.
  TrainingTable table;
  Fold fold;
  Prediction prediction;
};

template <class T>
struct CrossFitted {
  /// Not yet calibrated.
  Fitted<T> ensemble;
  TrainingTable table;
  std::vector<Judged> judged;
};

template <class T>
class CrossFit {
 public:
  /// With times, a fold's network has not seen the latest rows, so the members are trained afresh on all
  /// `rows`.
  CrossFit(const TrainingTable& table, const std::vector<Index>& rows, const std::vector<Fold>& folds,
           const Recipe& recipe, const Method<T>& method, Index members, Ranks& ranks)
      : table_(table),
        rows_(rows),
        folds_(folds),
        recipe_(recipe),
        method_(method),
        ranks_(ranks),
        members_(members),
        refits_(!table.dependence().times.empty()),
        networks_(refits_ ? std::ssize(folds) : members),
        survey_(survey_of(table, rows)) {}

  /// A job trains one network of one candidate.
  CrossFitted<T> run(bool shows_progress) {
    // This ensemble is discarded. Building it refuses what does not suit the method, before any training.
    ensemble_of(recipe_.candidates.front().network, survey_);
    const Index jobs = std::ssize(recipe_.candidates) * networks_;
    const auto turns = [&](Index count) {
      return ceil_div(std::max<Index>(count - ranks_.rank(), 0), ranks_.size());
    };
    ProgressBar bar(shows_progress && ranks_.rank() == 0, 0,
                    (turns(jobs) + turns(refits_ ? members_ : 0)) * recipe_.options.epochs.value_or(1));
    std::mutex drawing;
    Index done = 0;
    const auto advance = [&] {
      const std::lock_guard lock(drawing);
      bar.update(++done, {});
    };
    runs_.resize(jobs);
    run_jobs(jobs, recipe_.options.device, ranks_, [&](Index job) {
      runs_[job] =
          train(recipe_.candidates[job / networks_], job % networks_, fold_of(job % networks_), advance);
    });
    for (Index job = 0; job < jobs; ++job) share(runs_[job], recipe_.candidates[job / networks_], job);

    const Choice choice = choose_by_held_out_loss();
    const Candidate& candidate = recipe_.candidates[choice.candidate];
    std::vector<Run> members(runs_.begin() + (choice.candidate * networks_),
                             runs_.begin() + ((choice.candidate + 1) * networks_));
    std::vector<Judged> judged = judge(candidate, members, choice.checkpoint);
    if (refits_) {
      const Fold all{.train = rows_, .held_out = {rows_.back()}};
      members.assign(members_, {});
      run_jobs(members_, recipe_.options.device, ranks_,
               [&](Index member) { members[member] = train(candidate, member, all, advance); });
      for (Index member = 0; member < members_; ++member) share(members[member], candidate, member);
    }
    TrainingTable table = table_.with_clock(candidate.clock, rows_);
    Fitted<T> ensemble = ensemble_of(candidate.network, survey_for(table, rows_));
    std::vector<NamedTensor<T>> weights;
    for (const Run& member : members) {
      for (const auto& weight : at(member, choice.checkpoint).weights) weights.push_back(weight);
    }
    copy_all(weights, ensemble.learner->weights());
    return {std::move(ensemble), std::move(table), std::move(judged)};
  }

 private:
  struct Checkpoint {
    std::vector<NamedTensor<T>> weights;
    /// For its fold's `validation_rows`.
    Prediction prediction;
  };
  using Run = std::vector<Checkpoint>;

  /// A run with fewer checkpoints gives its last.
  static const Checkpoint& at(const Run& run, std::size_t checkpoint) {
    return run[std::min(checkpoint, run.size() - 1)];
  }

  /// A few groups make fewer folds than there are members.
  const Fold& fold_of(Index network) const { return folds_[network % folds_.size()]; }
  Index judged_count() const { return std::min(networks_, std::ssize(folds_)); }

  /// A fold's share of `most_in_all` rows.
  std::vector<Index> held_out_rows(const Fold& fold, Index most_in_all) const {
    std::vector<Index> rows = spread_over(std::ssize(fold.held_out), ceil_div(most_in_all, judged_count()));
    for (Index& row : rows) row = fold.held_out[row];
    return rows;
  }

  /// The rows that choose the candidate and the checkpoint. More would choose no better.
  std::vector<Index> validation_rows(const Fold& fold) const { return held_out_rows(fold, 20'000); }

  Survey survey_of(const TrainingTable& table, const std::vector<Index>& rows) const {
    Survey found = survey("training", Subset(table, rows), recipe_.options, alone());
    table.keep_size_of_flags(found.input.scaler);
    return found;
  }

  /// Members share their units. A network that is judged on the future takes its own from the past.
  Survey survey_for(const TrainingTable& table, const std::vector<Index>& rows) const {
    if (refits_) return survey_of(table, rows);
    Survey shared = survey_;
    shared.targets *= 1 - (1.0 / static_cast<double>(folds_.size()));
    return shared;
  }

  Fitted<T> ensemble_of(Mlp network, const Survey& units) const {
    Fitted<T> model{.recipe = describe_architecture(network), .input = units.input, .target = units.target};
    model.build(factory_of<T>(network), method_, recipe_.options.seed, members_);
    return model;
  }

  Fitted<T> member_of(Mlp network, const Survey& units, std::uint64_t seed) const {
    Fitted<T> model{.input = units.input, .target = units.target};
    model.learner = MethodAccess::learner(method_, factory_of<T>(network), model.network_spec(seed));
    return model;
  }

  Run train(const Candidate& candidate, Index network, const Fold& fold, FunctionRef<void()> advance) const {
    FitOptions options = recipe_.options;
    options.seed = Random(options.seed).fork(network).bits();
    options.batch_size = std::min(options.batch_size, std::ssize(fold.train));
    options.keep_best = false;
    options.calibrate = false;
    const Index rows_to_see = candidate.steps * options.batch_size;
    // A refit must have its checkpoints at the same steps as the folds, which have fewer rows.
    options.epochs = std::clamp<Index>(rows_to_see / std::ssize(refits_ ? rows_ : fold.train), 1,
                                       options.epochs.value_or(1));
    const TrainingTable table = table_.with_clock(candidate.clock, fold.train);
    const Survey units = survey_for(table, fold.train);
    Fitted<T> model = member_of(candidate.network, units, options.seed);
    const std::vector<Index> held_out = validation_rows(fold);
    Run run;
    options.on_epoch = [&](const Epoch& /*epoch*/) {
      run.push_back({clone_all(model.learner->weights()), predict_rows(model, table, held_out)});
      advance();
    };
    const Subset training = repeated(table, fold.train, rows_to_see / *options.epochs);
    Trainer<T>(model, training, Subset(table, held_out), options, units, alone()).run();
    for (Index skipped = *options.epochs; skipped < recipe_.options.epochs; ++skipped) advance();
    return run;
  }

  /// Gives every rank a job's checkpoints.
  void share(Run& run, const Candidate& candidate, Index job) const {
    if (ranks_.size() == 1) return;
    const auto root = static_cast<int>(job % ranks_.size());
    const Fitted<T> model = member_of(candidate.network, survey_, 0);
    run.resize(broadcast_from(ranks_, root, run.size()), {model.learner->weights(), {}});
    for (auto& [weights, prediction] : run) {
      for (auto& weight : weights) weight.tensor = broadcast_from(ranks_, root, weight.tensor);
      prediction = broadcast_from(ranks_, root, prediction);
    }
  }

  /// The NLL of the held-out rows once the variance is fitted to them, plus their NLL under a constant
  /// variance. The first term alone would forgive large errors that come with a large sigma.
  double held_out_loss(Index candidate, std::size_t checkpoint) const {
    HeldOutPoints points(table_.targets().shape(1));
    for (Index network = 0; network < judged_count(); ++network) {
      const Prediction& prediction = at(runs_[(candidate * networks_) + network], checkpoint).prediction;
      for (Index i = 0; const Index row : validation_rows(folds_[network]))
        add_row(points, prediction, i++, table_, row);
    }
    double total = 0;
    for (const auto& of_target : points) {
      if (of_target.empty()) continue;
      const std::vector<HeldOutError> errors = errors_of(of_target);
      double squares = 0;
      for (const HeldOutError& error : errors) squares += error.squared_error;
      total += fit_variance(errors).mean_nll(errors) + (std::log(squares) / 2) +
               recipe_.candidates[candidate].handicap;
    }
    return total;
  }

  struct Choice {
    Index candidate = 0;
    std::size_t checkpoint = 0;
  };

  Choice choose_by_held_out_loss() const {
    Choice best;
    double least_loss = infinity;
    for (Index candidate = 0; candidate < std::ssize(recipe_.candidates); ++candidate) {
      for (std::size_t checkpoint = 0; checkpoint < runs_[candidate * networks_].size(); ++checkpoint) {
        const double loss = held_out_loss(candidate, checkpoint);
        if (loss < least_loss) {
          best = {candidate, checkpoint};
          least_loss = loss;
        }
      }
    }
    return best;
  }

  std::vector<Judged> judge(const Candidate& candidate, const std::vector<Run>& runs,
                            std::size_t checkpoint) const {
    std::vector<Judged> all;
    for (Index network = 0; network < judged_count(); ++network) {
      Fold fold{folds_[network].train, held_out_rows(folds_[network], 100'000)};
      TrainingTable table = table_.with_clock(candidate.clock, fold.train);
      const Fitted<T> model = member_of(candidate.network, survey_for(table, fold.train), 0);
      copy_all(at(runs[network], checkpoint).weights, model.learner->weights());
      Prediction prediction = predict_rows(model, table, fold.held_out);
      all.push_back({std::move(table), std::move(fold), std::move(prediction)});
    }
    return all;
  }

  const TrainingTable& table_;
  const std::vector<Index>& rows_;
  const std::vector<Fold>& folds_;
  const Recipe& recipe_;
  const Method<T>& method_;
  Ranks& ranks_;
  Index members_;
  bool refits_;
  /// How many each candidate trains.
  Index networks_;
  Survey survey_;
  std::vector<Run> runs_;
};

}  // namespace posta::detail
