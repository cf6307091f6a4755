#pragma once

#include "posta/methods/annealing.hpp"

namespace posta {

/// The Gaussian negative log-likelihood alone: annealing with both temperatures off.
struct Nll {
  Prior prior{};
};

namespace detail {

template <>
struct Fields<Nll> {
  static constexpr const char* name = "nll";

  static void each(auto& self, const auto& visit) { visit("prior", self.prior); }
};

template <>
struct LearnerOf<Nll> {
  template <class T>
  static std::unique_ptr<Learner<T>> make(const Nll& method, const NetworkFactory<T>& factory,
                                          const NetworkSpec& spec) {
    const Annealing cold{
        .t2 = TemperatureSchedule::off(), .t3 = TemperatureSchedule::off(), .prior = method.prior};
    return LearnerOf<Annealing>::make(cold, factory, spec);
  }
};

}  // namespace detail
}  // namespace posta
