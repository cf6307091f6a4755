#pragma once

#include "posta/methods/point_learner.hpp"
#include "posta/methods/sampling.hpp"
#include "posta/ops/indexing.hpp"

namespace posta {

/// Test-time data augmentation (Wang et al., 2019): training by squared error, and the mean and spread of the
/// outputs for copies of an input with Gaussian noise.
struct Ttda {
  /// The sigma of the inputs' noise, in standardised units. 0 chooses it on validation data.
  double input_noise = 0;
  Index passes = 32;
  /// From image to image: half the copies are also flipped, and their outputs flipped back.
  bool flip_horizontally = false;
  bool flip_vertically = false;
};

namespace detail {

template <>
struct Fields<Ttda> {
  static constexpr const char* name = "ttda";

  static void each(auto& self, const auto& visit) {
    visit("input_noise", self.input_noise);
    visit("passes", self.passes);
    visit("flip_horizontally", self.flip_horizontally);
    visit("flip_vertically", self.flip_vertically);
  }
};

template <class T>
class TtdaLearner final : public PointLearner<T> {
 public:
  TtdaLearner(const Ttda& method, std::unique_ptr<Network<T>> network, const NetworkSpec& spec)
      : PointLearner<T>("ttda", std::move(network), method.input_noise, 1),
        method_(method),
        noisy_channels_(Tensor<T>::empty({spec.input_shape[-1]})) {
    require_passes("ttda", method.passes);
    if ((method.flip_horizontally || method.flip_vertically) &&
        (spec.input_shape.rank() != 3 || spec.target_shape.rank() != 3))
      fail("ttda: only images can be flipped, and a sample's input is ", spec.input_shape, " and its target ",
           spec.target_shape);
    for (Index channel = 0; channel < noisy_channels_.size(); ++channel)
      noisy_channels_(channel) = this->network().takes_noise(channel) ? 1 : 0;
  }

  bool noise_is_in_inputs() const override { return true; }

  bool predicts_rows_apart() const override { return false; }

  Estimate<T> predict(const Tensor<T>& inputs, Effort effort) const override {
    // Between epochs no noise has been chosen yet, and a guess would choose the epoch that best withstands
    // it.
    if (effort == Effort::quick && this->noise_is_open())
      return this->with_noise(this->network()(inputs, Context()).mean, this->noise().to(inputs.device()));
    const Tensor<T> sigmas = noisy_channels_.to(inputs.device()) * this->noise().to(inputs.device());
    return mix_draws<T>(method_.passes, effort, inputs.device(), [&](Index pass, Context& context) {
      const Tensor<T> copy = inputs + (sigmas * draw(Distribution::normal, inputs.shape(), inputs, context));
      const Tensor<T> mean = flipped(this->network()(flipped(copy, pass), Context()).mean, pass);
      return this->with_noise(mean, constant_like(mean, 0));
    });
  }

 private:
  Tensor<T> flipped(Tensor<T> images, Index pass) const {
    if (method_.flip_horizontally && pass % 2 == 1) images = reversed(images, 2);
    if (method_.flip_vertically && pass / 2 % 2 == 1) images = reversed(images, 1);
    return images;
  }

  Tensor<T> loss(const ReadyBatch<T>& batch, Context& context) const override {
    const Tensor<T> error = this->half_squared_error(batch, context);
    this->follow(batch, error);
    return error;
  }

  Ttda method_;
  Tensor<T> noisy_channels_;
};

template <>
struct LearnerOf<Ttda> : MadeAs<TtdaLearner> {};

}  // namespace detail
}  // namespace posta
