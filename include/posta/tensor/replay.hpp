#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "posta/tensor/tape.hpp"

namespace posta {
namespace detail {

using HostWork = std::vector<std::function<void()>>;

/// Valid while this thread records a step.
inline thread_local HostWork* work_after_replay = nullptr;

/// Does the work now, or if a step is being recorded, after each replay of it.
inline void outside_recording(std::function<void()> work) {
  if (recording_pool == nullptr) return work();
  work_after_replay->push_back(std::move(work));
}

inline constexpr std::size_t most_replayed_cases = 32;

struct ReplayAccess {
  /// For a step that also reads tensors which `variant` stands for. Each variant is recorded apart.
  template <class Kind>
  static void run(Kind& replay, const typename Kind::Inputs& inputs, const void* variant) {
    replay.run(inputs, variant);
  }
};

}  // namespace detail

/// Runs a step, such as forward, backward and the optimiser's. On a GPU it records the step as a CUDA graph
/// when it meets the inputs' shapes a second time, and from then on replays that, which spares starting each
/// kernel. The step's C++ then no longer runs: its branches and numbers stay as they were recorded.
template <class T = float>
class Replay {
  using Inputs = std::vector<Tensor<T>>;

 public:
  /// What the step uses besides its inputs must outlive this, and change only in place.
  explicit Replay(std::function<Tensor<T>(const Inputs&)> step) : step_(std::move(step)) {}
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;

  /// The step's result, without history. The next call may write over it, and over the step's gradients.
  /// Inputs may be undefined.
  Tensor<T> operator()(const Inputs& inputs) { return run(inputs, nullptr); }

 private:
  friend struct detail::ReplayAccess;

  Tensor<T> run(const Inputs& inputs, const void* variant) {
    const bool is_nested = detail::ClearedLeaves<T>::current != nullptr || detail::recording_pool != nullptr;
    if (is_nested) return step_(inputs).detach();
    const detail::ClearedLeaves<T> cleared;
    if (!are_on_gpu(inputs)) return step_(inputs).detach();
    const auto known = std::ranges::find_if(
        cases_, [&](const Case& one) { return one.variant == variant && one.fits(inputs); });
    if (known == cases_.end()) return run_first(inputs, variant);
    if (!known->affordable) return step_(inputs).detach();

    if (!known->replay) record(*known, cleared);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].defined()) known->inputs[i].copy_from(inputs[i]);
    }
    known->replay();
    for (const auto& [leaf, gradient] : known->gradients) leaf->leaf_gradient = gradient;
    for (const auto& work : known->afterwards) work();
    return known->result;
  }

  struct Case {
    Inputs inputs;
    const void* variant;
    bool affordable = false;
    std::function<void()> replay{};
    detail::HostWork afterwards{};
    Tensor<T> result{};
    std::vector<std::pair<std::shared_ptr<detail::Node<T>>, Tensor<T>>> gradients{};

    bool fits(const Inputs& others) const {
      return std::ranges::equal(inputs, others, [](const Tensor<T>& a, const Tensor<T>& b) {
        return a.defined() == b.defined() && a.shape() == b.shape();
      });
    }
  };

  static bool are_on_gpu(const Inputs& inputs) {
    const bool any = std::ranges::count(inputs, Device::cuda, &Tensor<T>::device) > 0;
    for (const Tensor<T>& input : inputs) {
      if (input.requires_grad())
        detail::fail("Replay: an input requires a gradient, which a replay cannot give it");
      if (any && input.defined() && input.device() == Device::cpu) detail::devices_differ("Replay");
    }
    return any;
  }

  /// The first run is not recorded, because cuBLAS and cuDNN make their plans in it.
  Tensor<T> run_first(const Inputs& inputs, const void* variant) {
    if (cases_.size() == detail::most_replayed_cases) return step_(inputs).detach();
    Case fresh{inputs, variant};
    for (Tensor<T>& input : fresh.inputs) {
      if (input.defined()) input = input.clone();
    }
    Tensor<T> result = step_(fresh.inputs).detach();
    // What the step used now lies idle, and a recording would keep as much for itself. A step that fills
    // the GPU has long kernels, and so little to gain.
    fresh.affordable =
        4 * detail::block_cache(Device::cuda).idle_bytes() <= detail::accelerator().free_bytes();
    cases_.push_back(std::move(fresh));
    return result;
  }

  void record(Case& known, const detail::ClearedLeaves<T>& cleared) {
    const detail::PoolScope pooled(*pool_);
    known.afterwards.clear();
    detail::work_after_replay = &known.afterwards;
    known.replay = detail::accelerator().record([&] { known.result = step_(known.inputs).detach(); });
    for (const auto& leaf : cleared.leaves) known.gradients.emplace_back(leaf, leaf->leaf_gradient);
  }

  std::function<Tensor<T>(const Inputs&)> step_;
  /// Cases never run at once, so they share one pool.
  std::shared_ptr<detail::BlockPool> pool_ = std::make_shared<detail::BlockPool>();
  std::vector<Case> cases_;
};

}  // namespace posta
