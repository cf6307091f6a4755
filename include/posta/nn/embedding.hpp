#pragma once

#include "posta/nn/fusing_layer.hpp"
#include "posta/ops/indexing.hpp"

namespace posta {

/// A learned vector for each of `count` categories: indices [...] to [..., channels].
template <class T = float>
class Embedding : public Module<T> {
 public:
  Embedding(Index count, Index channels, Random& random)
      : weight_(this->add_parameter(
            "weight", Tensor<T>::normal(detail::weight_shape("Embedding", {count, channels}), random))) {}

  Tensor<T> operator()(const Tensor<Index>& indices) const { return index_select(weight_, 0, indices); }

  const Tensor<T>& weight() const { return weight_; }

 private:
  const Tensor<T>& weight_;
};

}  // namespace posta
