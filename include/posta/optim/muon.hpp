#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "posta/optim/matrix_optimizer.hpp"

namespace posta {

struct MuonOptions {
  /// Steps are scaled so that Adam's rates suit.
  double lr = 3e-3;
  /// Nesterov's, and also beta1 for the parameters that are left to AdamW.
  double momentum = 0.95;
  double beta2 = 0.99;
  double eps = 1e-8;
  double weight_decay = 0.01;
  /// The gradients are scaled down to this joint norm; 0 turns that off.
  double max_grad_norm = 0;
  /// Modules of these names, at any depth, are left to AdamW, as are biases and other vectors.
  std::vector<std::string> adam_for{"embedding", "head"};
};

/// Muon (Jordan et al., 2024): each hidden matrix moves by its momentum, with all singular values set near 1.
template <class T>
class Muon : public detail::MatrixOptimizer<T> {
 public:
  [[gnu::noinline]] explicit Muon(std::vector<NamedTensor<T>> parameters, const MuonOptions& options = {})
      : detail::MatrixOptimizer<T>("Muon", std::move(parameters), options.lr, options.max_grad_norm,
                                   {options.momentum, options.beta2, options.eps, 0, options.weight_decay},
                                   options.momentum),
        momentum_(options.momentum) {
    detail::require_within("Muon", "momentum", options.momentum, 0, 1);
    for (const auto& [name, weight, file_axes] : this->parameters()) {
      bool is_hidden = weight.rank() >= 2 && weight.shape(-1) > 1 && weight.size() > weight.shape(-1);
      for (const std::string& part : options.adam_for)
        is_hidden = is_hidden && detail::text('.', name, '.').find('.' + part + '.') == std::string::npos;
      is_hidden_.push_back(is_hidden);
    }
  }

 private:
  bool is_matrix(std::size_t index) const override { return is_hidden_[index]; }

  Tensor<T> direction(std::size_t index, const Tensor<T>& gradient, const Tensor<T>& share) override {
    using namespace detail;
    const Tensor<T>& momentum = this->exp_avg(index);
    map_into(momentum, math::Lerp{}, momentum, gradient, share);
    const Index columns = gradient.shape(-1);
    const Index rows = gradient.size() / columns;
    const Tensor<T> x = view(gradient, {1, rows, columns});
    map_into(gradient, math::WeightedSum{1 - momentum_, momentum_}, gradient, momentum);
    map_into(x, math::DivideByRoot{}, x, sum_to(map("Muon", math::Multiply{}, x, x), {}));

    // Newton-Schulz iteration, with Jordan's quintic. The last round also scales the elements to about 0.4.
    constexpr int rounds = 5;
    const bool is_tall = rows >= columns;
    for (int round = 1; round <= rounds; ++round) {
      const Tensor<T> gram = is_tall ? product<T>(transposed(x), {x}) : product<T>({x}, transposed(x));
      map_into(gram, math::WeightedSum{-4.775, 2.0315}, gram, product<T>({gram}, {gram}));
      const double scale = round < rounds ? 1 : 0.4 * std::sqrt(static_cast<double>(std::max(rows, columns)));
      map_into(x, math::WeightedSum{3.4445 * scale, scale}, x,
               is_tall ? product<T>({x}, {gram}) : product<T>({gram}, {x}));
    }
    return gradient;
  }

  double momentum_;
  std::vector<bool> is_hidden_;
};

}  // namespace posta
