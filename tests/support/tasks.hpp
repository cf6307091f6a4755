#pragma once

#include <functional>
#include <string>
#include <vector>

#include "posta/posta.hpp"
#include "support/checks.hpp"

// The five tasks' networks, small, on random data.
namespace test {

template <class T>
struct Task {
  std::string name;
  posta::TensorDataset data;
  std::function<posta::Model<T>(const posta::Dataset& train, const posta::Dataset& validation,
                                const posta::FitOptions&, const posta::Method<T>&)>
      fit;

  posta::Model<T> trained(const posta::FitOptions& options, const posta::Method<T>& method = posta::Annealing{
                                                                .prior = posta::Prior::laplace()}) const {
    return fit(data, data, options, method);
  }
};

inline double gap_between(const posta::Prediction& a, const posta::Prediction& b) {
  double largest = 0;
  for (const auto part : posta::detail::prediction_parts) {
    if ((a.*part).defined() != (b.*part).defined()) return infinity;
    if ((a.*part).defined()) largest = std::max(largest, gap(a.*part, b.*part));
  }
  return largest;
}

template <class T>
double gap_between(const posta::Model<T>& a, const posta::Model<T>& b, const posta::TensorDataset& data) {
  return gap_between(a.predict(data.inputs()), b.predict(data.inputs()));
}

/// Eleven rows make batches of two sizes, which each come often enough to be recorded and replayed.
inline posta::FitOptions brief_run(posta::Device device) {
  return {.epochs = 3, .batch_size = 4, .lr = 0.01, .keep_best = false, .device = device};
}

/// Defined for float and double, in one file, since it is slow to compile.
template <class T>
std::vector<Task<T>> five_tasks();

}  // namespace test
