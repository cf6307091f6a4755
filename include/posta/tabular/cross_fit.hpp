#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "posta/data/folds.hpp"
#include "posta/tabular/blend_fit.hpp"
#include "posta/tabular/lesson.hpp"

// An ensemble in which each member is trained without a fold of the rows, and judged on it. Each candidate
// is first trained on two folds, or one at low effort, and only the promising go on to the others.
namespace posta::detail {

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

/// A fold, and its held-out rows as predicted by the member that trained on its others.
struct Judged {
  /// As that member read it.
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
  /// With times, a fold's member has not seen the latest rows, so the members are trained afresh on all
  /// `rows`. `table` has the effects that those show.
  CrossFit(const TrainingTable& table, const std::vector<Index>& rows, const std::vector<Fold>& folds,
           const std::vector<Candidate>& candidates, const Method<T>& method, const TableFitOptions& options,
           Ranks& ranks)
      : table_(table),
        rows_(rows),
        folds_(folds),
        candidates_(candidates),
        method_(method),
        options_(options),
        ranks_(ranks),
        refits_(!table.dependence().times.empty()),
        networks_(refits_ ? std::ssize(folds) : std::max(options.members, fewest_folds(rows, folds))),
        survey_(survey_of(table, rows)),
        runs_(candidates.size(), std::vector<Run>(networks_)),
        epochs_(std::ssize(candidates) * (networks_ + (refits_ ? options.members : 0)) * epochs_of_run),
        bar_(options.progress && ranks.rank() == 0, 0, epochs_) {}

  CrossFitted<T> run() {
    // This ensemble is discarded. Building it refuses what does not suit the method, before any training.
    const std::vector<double> whole(table_.targets().shape(1), 1);
    ensemble_of({{{"", candidates_.front().network, whole, whole}}}, survey_, options_.members);
    fold_tables_.assign(std::min(networks_, std::ssize(folds_)), table_);
    run_jobs(judged_count(), Device::cpu, alone(),
             [&](Index fold) { fold_tables_[fold] = table_.with_effects(folds_[fold].train); });

    std::vector<Pick> picks(candidates_.size());
    for (Index candidate = 0; Pick & pick : picks) pick.candidate = candidate++;
    // The earliest stretches of time would be no fair trial.
    const Index tried =
        refits_ ? networks_ : std::min<Index>(networks_, options_.effort == TableEffort::low ? 1 : 2);
    train(picks, 0, tried, false);
    if (tried < networks_) {
      picks = promising(at_best(picks, tried), tried);
      train(picks, tried, networks_, false);
    }
    const auto [chosen, blend] = best_blend(at_best(picks, networks_));
    const Clock clock = candidates_[chosen.front().candidate].clock;
    std::vector<Judged> judged = judge(chosen, blend, clock);
    if (refits_) train(chosen, 0, options_.members, true);

    TrainingTable table = table_.with_clock(clock, rows_);
    Fitted<T> ensemble = ensemble_of(blend, survey_for(table, rows_), options_.members);
    copy_all(weights_of(chosen, 0, options_.members), ensemble.learner->weights());
    return {std::move(ensemble), std::move(table), std::move(judged)};
  }

 private:
  using Run = std::vector<Snapshot<T>>;

  /// A candidate, and once it has been judged, its best snapshot and that one's loss.
  struct Pick {
    Index candidate = 0;
    std::optional<std::size_t> snapshot{};
    double loss = 0;
  };

  /// A few rows cannot both choose a blend and calibrate it, so even one member is judged on about 50.
  static Index fewest_folds(const std::vector<Index>& rows, const std::vector<Fold>& folds) {
    return std::min(ceil_div(50 * std::ssize(folds), std::ssize(rows)), std::ssize(folds));
  }

  /// A run that ended earlier gives its last.
  const Snapshot<T>& at(const Pick& pick, Index network) const {
    const Run& run = runs_[pick.candidate][network];
    return run[std::min(pick.snapshot.value_or(0), run.size() - 1)];
  }

  /// A few groups make fewer folds than there are members.
  Index judged_count() const { return std::ssize(fold_tables_); }

  /// A fold's share of `most_in_all` rows.
  std::vector<Index> held_out_rows(Index fold, Index most_in_all) const {
    return table_.to_judge_by(folds_[fold].held_out, ceil_div(most_in_all, judged_count()));
  }

  /// The rows that choose the snapshots and the blend. More would choose no better.
  std::vector<Index> validation_rows(Index fold) const { return held_out_rows(fold, 20'000); }

  Survey survey_of(const TrainingTable& table, const std::vector<Index>& rows) const {
    Survey found = survey("training", Subset(table, rows), {.batch_size = 256}, alone());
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

  Lesson lesson_for(Clock clock, Index network, bool on_all_rows) const {
    const Index fold = network % judged_count();
    const std::vector<Index>& rows = on_all_rows ? rows_ : folds_[fold].train;
    TrainingTable table = (on_all_rows ? table_ : fold_tables_[fold]).with_clock(clock, rows);
    Survey units = survey_for(table, rows);
    return {std::move(table), std::move(units), rows,
            on_all_rows ? std::vector{rows_.back()} : validation_rows(fold)};
  }

  Fitted<T> ensemble_of(const TableBlend& blend, const Survey& units, std::optional<Index> members) const {
    Fitted<T> model{.recipe = describe_architecture(blend), .input = units.input, .target = units.target};
    if (members) model.build({}, blended(method_, blend), options_.seed, members);
    if (!members) model.learner = std::make_unique<Blend<T>>(blend, method_, model.network_spec(0));
    return model;
  }

  std::vector<NamedTensor<T>> weights_of(const std::vector<Pick>& picks, Index first, Index end) const {
    std::vector<NamedTensor<T>> weights;
    for (Index network = first; network < end; ++network) {
      for (const Pick& pick : picks)
        std::ranges::copy(at(pick, network).weights, std::back_inserter(weights));
    }
    return weights;
  }

  void advance(Index epochs) {
    const std::lock_guard lock(drawing_);
    bar_.update(epochs_done_ += epochs, {});
    if (options_.on_progress)
      options_.on_progress(static_cast<double>(epochs_done_) / static_cast<double>(epochs_));
  }

  /// Trains the networks from `first` to `end` of each pick. More folds may move its best snapshot a little.
  void train(const std::vector<Pick>& picks, Index first, Index end, bool on_all_rows) {
    const Index count = end - first;
    const Index jobs = std::ssize(picks) * count;
    for (std::vector<Run>& runs : runs_) runs.resize(std::max(std::ssize(runs), end));
    const auto run_of = [&](Index job) -> Run& {
      return runs_[picks[job / count].candidate][first + (job % count)];
    };
    const Index epochs_at_end = epochs_done_ + (std::ssize(candidates_) * count * epochs_of_run);
    run_jobs(jobs, options_.device, ranks_, [&](Index job) {
      const Pick& pick = picks[job / count];
      const Index network = first + (job % count);
      Candidate candidate = candidates_[pick.candidate];
      candidate.options.seed = Random(options_.seed).fork(network).fork(pick.candidate).bits();
      candidate.options.device = options_.device;
      std::optional<std::size_t> last = pick.snapshot;
      if (last && !on_all_rows) *last += 1;
      run_of(job) = teach(lesson_for(candidate.clock, network, on_all_rows), candidate, method_, last,
                          [&] { advance(1); });
    });
    for (Index job = 0; job < jobs; ++job) share(run_of(job), candidates_[picks[job / count].candidate], job);
    advance(epochs_at_end - epochs_done_);
  }

  /// Gives every rank a job's snapshots.
  void share(Run& run, const Candidate& candidate, Index job) const {
    if (ranks_.size() == 1) return;
    const auto root = static_cast<int>(job % ranks_.size());
    const Fitted<T> model = untrained(candidate.network, survey_, method_, 0);
    run.resize(broadcast_from(ranks_, root, run.size()), {model.learner->weights(), {}});
    std::vector<Tensor<T>*> all_weights;
    std::vector<Tensor<double>*> all_parts;
    for (auto& [weights, prediction] : run) {
      for (auto& weight : weights) all_weights.push_back(&weight.tensor);
      for (const auto part : prediction_parts) all_parts.push_back(&(prediction.*part));
    }
    broadcast_all(ranks_, root, all_weights);
    broadcast_all(ranks_, root, all_parts);
  }

  /// Of the first `networks`.
  HeldOutPoints points_of(const Pick& pick, Index networks) const {
    HeldOutPoints points(table_.targets().shape(1));
    for (Index network = 0; network < std::min(networks, judged_count()); ++network) {
      const Prediction& whole = at(pick, network).prediction;
      const Prediction moments{whole.mean, whole.sigma, whole.epistemic_sigma};
      for (Index i = 0; const Index row : validation_rows(network))
        add_row(points, moments, i++, table_, row);
    }
    return points;
  }

  std::vector<Pick> at_best(std::vector<Pick> picks, Index networks) const {
    run_jobs(std::ssize(picks), Device::cpu, alone(), [&](Index i) {
      std::size_t count = 0;
      for (const Run& run : runs_[picks[i].candidate]) count = std::max(count, run.size());
      picks[i].loss = infinity;
      double least = infinity;
      for (std::size_t snapshot = 0; snapshot < count; ++snapshot) {
        Pick tried{picks[i].candidate, snapshot};
        tried.loss = held_out_loss(points_of(tried, networks));
        // An ensemble averages away some of what a member overfits, and so does best a little later.
        const double favoured = tried.loss - (0.03 * std::log(snapshot_epochs.at(snapshot)));
        if (favoured < least) std::tie(picks[i], least) = std::pair(tried, favoured);
      }
    });
    return picks;
  }

  struct Choice {
    std::vector<Pick> picks{};
    TableBlend blend{};
  };

  /// Leaves out the picks that get no share. Also returns the loss.
  std::pair<Choice, double> blend_of(const std::vector<Pick>& picks, Index networks) const {
    std::vector<HeldOutPoints> of_picks(picks.size());
    std::ranges::transform(picks, of_picks.begin(),
                           [&](const Pick& pick) { return points_of(pick, networks); });
    std::vector<BlendPart> parts(picks.size());
    HeldOutPoints points;
    for (Index target = 0; target < table_.targets().shape(1); ++target) {
      const BlendFit fit(of_picks, target);
      points.push_back(fit.points());
      for (std::size_t i = 0; i < parts.size(); ++i) {
        parts[i].mean_shares.push_back(fit.mean_shares[i]);
        parts[i].variance_weights.push_back(fit.variance_weights[i]);
      }
    }
    Choice choice;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      if (std::ranges::max(parts[i].mean_shares) + std::ranges::max(parts[i].variance_weights) == 0) continue;
      parts[i].name = candidates_[picks[i].candidate].name;
      parts[i].network = candidates_[picks[i].candidate].network;
      choice.picks.push_back(picks[i]);
      choice.blend.parts.push_back(parts[i]);
    }
    return {choice, held_out_loss(points)};
  }

  /// Those that the first folds would blend, or cannot tell from the best.
  std::vector<Pick> promising(std::vector<Pick> picks, Index networks) const {
    const std::vector<Pick> in_blend = blend_of(picks, networks).first.picks;
    const auto rows = static_cast<double>(validation_rows(0).size() * networks);
    const double limit = std::ranges::min(picks, {}, &Pick::loss).loss + (1 / std::sqrt(rows));
    std::erase_if(picks, [&](const Pick& pick) {
      return pick.loss > limit && std::ranges::count(in_blend, pick.candidate, &Pick::candidate) == 0;
    });
    return picks;
  }

  /// A blend's parts read the same inputs, and so must treat the clock alike.
  Choice best_blend(const std::vector<Pick>& picks) const {
    Choice best;
    double least_loss = infinity;
    for (const Clock clock : {Clock::held, Clock::ignored, Clock::followed}) {
      std::vector<Pick> alike = picks;
      std::erase_if(alike, [&](const Pick& pick) { return candidates_[pick.candidate].clock != clock; });
      if (alike.empty()) continue;
      auto [choice, loss] = blend_of(alike, networks_);
      // A random walk often seems to have a trend, so following one must cut the error by about 7%.
      if (clock == Clock::followed) loss += 0.15;
      if (loss < least_loss || best.picks.empty()) std::tie(best, least_loss) = std::pair(choice, loss);
    }
    return best;
  }

  std::vector<Judged> judge(const std::vector<Pick>& picks, const TableBlend& blend, Clock clock) const {
    std::vector<Judged> all(judged_count(), {table_, {}, {}});
    run_jobs(judged_count(), Device::cpu, alone(), [&](Index fold) {
      const Lesson lesson = lesson_for(clock, fold, false);
      const Fitted<T> model = ensemble_of(blend, lesson.units, std::nullopt);
      copy_all(weights_of(picks, fold, fold + 1), model.learner->weights());
      const std::vector<Index> rows = held_out_rows(fold, 100'000);
      all[fold] = {lesson.table, {lesson.rows, rows}, predict_rows(model, lesson.table, rows)};
    });
    return all;
  }

  const TrainingTable& table_;
  const std::vector<Index>& rows_;
  const std::vector<Fold>& folds_;
  const std::vector<Candidate>& candidates_;
  const Method<T>& method_;
  const TableFitOptions& options_;
  Ranks& ranks_;
  bool refits_;
  /// How many each candidate trains, unless it is dropped.
  Index networks_;
  Survey survey_;
  /// For each fold that is judged, with the effects that its training rows show.
  std::vector<TrainingTable> fold_tables_;
  /// [candidate][network].
  std::vector<std::vector<Run>> runs_;
  Index epochs_;
  ProgressBar bar_;
  std::mutex drawing_;
  Index epochs_done_ = 0;
};

}  // namespace posta::detail
