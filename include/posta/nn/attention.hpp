#pragma once

#include <cmath>

#include "posta/nn/linear.hpp"
#include "posta/ops/attention.hpp"

namespace posta {

struct AttentionOptions {
  bool bias = true;
};

/// On sequences [batch, positions, channels]. As a layer it is self-attention, with no mask.
template <class T = float>
class MultiheadAttention : public Layer<T> {
 public:
  MultiheadAttention(Index channels, Index heads, Random& random, const AttentionOptions& options = {})
      : heads_(heads),
        in_weight_(this->add_parameter("in_proj_weight", first_in_weight(channels, random), {1, 0})),
        in_bias_(options.bias ? &this->add_parameter("in_proj_bias", Tensor<T>::zeros({3 * channels}))
                              : nullptr),
        out_(this->add_module("out_proj", Linear<T>(channels, channels, random, {.bias = options.bias}))) {
    if (heads < 1 || channels % heads != 0)
      detail::fail<ShapeError>(name, ": ", channels, " channels do not divide into ", heads, " heads");
    if (options.bias) out_.bias().fill(0);
  }

  Tensor<T> forward(const Tensor<T>& x, const Context& /*context*/) const override {
    return (*this)(x, x, x);
  }

  using Layer<T>::operator();

  /// The result has the query's shape.
  Tensor<T> operator()(const Tensor<T>& query, const Tensor<T>& key, const Tensor<T>& value,
                       const AttentionMask<T>& mask = {}) const {
    const Tensor<T> queries = project(query, 0);
    const Tensor<T> keys = project(key, 1);
    const Tensor<T> values = project(value, 2);
    if (key.shape() != value.shape() || key.shape(0) != query.shape(0))
      detail::fail<ShapeError>(name, ": query ", query.shape(), ", key ", key.shape(), " and value ",
                               value.shape(), " do not fit");
    const Tensor<T> mixed = scaled_dot_product_attention(queries, keys, values, mask);
    return out_(reshape(detail::permute_axes(mixed, {0, 2, 1, 3}), query.shape()));
  }

 private:
  static constexpr const char* name = "MultiheadAttention";

  /// Glorot's, as in PyTorch.
  static Tensor<T> first_in_weight(Index channels, Random& random) {
    const double bound = std::sqrt(1.5 / static_cast<double>(channels));
    return Tensor<T>::uniform(detail::weight_shape(name, {channels, 3 * channels}), random, -bound, bound);
  }

  /// By one third of the input's projection, to [batch, heads, positions, width].
  Tensor<T> project(const Tensor<T>& x, Index third) const {
    const Index channels = in_weight_.shape(0);
    if (x.rank() != 3 || x.shape(2) != channels)
      detail::fail<ShapeError>(name, ": input ", x.shape(), " is not [batch, positions, ", channels, ']');
    const auto part = [&](const Tensor<T>& all) {
      return slice(all, -1, third * channels, (third + 1) * channels);
    };
    const Tensor<T> y = linear(x, part(in_weight_), in_bias_ != nullptr ? part(*in_bias_) : Tensor<T>());
    return detail::permute_axes(reshape(y, {x.shape(0), x.shape(1), heads_, channels / heads_}),
                                {0, 2, 1, 3});
  }

  Index heads_;
  const Tensor<T>& in_weight_;
  const Tensor<T>* in_bias_;
  const Linear<T>& out_;
};

}  // namespace posta
