#pragma once

#include <cstdint>

#include "posta/core/random.hpp"
#include "posta/tensor/tensor.hpp"

namespace posta {

enum class Mode : std::uint8_t {
  /// No dropout; batch norm uses its running statistics.
  predict,
  /// Dropout; batch norm uses the batch's statistics and updates its running ones.
  train,
  /// Dropout, with batch norm as in `predict`: for Monte Carlo dropout.
  sample
};

template <class T>
class Dropout;

/// The mode and random stream of a forward pass. Layers keep neither, so a const module can serve many
/// threads; each thread that draws needs a context of its own.
class Context {
 public:
  /// For prediction.
  Context() = default;

  explicit Context(Mode mode, std::uint64_t seed = 0, Device device = Device::cpu)
      : mode_(mode), seed_(seed), step_key_(Tensor<std::uint64_t>::empty({}, device)) {
    set_step(0);
  }

  // A copy would repeat the original's masks.
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  Mode mode() const { return mode_; }

  /// Every pass draws fresh masks anyway. After this call they depend on the seed and `step` alone, which is
  /// what lets a run resume.
  void set_step(Index step) {
    if (step_key_.defined())
      step_key_.fill(detail::stream_for(detail::Purpose::dropout, seed_).fork(step).bits());
    sites_used_ = 0;
  }

 private:
  template <class T>
  friend class Dropout;

  Mode mode_ = Mode::predict;
  std::uint64_t seed_ = 0;
  Tensor<std::uint64_t> step_key_;
  mutable std::uint64_t sites_used_ = 0;
};

}  // namespace posta
