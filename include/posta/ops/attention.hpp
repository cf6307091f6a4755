#pragma once

#include <cmath>

#include "posta/ops/matmul.hpp"
#include "posta/ops/reduce.hpp"

namespace posta {

/// Which keys a query may attend to. Any of the three may be combined.
template <class T = float>
struct AttentionMask {
  /// Added to the scores [batch, heads, queries, keys], with which it broadcasts. Minus infinity hides a key.
  Tensor<T> attn_bias{};
  /// [batch, keys]: not 0 where a key is padding.
  Tensor<T> key_padding_mask{};
  /// Query i sees only the keys up to i.
  bool is_causal = false;
};

namespace detail {

/// [queries, keys]: `offset` where the key comes later, and otherwise 0.
template <class T>
Tensor<T> causal_mask(const Tensor<T>& scores, double offset) {
  if (is_tracing())
    return traced<T>("causal_mask", {scores, offset}, [&] { return causal_mask(scores, offset); });
  const Index keys = scores.shape(3);
  const auto later = Tensor<T>::empty({scores.shape(2), keys});
  for (Index i = 0; i < later.size(); ++i) later.data()[i] = i % keys > i / keys ? static_cast<T>(offset) : 0;
  return constant_on(scores.device(), later);
}

/// The masks' sum, or undefined. It is finite, so that a query with no key to see gives no NaN.
template <class T>
Tensor<T> score_offsets(const char* operation, const AttentionMask<T>& mask, const Tensor<T>& unmasked) {
  const Shape& scores = unmasked.shape();
  constexpr double hidden = -1e30;
  Tensor<T> total;
  const auto add = [&](const Tensor<T>& offsets) { total = total.defined() ? total + offsets : offsets; };
  if (mask.attn_bias.defined()) {
    if (broadcast(operation, mask.attn_bias.shape(), scores) != scores)
      fail<ShapeError>(operation, ": attn_bias ", mask.attn_bias.shape(), " does not fit the scores ",
                       scores);
    add(clamp(mask.attn_bias, hidden, -hidden));
  }
  if (const Tensor<T>& padding = mask.key_padding_mask; padding.defined()) {
    require_same_shape(operation, "key_padding_mask", padding.shape(), "[batch, keys]",
                       {scores[0], scores[3]});
    add(where(view(padding, {scores[0], 1, 1, scores[3]}), constant_like(padding, hidden), 0));
  }
  // Lower than both other masks together, so that the future never wins a tie with them.
  if (mask.is_causal) add(causal_mask(unmasked, 4 * hidden));
  return total;
}

/// How much each query takes of each key's value: [batch, heads, queries, keys].
template <class T>
Tensor<T> attention_weights(const char* operation, const Tensor<T>& query, const Tensor<T>& key,
                            const AttentionMask<T>& mask) {
  const StackProduct form{axes_of(query.shape(), 0, 2), query.shape(2), key.shape(2), key.shape(3)};
  const Tensor<T> scaled = query / std::sqrt(static_cast<double>(key.shape(3)));
  const Tensor<T> scores = is_tracing()
                               ? multiply_stacks(scaled, permute_axes(key, {0, 1, 3, 2}))
                               : contract(operation, form, input_operand, Triple<T>{{{}, key, scaled}});
  const Tensor<T> offsets = score_offsets(operation, mask, scores);
  return softmax(offsets.defined() ? scores + offsets : scores, -1);
}

}  // namespace detail

/// softmax(query keyᵀ / √width + masks) value. Each of the three is [batch, heads, positions, width].
template <class T>
Tensor<T> scaled_dot_product_attention(const Tensor<T>& query, const Tensor<T>& key, const Tensor<T>& value,
                                       const AttentionMask<T>& mask = {}) {
  const char* name = "scaled_dot_product_attention";
  const bool fit = query.rank() == 4 && key.rank() == 4 && value.rank() == 4 &&
                   detail::with_extent(query.shape(), 2, key.shape(2)) == key.shape() &&
                   detail::with_extent(value.shape(), 3, key.shape(3)) == key.shape();
  if (!fit) {
    detail::fail<ShapeError>(name, ": query ", query.shape(), ", key ", key.shape(), " and value ",
                             value.shape(), " do not fit; each must be [batch, heads, positions, width]");
  }
  detail::common_device(name, query, key, value);
  return detail::multiply_stacks(detail::attention_weights(name, query, key, mask), value);
}

}  // namespace posta
