#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "posta/kernels/precondition.hpp"
#include "posta/optim/optimizer.hpp"

namespace posta::detail {

/// A stack of matrices [count, rows, columns], to be read as they are or transposed.
template <class T>
struct Stack {
  const Tensor<T>& matrices;
  bool transposed = false;

  Index rows() const { return matrices.shape(transposed ? 2 : 1); }
  Index columns() const { return matrices.shape(transposed ? 1 : 2); }
};

template <class T>
Stack<T> transposed(const Tensor<T>& matrices) {
  return {matrices, true};
}

template <class T>
[[gnu::noinline]] Tensor<T> product(const Stack<T>& left, const Stack<T>& right) {
  const Index count = left.matrices.shape(0);
  auto result = Tensor<T>::empty({count, left.rows(), right.columns()}, left.matrices.device());
  launch(result.device(), Gemm<T>{{left.matrices.data(), left.transposed},
                                  {right.matrices.data(), right.transposed},
                                  result.data(),
                                  left.rows(),
                                  right.columns(),
                                  left.columns(),
                                  count});
  return result;
}

/// What SOAP and Muon share: some weights move in a direction that is worked out from their whole gradient,
/// and the rest as in AdamW. Nothing here reads from the device, so a step can be replayed.
template <class T>
class MatrixOptimizer : public Optimizer<T> {
 protected:
  /// `decay` is that of the running mean which `direction` keeps.
  MatrixOptimizer(const char* name, std::vector<NamedTensor<T>> parameters, double lr, double max_grad_norm,
                  const math::AdamRule& adam, double decay)
      : Optimizer<T>(std::move(parameters), {"exp_avg", "exp_avg_sq"}, lr, max_grad_norm),
        adam_(adam),
        decay_(decay) {
    require_within(name, "beta2", adam.beta2, 0, 1);
    require_within(name, "eps", adam.eps, 0);
    require_within(name, "weight_decay", adam.decoupled_decay, 0);
  }

  virtual bool is_matrix(std::size_t index) const = 0;
  /// What a parameter is to lose, times the rate. Several threads call this at once. In a skipped step the
  /// gradient and `share` are 0, and the state must stay as it is.
  virtual Tensor<T> direction(std::size_t index, const Tensor<T>& gradient, const Tensor<T>& share) = 0;

  const std::vector<NamedTensor<T>>& parameters() const { return this->parameters_; }
  const Tensor<T>& exp_avg(std::size_t index) const { return this->state_[2 * index].tensor; }
  std::vector<NamedTensor<T>>& state() { return this->state_; }

  void replace_by_adam_direction(std::size_t index, const Tensor<T>& gradient) {
    const Trained<T> trained{gradient.data(),
                             gradient.data(),
                             gradient.size(),
                             {exp_avg(index).data(), this->state_[(2 * index) + 1].tensor.data()}};
    const math::AdamRule undecayed{adam_.beta1, adam_.beta2, adam_.eps, 0, 0};
    this->apply(math::AdamDirectionRule{undecayed}, {&trained, 1});
  }

  /// Most layers' products are too small to share among threads, so where there are enough layers, and
  /// `device` is the CPU, the threads share those.
  void for_each_matrix(Device device, FunctionRef<void(std::size_t)> work) const {
    std::vector<std::pair<std::size_t, Index>> middles;
    Index total = 0;
    Index largest = 0;
    for (std::size_t index = 0; index < parameters().size(); ++index) {
      if (!is_matrix(index)) continue;
      const Index size = parameters()[index].tensor.size();
      middles.emplace_back(index, total + (size / 2));
      total += size;
      largest = std::max(largest, size);
    }
    const bool shares = device == Device::cpu && largest * num_threads() <= total;
    parallel_for(total, shares ? 4096 : total, [&](Index begin, Index end) {
      for (const auto& [index, middle] : middles) {
        if (middle >= begin && middle < end) work(index);
      }
    });
  }

 private:
  void end_step(std::span<const Trained<T>> trained) final {
    using Read = ReadStep<T>;
    const Device device = this->scalars_.device();
    std::vector<Trained<T>> others;
    for (std::size_t index = 0, next = 0; index < parameters().size(); ++index) {
      if (!parameters()[index].tensor.grad().defined()) continue;
      if (!is_matrix(index)) others.push_back(trained[next]);
      ++next;
    }
    this->apply(adam_, others);

    const auto factors = Tensor<T>::empty({Read::count}, device);
    launch_each(device, 1, Read{this->scalars_.data(), decay_, factors.data()});
    for_each_matrix(device, [&](std::size_t index) {
      const Tensor<T>& weight = parameters()[index].tensor;
      if (!weight.grad().defined()) return;
      const Tensor<T> gradient =
          map("optimiser", math::ScaleOrDrop{}, weight.grad(), view(factors, {}, Read::clip_factor));
      map_into(weight, math::Descend{adam_.decoupled_decay}, weight,
               direction(index, gradient, view(factors, {}, Read::share)), view(factors, {}, Read::lr));
    });
  }

  math::AdamRule adam_;
  double decay_;
};

}  // namespace posta::detail
