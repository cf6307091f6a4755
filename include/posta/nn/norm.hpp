#pragma once

#include "posta/nn/fusing_layer.hpp"
#include "posta/ops/batch_norm.hpp"
#include "posta/ops/shape.hpp"

namespace posta {
namespace detail {

inline void require_channels(const char* layer, const Shape& input, Index channels) {
  if (input.rank() < 1 || input[-1] != channels) {
    fail<ShapeError>(layer, ": input ", input, " does not end in the layer's ", channels, " channels");
  }
}

}  // namespace detail

struct LayerNormOptions {
  double eps = 1e-5;
};

/// Standardises each position over the last axis, then scales and shifts each channel.
template <class T = float>
class LayerNorm : public detail::ModelessLayer<T> {
 public:
  explicit LayerNorm(Index channels, const LayerNormOptions& options = {})
      : options_(options),
        weight_(
            this->add_parameter("weight", Tensor<T>::ones(detail::weight_shape("LayerNorm", {channels})))),
        bias_(this->add_parameter("bias", Tensor<T>::zeros({channels}))) {}

 private:
  Tensor<T> fused(const Tensor<T>& x, const Context& /*context*/, const Fusion<T>& fusion) const override {
    detail::require_channels("LayerNorm", x.shape(), weight_.size());
    const auto z = detail::standardize("LayerNorm", x, detail::with_extent(x.shape(), -1, 1), options_.eps);
    return detail::finish("LayerNorm", (z * weight_) + bias_, fusion);
  }

  LayerNormOptions options_;
  const Tensor<T>& weight_;
  const Tensor<T>& bias_;
};

struct GroupNormOptions {
  double eps = 1e-5;
};

/// Standardises each sample of [batch, ..., channels] over each group of consecutive channels and all
/// positions, then scales and shifts each channel.
template <class T = float>
class GroupNorm : public detail::ModelessLayer<T> {
 public:
  GroupNorm(Index groups, Index channels, const GroupNormOptions& options = {})
      : options_(options),
        groups_(groups),
        weight_(
            this->add_parameter("weight", Tensor<T>::ones(detail::weight_shape("GroupNorm", {channels})))),
        bias_(this->add_parameter("bias", Tensor<T>::zeros({channels}))) {
    if (groups < 1 || channels % groups != 0)
      detail::fail<ShapeError>("GroupNorm: ", channels, " channels do not divide into ", groups, " groups");
  }

 private:
  Tensor<T> fused(const Tensor<T>& x, const Context& /*context*/, const Fusion<T>& fusion) const override {
    detail::require_channels("GroupNorm", x.shape(), weight_.size());
    if (x.rank() < 2) detail::fail<ShapeError>("GroupNorm: input ", x.shape(), " has no axis of samples");
    const Index positions = detail::axes_of(x.shape(), 1, x.rank() - 1).size();
    const auto grouped = reshape(x, {x.shape(0), positions, groups_, weight_.size() / groups_});
    const auto z = detail::standardize("GroupNorm", grouped, {x.shape(0), 1, groups_, 1}, options_.eps);
    return detail::finish("GroupNorm", (reshape(z, x.shape()) * weight_) + bias_, fusion);
  }

  GroupNormOptions options_;
  Index groups_;
  const Tensor<T>& weight_;
  const Tensor<T>& bias_;
};

struct BatchNormOptions {
  double eps = 1e-5;
  /// The weight of each new batch in the running statistics.
  double momentum = 0.1;
};

/// Standardises each channel, the last axis, over all the others, then scales and shifts it.
template <class T = float>
class BatchNorm : public detail::FusingLayer<T> {
 public:
  explicit BatchNorm(Index channels, const BatchNormOptions& options = {})
      : options_(options),
        weight_(
            this->add_parameter("weight", Tensor<T>::ones(detail::weight_shape("BatchNorm", {channels})))),
        bias_(this->add_parameter("bias", Tensor<T>::zeros({channels}))),
        running_mean_(this->add_buffer("running_mean", Tensor<T>::zeros({channels}))),
        running_var_(this->add_buffer("running_var", Tensor<T>::ones({channels}))) {}

 private:
  Tensor<T> fused(const Tensor<T>& x, const Context& context, const Fusion<T>& fusion) const override {
    detail::require_channels("BatchNorm", x.shape(), weight_.size());
    // A frozen layer keeps its statistics too.
    const bool training = context.mode() == Mode::train && (weight_.requires_grad() || bias_.requires_grad());
    const detail::Share& share = detail::ContextAccess::share(context);
    const double rows = training ? share.total(x.size() / weight_.size()) : 0;
    if (training && rows < 2) {
      detail::fail<ShapeError>("BatchNorm: training needs more than one value a channel, but the input is ",
                               x.shape());
    }
    const detail::RunningStatistics<T> running{running_mean_, running_var_, options_.eps, options_.momentum,
                                               training,      rows,         share};
    const bool relu = fusion.activation == Activation::relu;
    return detail::finish(
        "BatchNorm", detail::batch_norm(x, weight_, bias_, running, relu),
        {.activation = relu ? Activation::none : fusion.activation, .residual = fusion.residual});
  }

  Tensor<T> forward_folded(const Layer<T>& before, const Tensor<T>& x, const Context& context,
                           Activation activation) const override {
    if (context.mode() == Mode::train || detail::recording || x.device() != Device::cpu) return {};
    const auto* affine = dynamic_cast<const detail::AffineLayer<T>*>(&before);
    if (affine == nullptr || affine->weight().shape(-1) != weight_.size()) return {};
    // A pass over the weight must be cheaper than one over the result.
    if (2 * detail::row_count(affine->weight().shape()) > detail::row_count(x.shape()) &&
        !detail::is_tracing())
      return {};
    const Tensor<T> scale = weight_ / sqrt(running_var_ + options_.eps);
    return affine->rescaled(x, scale, bias_ - (running_mean_ * scale), activation);
  }

  BatchNormOptions options_;
  const Tensor<T>& weight_;
  const Tensor<T>& bias_;
  const Tensor<T>& running_mean_;
  const Tensor<T>& running_var_;
};

}  // namespace posta
