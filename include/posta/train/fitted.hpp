#pragma once

#include <memory>
#include <optional>
#include <string>

#include "posta/data/dataset.hpp"
#include "posta/data/scaler.hpp"
#include "posta/io/state.hpp"
#include "posta/train/gradient_network.hpp"
#include "posta/train/members.hpp"
#include "posta/uncertainty/model_calibration.hpp"

namespace posta::detail {

template <class T>
inline constexpr const char* precision_name = std::same_as<T, float> ? "float" : "double";

/// One side of the data, inputs or targets: its samples' shape and its units.
struct Side {
  /// Of the first training sample; empty where a sample is a single number.
  Shape shape;
  Scaler scaler;
  /// Of the channels, if the data set had them.
  std::vector<std::string> names{};

  /// As networks see it, always with an axis of channels.
  Shape network_shape() const { return shape.rank() == 0 ? Shape{1} : shape; }

  /// The lengths of a series or image may vary; its axes and channels may not.
  void require_fits(std::string_view what, const Shape& batch) const {
    const bool same_axes = batch.rank() > 0 && std::max(batch.rank(), 2) == network_shape().rank() + 1;
    if (same_axes && channels_of(batch) == scaler.channels()) return;
    const char* advice = shape.rank() > 1 ? "; the axes and channels must match" : "";
    if (shape.rank() == 1 && batch == shape)
      advice =
          "; pass one sample as a row, such as vector.transpose() or Tensor<double>::borrow({1, n}, numbers)";
    fail<ShapeError>(what, " have shape ", batch, " but the model takes [rows", shape.rank() > 0 ? ", " : "",
                     join(shape, ", "), ']', advice);
  }

  template <class T>
  Tensor<T> standardize(const Tensor<double>& batch, const Tensor<double>& mask, Device device) const {
    Tensor<T> values = scaler.standardize<T>(batch, mask);
    if (values.rank() == 1) values = with_channels(values);
    return device == Device::cpu ? std::move(values) : values.to(device);
  }

  template <class T>
  static Tensor<T> with_channels(const Tensor<T>& batch) {
    return batch.rank() == 1 ? view(batch, {batch.size(), 1}) : batch;
  }
};

/// The targets, followed by their gradients. A gradient's unit is its target's over its input's, and so the
/// network's own gradient needs no scaling.
inline Side joint_side(const Side& input, const Side& target) {
  if (target.shape.rank() > 1)
    fail<ShapeError>("fit: with gradients, a sample's target must be a number or a row, not ", target.shape);
  Side joint{{checked_size({target.shape.size(), 1 + input.shape.size()})}, target.scaler};
  for (const double unit : target.scaler.scale) {
    for (Index i = 0; i < input.shape.size(); ++i)
      joint.scaler.append({{0}, {unit / input.scaler.scale[i % input.scaler.channels()]}});
  }
  return joint;
}

/// Everything that a model is, and its file holds.
template <class T>
struct Fitted {
  /// The architecture and the method.
  Settings recipe{};
  Side input{};
  Side target{};
  std::unique_ptr<Learner<T>> learner{};
  double sigma_scale = 1;
  Device device = Device::cpu;
  /// The user's own.
  Settings metadata{};
  /// Null if there is none beyond `sigma_scale`.
  std::shared_ptr<const Calibration> calibration{};
  /// For a model of gradients too: the targets alone, of which `target` is then the `joint_side`.
  std::optional<Side> values{};
  /// Of one network.
  Index weight_count = 0;

  const Side& given_target() const { return values ? *values : target; }

  void add_gradients() {
    values = std::exchange(target, joint_side(input, target));
    require_latest_version(recipe);
  }

  NetworkSpec network_spec(std::uint64_t seed) const {
    return spec_for(target, stream_for(Purpose::weights, seed));
  }

  NetworkSpec spec_for(const Side& side, const Random& random) const {
    return {input.network_shape(),
            side.network_shape(),
            random,
            {input.scaler.offset, input.scaler.scale},
            {side.scaler.offset, side.scaler.scale}};
  }

  void build(const NetworkFactory<T>& given, const Method<T>& method, std::uint64_t seed,
             std::optional<Index> wanted_members) {
    overlay(recipe, MethodAccess::settings(method));
    const NetworkSpec spec = network_spec(seed);
    const NetworkFactory<T> factory = [&](const NetworkSpec& joint) -> std::unique_ptr<Network<T>> {
      if (!values) return given(joint);
      return std::make_unique<GradientNetwork<T>>(given(spec_for(*values, joint.random)),
                                                  spec_for(*values, joint.random.fork(0).fork(1)));
    };
    const Index usual = MethodAccess::usual_members(method);
    const Index count = wanted_members.value_or(usual);
    require_within(method.name().c_str(), "members", static_cast<double>(count), usual > 1 ? 2 : 1, 1001);
    write_setting(recipe, "posta.members", count);
    learner = count == 1 ? MethodAccess::learner(method, factory, spec)
                         : std::make_unique<Members<T>>(count, method, factory, spec);
    for (const auto& weight : learner->network().state_dict()) weight_count += weight.tensor.size();
  }

  Index members() const { return read_setting<Index>(recipe, "posta.members"); }

  void to(Device destination) {
    learner->to(destination);
    device = destination;
  }

  Device input_device() const {
    return device == Device::cpu || learner->network().takes_inputs_on_cpu() ? Device::cpu : device;
  }

  Prediction predict_calibrated(const Tensor<double>& inputs) const {
    return predict_calibrated(inputs, estimate_for(inputs));
  }

  /// `unseen` is empty, or has a length for each row's `Separation::add_unseen`.
  Prediction predict_calibrated(const Tensor<double>& inputs, const Estimate<T>& estimate,
                                std::span<const double> unseen = {}) const {
    Prediction raw = restored(estimate, sigma_scale);
    if (calibration == nullptr) return raw;
    Scratch<Separation> apart = separations(calibration->novelty.summary, inputs, raw.mean.shape());
    for (std::size_t row = 0; row < std::min(apart.size(), unseen.size()); ++row)
      apart[row].add_unseen(unseen[row]);
    return calibrated(calibration, std::move(raw), apart);
  }

  /// Undefined if the network is asked and has none.
  Tensor<float> features(Features kind, const Tensor<double>& inputs) const {
    if (kind != Features::network) return input.standardize<float>(inputs, {}, Device::cpu);
    const NoGradGuard no_grad;
    const Tensor<T> own =
        learner->network().novelty_features(input.standardize<T>(inputs, {}, input_device()));
    return own.defined() ? own.to(Device::cpu).template to<float>() : Tensor<float>();
  }

  /// For a prediction of the shape `outputs`. Empty if the summary is.
  Scratch<Separation> separations(const DataSummary& summary, const Tensor<double>& inputs,
                                  const Shape& outputs) const {
    if (!summary.centres.defined()) return {};
    const Tensor<float> rows = features(summary.features, inputs);
    if (!rows.defined())
      fail("predict: the model was trained with novelty_features, and its network has none");
    return summary.measure(rows, outputs);
  }

  /// From inputs in the network's units to means in them. Throws unless they are finite.
  Tensor<float> standardized_means(const Tensor<float>& inputs) const {
    const Tensor<double> means = predict(input.scaler.restore_means(inputs), 1, Effort::quick).mean;
    require_finite("the means", means);
    return target.standardize<float>(means, {}, Device::cpu);
  }

  /// The method's own prediction, in the data's units, with sigma multiplied by `factor`.
  Prediction predict(const Tensor<double>& inputs, double factor, Effort effort = Effort::full) const {
    return restored(estimate_for(inputs, effort), factor);
  }

  Estimate<T> estimate_for(const Tensor<double>& inputs, Effort effort = Effort::full) const {
    const NoGradGuard no_grad;
    Estimate<T> estimate = learner->predict(input.standardize<T>(inputs, {}, input_device()), effort);
    const auto& [mean, sigma] = static_cast<const Gaussian<T>&>(estimate);
    require_same_shape("the network's output", "mean", mean.shape(), "sigma", sigma.shape());
    if (mean.rank() < 2 || mean.shape(0) != inputs.shape(0) || mean.shape(-1) != target.scaler.channels()) {
      fail<ShapeError>("the network's output has shape ", mean.shape(), " but the targets have shape ",
                       Shape{inputs.shape(0)} + target.network_shape());
    }
    if (estimate.epistemic_sigma.defined())
      require_same_shape("predict", "epistemic_sigma", estimate.epistemic_sigma.shape(), "sigma",
                         sigma.shape());
    return estimate;
  }

  Prediction restored(const Estimate<T>& estimate, double factor) const {
    const auto& [mean, sigma] = static_cast<const Gaussian<T>&>(estimate);
    const Shape shape = target.shape.rank() == 0 ? Shape{mean.shape(0)} : mean.shape();
    const auto on_host = [&](const Tensor<T>& output) { return view(output.to(Device::cpu), shape); };
    Prediction prediction{.mean = target.scaler.restore_means(on_host(mean)),
                          .sigma = target.scaler.restore_sigmas(on_host(sigma), factor)};
    if (estimate.epistemic_sigma.defined())
      prediction.epistemic_sigma = target.scaler.restore_sigmas(on_host(estimate.epistemic_sigma), factor);
    if (estimate.quantiles.defined())
      prediction.quantiles = restore_quantiles(estimate.quantiles, prediction.mean, factor);
    return prediction;
  }

  /// Of a single target, in order, and spread by `factor` about the mean.
  Tensor<double> restore_quantiles(const Tensor<T>& quantiles, const Tensor<double>& mean,
                                   double factor) const {
    if (target.network_shape() != Shape{1}) fail("predict: quantiles are only for one number a sample");
    require_same_shape("predict", "quantiles", quantiles.shape(), "199 for each mean",
                       {mean.size(), 1, quantile_count});
    const auto restored = target.scaler.restore_means(view(quantiles.to(Device::cpu), {quantiles.size()}));
    for (Index row = 0; row < mean.size(); ++row) {
      const auto values = restored.values().subspan(row * quantile_count, quantile_count);
      // Any NaN among them has made the mean NaN, which the caller reports.
      if (std::isfinite(mean.data()[row])) std::ranges::sort(values);
      for (double& value : values) value = std::lerp(mean.data()[row], value, factor);
    }
    return view(restored, mean.shape() + Shape{quantile_count});
  }
};

}  // namespace posta::detail
