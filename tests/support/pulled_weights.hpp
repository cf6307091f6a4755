#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "posta/posta.hpp"
#include "support/checks.hpp"
#include "support/files.hpp"

// The twin of the problem in fixtures/make_optimizers.py.
namespace test {

inline constexpr posta::Index pulled_steps = 12;
inline constexpr posta::SoapOptions pulled_soap{.lr = 0.05,
                                                .beta1 = 0.8,
                                                .beta2 = 0.9,
                                                .eps = 1e-3,
                                                .weight_decay = 0.1,
                                                .max_grad_norm = 16,
                                                .precondition_frequency = 3,
                                                .block_size = 6};

inline posta::MuonOptions pulled_muon() {
  return {.lr = 0.05, .momentum = 0.8, .beta2 = 0.9, .eps = 1e-3, .weight_decay = 0.1, .max_grad_norm = 16};
}

/// Weights of many shapes, which each step pulls towards new targets.
template <class T>
class PulledWeights : public posta::Module<T> {
  using Tensor = posta::Tensor<T>;

 public:
  explicit PulledWeights(posta::Device device = posta::Device::cpu) : device_(device) {
    for (const std::string& name : file_.names()) {
      if (name.starts_with("start/")) this->add_parameter(name.substr(6), file_.get<T>(name));
    }
    this->to(device);
  }

  /// On a GPU the steps are replayed.
  void train(posta::Optimizer<T>& optimizer, posta::WeightAverage<T>& average, posta::Index begin,
             posta::Index end) const {
    const auto weights = this->parameters();
    posta::Replay<T> take_step([&](const std::vector<Tensor>& targets) {
      optimizer.zero_grad();
      for (std::size_t i = 0; i < weights.size(); ++i)
        (0.5 * sum(square(weights[i].tensor - targets[i]))).backward();
      optimizer.step();
      average.update();
      return targets.front();
    });
    for (posta::Index step = begin; step < end; ++step) {
      std::vector<Tensor> targets(weights.size());
      std::ranges::transform(weights, targets.begin(), [&](const auto& weight) {
        const Tensor all = file_.get<T>("targets/" + weight.name);
        return reshape(slice(all, 0, step, step + 1), weight.tensor.shape()).to(device_);
      });
      take_step(targets);
    }
  }

  Tensor flat() const {
    std::vector<Tensor> parts;
    for (const auto& weight : this->parameters()) parts.push_back(reshape(weight.tensor.detach(), {-1}));
    return concat(parts, 0);
  }

  double gap_from(const std::string& result) const {
    double largest = 0;
    for (const auto& weight : this->parameters())
      largest = std::max(largest, gap(weight.tensor, file_.get<double>(result + '/' + weight.name)));
    return largest;
  }

 private:
  posta::SafeTensors file_ = posta::SafeTensors::load(fixture("optimizers.safetensors"));
  posta::Device device_;
};

}  // namespace test
