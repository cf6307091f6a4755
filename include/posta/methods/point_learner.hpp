#pragma once

#include "posta/methods/network_learner.hpp"
#include "posta/train/noise_level.hpp"

namespace posta::detail {

/// For the methods that train only a mean, by squared error, and leave the network's own sigma unused. Each
/// has a level of noise, in standardised units: the one given, or if that is 0, one chosen on validation
/// data.
template <class T>
class PointLearner : public NetworkLearner<T> {
 public:
  std::vector<Tensor<T>> open_noise_levels() const override {
    return open_ ? std::vector{noise_} : std::vector<Tensor<T>>();
  }

  NoiseSearch<T> noise_search() const override { return &choose_noise_level<T>; }

 protected:
  PointLearner(const char* name, std::unique_ptr<Network<T>> network, double noise, double first_guess)
      : NetworkLearner<T>(std::move(network)),
        open_(noise == 0),
        noise_(this->state().add_buffer("noise",
                                        Tensor<T>::full({}, static_cast<T>(open_ ? first_guess : noise)))) {
    require_within(name, "noise", noise, 0);
  }

  const Tensor<T>& noise() const { return noise_; }
  bool noise_is_open() const { return open_; }

  Tensor<T> half_squared_error(const ReadyBatch<T>& batch, const Context& context) const {
    return mean_over(batch, 0.5 * square(this->fitted_to(batch, context).mean - batch.targets));
  }

  /// Until validation data chooses the noise, it follows the training error.
  void follow(const ReadyBatch<T>& batch, const Tensor<T>& half_squared_error) const {
    if (open_)
      noise_.copy_from(sqrt((0.98 * square(noise_)) + (0.04 * batch.mean_of_all(half_squared_error))));
  }

  /// A mean with no sigma but `noise` and the least that a head gives.
  static Estimate<T> with_noise(const Tensor<T>& mean, const Tensor<T>& noise) {
    return {mean, broadcast_to(sqrt(square(noise) + (sigma_floor * sigma_floor)), mean.shape())};
  }

 private:
  bool open_;
  const Tensor<T>& noise_;
};

}  // namespace posta::detail
