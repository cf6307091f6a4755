#pragma once

#include <functional>
#include <list>

#include "posta/nn/plan.hpp"
#include "posta/tensor/replay.hpp"
#include "posta/train/learner.hpp"

namespace posta::detail {

/// Takes the steps of a run on one GPU, and replays them if that is allowed.
template <class T>
class GpuSteps {
  using Step = std::function<Tensor<T>(const ReadyBatch<T>&)>;

 public:
  explicit GpuSteps(Step step) : step_(std::move(step)) {}
  GpuSteps(const GpuSteps&) = delete;
  GpuSteps& operator=(const GpuSteps&) = delete;

  void take(const ReadyBatch<T>& batch, bool replays) {
    replays ? replay_({batch.inputs, batch.targets, batch.mask}) : step_(batch);
  }

  /// Batches are padded even if they are not replayed, so that both ways give the same model.
  void take(const ReadyBatch<T>& batch, bool replays, const PlanningNetwork<T>& network) {
    Plan<T> plan = network.plan(batch.inputs, true);
    const auto known = std::ranges::find_if(plans_, [&](const Plan<T>& one) { return one.fits(plan); });
    if (known != plans_.end()) {
      known->copy_from(plan);
      return replay_planned(batch, *known);
    }
    plan = std::move(plan).to(Device::cuda);
    if (replays && plans_.size() < most_replayed_cases)
      return replay_planned(batch, plans_.emplace_back(plan));
    const typename PlanningNetwork<T>::Given given(plan);
    step_(batch);
  }

 private:
  void replay_planned(const ReadyBatch<T>& batch, const Plan<T>& plan) {
    const typename PlanningNetwork<T>::Given given(plan);
    inputs_on_cpu_ = batch.inputs;
    ReplayAccess::run(replay_, {{}, batch.targets, batch.mask}, &plan);
  }

  Step step_;
  /// One of each size, on the device, where recordings read them.
  std::list<Plan<T>> plans_;
  Tensor<T> inputs_on_cpu_;
  Replay<T> replay_{[this](const std::vector<Tensor<T>>& batch) {
    return step_({batch[0].defined() ? batch[0] : inputs_on_cpu_, batch[1], batch[2]});
  }};
};

}  // namespace posta::detail
