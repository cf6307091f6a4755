#pragma once

#include <ranges>
#include <utility>
#include <vector>

#include "posta/optim/eigenbasis.hpp"

namespace posta {

struct SoapOptions {
  double lr = 3e-3;
  double beta1 = 0.95;
  /// Of the squared gradients, and of the covariances whose eigenvectors are the bases.
  double beta2 = 0.99;
  double eps = 1e-8;
  double weight_decay = 0.01;
  /// The gradients are scaled down to this joint norm; 0 turns that off.
  double max_grad_norm = 0;
  /// The steps between two updates of the bases.
  Index precondition_frequency = 20;
  /// A longer axis is cut into equal blocks of at most this length.
  Index block_size = 128;
  /// The bases stay the axes for this many steps, which makes those AdamW's.
  Index precondition_start = 0;
};

/// SOAP (Vyas et al., 2024): AdamW in the eigenbases of each weight's gradients, one basis an axis. A refresh
/// is one step of orthogonal iteration, which needs no eigensolver. Vectors get plain AdamW.
template <class T>
class Soap : public detail::MatrixOptimizer<T> {
 public:
  [[gnu::noinline]] explicit Soap(std::vector<NamedTensor<T>> parameters, const SoapOptions& options = {})
      : detail::MatrixOptimizer<T>("Soap", std::move(parameters), options.lr, options.max_grad_norm,
                                   {options.beta1, options.beta2, options.eps, 0, options.weight_decay},
                                   options.beta2),
        frequency_(options.precondition_frequency) {
    detail::require_within("Soap", "beta1", options.beta1, 0, 1);
    detail::require_within("Soap", "precondition_frequency", static_cast<double>(frequency_), 1, 1e6);
    detail::require_within("Soap", "block_size", static_cast<double>(options.block_size), 1, 1e5);
    const auto start = static_cast<double>(options.precondition_start);
    detail::require_within("Soap", "precondition_start", start, 0, 1e7);
    phase_.fill(static_cast<T>(-start));
    for (const auto& parameter : this->parameters()) {
      bases_.push_back(bases_for(parameter.tensor, options.block_size));
      for (Index axis = 0; const auto& basis : bases_.back()) {
        const std::string name = detail::text(parameter.name, ".axis", axis++);
        if (!basis.vectors.defined()) continue;
        this->state().push_back({name + ".covariance", basis.covariance});
        this->state().push_back({name + ".basis", basis.vectors});
      }
    }
    this->state().push_back({"phase", phase_});
  }

 private:
  using Bases = std::vector<detail::Eigenbasis<T>>;

  /// A convolution's taps are an axis of their own, unless they and the inputs fit one block.
  static Bases bases_for(const Tensor<T>& weight, Index block_size) {
    if (weight.rank() < 2 || weight.size() == 0) return {};
    const Index out = weight.shape(-1);
    const Index rows = weight.size() / out;
    const Index in = rows <= block_size ? rows : weight.shape(-2);
    Bases bases;
    Index blocks = 1;
    for (const Index extent : {rows / in, in, out}) {
      if (extent == 1) continue;
      Index length = std::min(extent, block_size);
      while (extent % length != 0) --length;
      // A large prime's blocks would be too small to be of use, and a large embedding's too many.
      const bool rotates = (length == extent || 4 * length >= block_size) && extent <= 16 * block_size;
      if (!rotates) length = extent;
      blocks *= extent / length;
      bases.emplace_back(Shape{blocks, length, weight.size() / blocks / length}, rotates, weight.device());
    }
    return bases;
  }

  static Tensor<T> rotated_back(const Bases& bases, Tensor<T> x) {
    for (const auto& basis : std::views::reverse(bases)) x = basis.rotate_back(x);
    return x;
  }

  bool is_matrix(std::size_t index) const override { return !bases_[index].empty(); }

  Tensor<T> direction(std::size_t index, const Tensor<T>& gradient, const Tensor<T>& share) override {
    Tensor<T> rotated = gradient;
    for (const auto& basis : bases_[index]) {
      basis.observe(rotated, share);
      rotated = basis.rotate(rotated);
    }
    this->replace_by_adam_direction(index, rotated);
    return detail::view(rotated_back(bases_[index], rotated), gradient.shape());
  }

  void between_steps() override {
    // The bases start as the axes themselves, so the first round refreshes them after every step.
    const auto phase = static_cast<Index>(phase_.item()) + 1;
    phase_.fill(static_cast<T>(phase >= 2 * frequency_ ? frequency_ : phase));
    if (phase <= 0 || (phase > frequency_ && phase < 2 * frequency_)) return;

    this->for_each_matrix(this->exp_avg(0).device(), [&](std::size_t index) {
      const Tensor<T>& momentum = this->exp_avg(index);
      Tensor<T> moved = rotated_back(bases_[index], momentum);
      for (const auto& basis : bases_[index]) {
        basis.refresh();
        moved = basis.rotate(moved);
      }
      momentum.copy_from(detail::view(moved, momentum.shape()));
    });
    // Machines that round differently would find other bases, and their weights would part.
    if (auto* team = detail::OptimizerAccess::team(*this)) detail::OptimizerAccess::follow(*this, *team, 0);
  }

  Index frequency_;
  std::vector<Bases> bases_;
  /// Passes 0 at the start, counts to twice the frequency, and then again from the frequency. It stays on the
  /// CPU.
  Tensor<T> phase_ = Tensor<T>::zeros({});
};

}  // namespace posta
