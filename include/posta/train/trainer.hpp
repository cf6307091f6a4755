#pragma once

#include <algorithm>
#include <vector>

#include "posta/train/batches.hpp"
#include "posta/train/calibrate.hpp"
#include "posta/train/checkpoint.hpp"
#include "posta/train/progress.hpp"
#include "posta/train/steps.hpp"
#include "posta/train/validation.hpp"

namespace posta::detail {

/// What only the library's own callers may ask of a run.
struct TrainerOptions {
  /// By default an epoch is a pass over the data.
  std::optional<Index> steps_per_epoch{};
  /// Prepares small, fixed data once. `fit` does not, as a callback may change a user's tensors.
  bool keeps_data_on_cpu = false;
  /// The run then only scales sigma.
  bool caller_calibrates = false;
};

/// One run of `fit`.
template <class T>
class Trainer {
  using Watch = WatchStep<T>;

 public:
  Trainer(Fitted<T>& model, const Dataset& train, const Dataset& validation, const FitOptions& options,
          const Survey& data, Ranks& ranks, const TrainerOptions& own = {})
      : model_(model),
        ranks_(ranks),
        train_(train),
        validation_(validation),
        options_(for_its_optimizer(options, model.learner->has_own_optimizer())),
        own_(own),
        steps_per_epoch_(own.steps_per_epoch.value_or(ceil_div(train.size(), options.batch_size))),
        epochs_(options.epochs.value_or(std::max<Index>(ceil_div(5000, steps_per_epoch_), 10))),
        steps_(epochs_ * steps_per_epoch_),
        constant_error_(data.constant_error) {
    require_same_model(ranks, model);
    model.calibration = nullptr;
    model.to(options.device);
    model.learner->start(options_, {.steps = steps_, .targets = data.targets});
    run_.data_moments = data.moments;
    run_.watch = Tensor<double>::zeros({Watch::count}, model.device);
    run_.best_weights = clone_all(model.learner->weights());
    if (const double decay = options_.average_decay.value_or(0); decay > 0)
      run_.average.emplace(model.learner->weights(), WeightAverageOptions{decay});
    run_.options = run_settings(options_, {.epochs = epochs_,
                                           .training_rows = train.size(),
                                           .validation_rows = validation.size(),
                                           .precision = precision_name<T>,
                                           .has_own_optimizer = model.learner->has_own_optimizer()});
  }

  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;
  ~Trainer() { model_.learner->finish(); }

  History run() {
    std::optional<Claim> claim;
    if (leads() && !options_.checkpoint.empty()) claim.emplace(options_.checkpoint);
    const RecordingScope record_gradients(true);
    const int teams = model_.learner->spread(ranks_.rank(), ranks_.size());
    const std::unique_ptr<Ranks> team = teams > 1 ? ranks_.team(teams) : nullptr;
    Batches<T> batches(model_, train_, options_, team ? *team : ranks_, own_.keeps_data_on_cpu);
    model_.learner->check([&] { return batches.at(0).inputs; });
    if (options_.resume) {
      load_checkpoint(options_.checkpoint, steps_per_epoch_, model_, run_, ranks_);
    } else {
      if (leads()) set_aside_earlier_checkpoint(options_.checkpoint);
      swap_average();
      write_checkpoint();
    }
    swap_average();

    ProgressBar bar(options_.progress && leads(), run_.step, steps_);
    while (run_.step < steps_ && !out_of_patience() && !stop_requested()) {
      take_step(batches.at(run_.step));
      if (run_.step % steps_per_epoch_ == 0) end_epoch();
      bar.update(run_.step, run_.history);
      if (options_.on_progress)
        options_.on_progress(static_cast<double>(run_.step) / static_cast<double>(steps_));
    }
    run_.history.interrupted = run_.step < steps_ && !out_of_patience();
    require_finite_steps();
    gather_model();
    write_checkpoint();
    settle_weights();
    return run_.history;
  }

 private:
  /// Whether this is the rank that writes and shows progress.
  bool leads() const { return ranks_.rank() == 0; }

  bool stop_requested() const {
    return sum_over(ranks_, options_.stop != nullptr && *options_.stop ? 1 : 0) > 0;
  }

  bool out_of_patience() const {
    return options_.patience > 0 &&
           std::ssize(run_.history.epochs) - run_.history.best_epoch >= options_.patience;
  }

  void step_on_gpu(const ReadyBatch<T>& batch) {
    const bool replays = options_.replay.value_or(model_.learner->is_replayable());
    const auto* planning = dynamic_cast<const PlanningNetwork<T>*>(&model_.learner->network());
    // A user's method may give the network other inputs than those that were planned for.
    if (planning != nullptr && !model_.recipe.contains(custom_key))
      return gpu_steps_.take(batch, replays, *planning);
    gpu_steps_.take(batch, replays && model_.input_device() == Device::cuda);
  }

  Tensor<T> watched_step(const ReadyBatch<T>& batch) {
    Tensor<T> loss = model_.learner->step(batch);
    if (run_.average) run_.average->update();
    Tensor<double> norms;
    for (const auto* optimizer : model_.learner->optimizers()) {
      const Tensor<double> norm = view(OptimizerAccess::scalars(*optimizer), {}, StepScalars::norm);
      norms = norms.defined() ? map("fit", math::Add{}, norms, norm) : norm;
    }
    if (ranks_.size() > 1) {
      norms = norms.clone();
      ranks_.sum(norms);
      ranks_.sum(loss);
    }
    launch_each(model_.device, 1, Watch{loss.data(), norms.data(), run_.watch.data()});
    return loss;
  }

  void take_step(const ReadyBatch<T>& batch) {
    model_.learner->schedule(run_.step, epoch_);
    if (model_.device == Device::cuda && ranks_.size() == 1) {
      step_on_gpu(batch);
    } else {
      watched_step(batch);
    }
    // Reading waits for the device, so it is done only now and then.
    if (++run_.step % (model_.device == Device::cpu ? 32 : 256) == 0) require_finite_steps();
  }

  Tensor<double> watched(int position) const { return view(run_.watch, {}, position); }

  void require_finite_steps() const {
    const auto step = static_cast<Index>(watched(Watch::first_bad_step).item());
    if (step != 0) diverged("the loss or its gradient is not finite at step ", step);
  }

  [[noreturn]] void diverged(const char* what, Index step) const {
    const std::string kept =
        options_.checkpoint.empty() ? "" : "; the last good checkpoint is " + options_.checkpoint.string();
    const bool is_custom = model_.recipe.contains(custom_key);
    fail<DivergenceError>(
        "fit: ", what, step, " of ", steps_, "; try a lower learning rate",
        is_custom ? ", or look for a logarithm, root or quotient out of range in your own loss or method"
                  : "",
        kept);
  }

  /// A run can blow up and stay finite, as sigma grows to match.
  void warn_of_failure() const {
    const double error = run_.history.result.validation_mae;
    if (!leads() || run_.history.interrupted || error <= 3 * constant_error_) return;
    warn("fit: the validation MAE is ", error, ", far worse than a constant's; try a lower learning rate, ",
         "clipping by max_grad_norm, or standardised targets");
  }

  void score(Epoch& epoch, Effort effort) const {
    if (!validate(model_, validation_, options_, ranks_, effort, epoch)) {
      diverged("a validation prediction is not finite, or its sigma not positive, after step ", run_.step);
    }
  }

  void swap_average() {
    if (run_.average) run_.average->swap();
  }

  /// Leaves on every rank the weights that are to predict: every team's, and averaged.
  void gather_model() {
    model_.learner->collect(ranks_);
    if (!run_.average) return;
    swap_average();
    model_.learner->collect(ranks_);
  }

  void end_epoch() {
    require_finite_steps();
    // The rate has fallen to 0, which leaves no noise to average out, and the average only lags.
    if (run_.average && run_.step == steps_) AverageAccess::catch_up(*run_.average);
    gather_model();
    History& history = run_.history;
    epoch_.number = std::ssize(history.epochs) + 1;
    epoch_.step = run_.step;
    epoch_.train_loss = watched(Watch::loss_sum).item() / static_cast<double>(steps_per_epoch_);
    watched(Watch::loss_sum).fill(0);
    score(epoch_, Effort::quick);
    if (history.best_epoch == 0 ||
        epoch_.validation_nll < history.epochs[history.best_epoch - 1].validation_nll) {
      history.best_epoch = epoch_.number;
      copy_all(model_.learner->weights(), run_.best_weights);
    }
    history.epochs.push_back(epoch_);
    if (epoch_.number % options_.checkpoint_every == 0) write_checkpoint();
    if (options_.on_epoch) options_.on_epoch(epoch_);
    swap_average();
  }

  void write_checkpoint() {
    if (!leads() || options_.checkpoint.empty() || checkpoint_step_ == run_.step) return;
    // So that the checkpoint, opened as a model, is calibrated as of its last epoch.
    model_.sigma_scale =
        options_.calibrate && !run_.history.epochs.empty() ? run_.history.epochs.back().sigma_scale : 1;
    save_checkpoint(options_.checkpoint, model_, run_);
    checkpoint_step_ = run_.step;
  }

  void settle_weights() {
    History& history = run_.history;
    if (!history.epochs.empty()) {
      history.result = options_.keep_best ? history.epochs[history.best_epoch - 1] : history.epochs.back();
      if (options_.keep_best) copy_all(run_.best_weights, model_.learner->weights());
    }
    if (const auto search = model_.learner->noise_search()) search(model_, validation_, options_, ranks_);
    score(history.result, Effort::full);
    warn_of_failure();
    model_.sigma_scale = options_.calibrate ? history.result.sigma_scale : 1;
    if (options_.calibrate && !own_.caller_calibrates && (options_.novelty || options_.calibrate_shape))
      model_.calibration =
          std::make_shared<const Calibration>(Calibrator<T>(model_, train_, validation_, options_).run());
  }

  Fitted<T>& model_;
  Ranks& ranks_;
  const Dataset& train_;
  const Dataset& validation_;
  FitOptions options_;
  TrainerOptions own_;
  Index steps_per_epoch_;
  Index epochs_;
  Index steps_;
  double constant_error_;
  RunState<T> run_;
  Epoch epoch_;
  GpuSteps<T> gpu_steps_{[this](const ReadyBatch<T>& batch) { return watched_step(batch); }};
  Index checkpoint_step_ = -1;
};

}  // namespace posta::detail
