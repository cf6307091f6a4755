#pragma once

#include <cstdint>

#include "posta/core/random.hpp"
#include "posta/tensor/ranks.hpp"

namespace posta {

enum class Mode : std::uint8_t {
  /// No dropout; batch norm uses its running statistics.
  predict,
  /// Dropout; batch norm uses the batch's statistics and updates its running ones.
  train,
  /// Dropout, with batch norm as in `predict`: for Monte Carlo dropout.
  sample
};

class Context;

namespace detail {

struct ContextAccess;

/// What a method changes in a forward pass of any network.
struct Intervention {
  virtual ~Intervention() = default;
};

/// A policy takes the place of every dropout layer, whatever the layer's own probability.
template <class T>
struct DropoutPolicy : Intervention {
  virtual Tensor<T> apply(const Tensor<T>& x, const Shape& mask_shape, const Context& context) = 0;
};

/// Asks that sigma pass no gradient to the features.
struct SigmaApart : Intervention {
  bool honoured = false;
};

}  // namespace detail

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
  friend struct detail::ContextAccess;

  Mode mode_ = Mode::predict;
  std::uint64_t seed_ = 0;
  Tensor<std::uint64_t> step_key_;
  mutable std::uint64_t sites_used_ = 0;
  detail::Intervention* intervention_ = nullptr;
  detail::Share share_;
};

namespace detail {

struct ContextAccess {
  static auto& share(auto& context) { return context.share_; }

  static void intervene(Context& context, Intervention* intervention) {
    context.intervention_ = intervention;
  }

  template <class Kind>
  static Kind* intervention(const Context& context) {
    return context.intervention_ == nullptr ? nullptr : dynamic_cast<Kind*>(context.intervention_);
  }

  /// The pass's next draw, from element `first` on, by a task such as `Noise`.
  template <template <class> class Task, class T>
  static Tensor<T> draw(const char* operation, const Context& context, const Tensor<T>& like,
                        const Shape& shape, Index first, auto parameter) {
    auto values = Tensor<T>::empty(shape, common_device(operation, like, context.step_key_));
    launch_each(values.device(), values.size(),
                Task<T>{context.step_key_.data(), context.sites_used_++, first, parameter, values.data()});
    return values;
  }
};

/// Random draws on the device of `like`. A row's draws are the same whichever rank has it.
template <class T>
Tensor<T> draw(Distribution distribution, const Shape& shape, const Tensor<T>& like, const Context& context) {
  const Index first = ContextAccess::share(context).before(shape.size());
  return ContextAccess::draw<Noise>("a random draw", context, like, shape, first, distribution);
}

/// Draws that all of a batch's rows have in common.
template <class T>
Tensor<T> draw_once(Distribution distribution, const Shape& shape, const Tensor<T>& like,
                    const Context& context) {
  return ContextAccess::draw<Noise>("a random draw", context, like, shape, 0, distribution);
}

}  // namespace detail

}  // namespace posta
