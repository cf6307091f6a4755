#pragma once

#include <vector>

#include "posta/onnx/calibration.hpp"
#include "posta/onnx/network.hpp"
#include "posta/uncertainty/warp.hpp"

// All of a model, from inputs in the data's units to its four outputs.
namespace posta::detail::onnx {

inline constexpr std::array output_names{"mean", "sigma", "lower", "upper"};

/// Doubles, in that order.
using Outputs = std::array<Value, output_names.size()>;

/// `unwarped`, for a prediction [rows, outputs] of u.
inline Outputs unwarped(const Outputs& plain, const Calibrations& calibrations, const Distributions& of_u,
                        const std::vector<Warp>& warps) {
  const Value& like = of_u.mean;
  const auto each = [&](double Warp::* field) {
    std::vector<double> values(warps.size());
    std::ranges::transform(warps, values.begin(), field);
    return like.beside(values);
  };
  const Value knee = each(&Warp::knee);
  const auto target_at = [&](const Value& u) {
    const auto snapped = [&](const Value& target, const Value& end) {
      return select(abs(u - asinh(end / knee)) < 1e-12, end, target);
    };
    return snapped(snapped(clamp(knee * sinh(u), -1e150, 1e150), each(&Warp::lowest)), each(&Warp::highest));
  };
  std::vector<double> scores;
  for (int step = -32; step <= 32; ++step) scores.push_back(step / 8.0);
  const Value z = like.beside(scores, Shape{std::ssize(scores), 1, 1});
  const auto average = [&](const Value& x) {
    return sum(x * (math::normal_density(z) / sum(math::normal_density(z), {})), {0});
  };
  Distributions own = of_u;
  own.scale = of_u.scale * sqrt(max(1 - square(of_u.growth), 0));
  own.growth = like.beside(std::array{0.0});

  const Value targets = target_at(calibrations.at(of_u, z));
  const auto size_at = [&](double score) { return abs(pick(targets, 0, 32 + (8 * score))); };
  const Value limit = max(max(2 * each(&Warp::highest), -2 * each(&Warp::lowest)), 4 * size_at(0));
  const Value mean = average(clamp(target_at(calibrations.at(own, z)), -limit, limit));
  const Value wider = max(limit, max(size_at(-2.5), size_at(2.5)));
  const Value sigma = sqrt(average(square(clamp(targets, -wider, wider) - mean)));
  Outputs result{mean, max(sigma, 1e-9 * max(abs(mean), knee)), target_at(plain[2]), target_at(plain[3])};
  for (std::size_t i = 0; i < result.size(); ++i) result[i] = select(knee == 0, plain[i], result[i]);
  return result;
}

/// `inputs` are doubles with an axis of channels. The intervals reach out to a normal score for each output.
/// `unseen` is [rows, 1], for `Separation::add_unseen`.
template <class T>
Outputs predicted(const Fitted<T>& model, const Traces& traces, const Value& inputs,
                  const std::vector<double>& scores, const std::vector<Warp>& warps = {},
                  const std::optional<Value>& unseen = {}) {
  const Scaler& of_inputs = model.input.scaler;
  const Scaler& of_targets = model.target.scaler;
  const Value standardized =
      cast((inputs - inputs.beside(of_inputs.offset)) / inputs.beside(of_inputs.scale), Type::float32);
  const NetworkOutputs network = traces.write(standardized);
  const auto restored = [&](const Value& x) {
    return cast(x, Type::float64) * inputs.beside(of_targets.scale);
  };
  const auto spread = [&](const Value& x) { return x.is_number() ? x : restored(x) * model.sigma_scale; };
  const Value mean = restored(network.mean) + inputs.beside(of_targets.offset);

  const Calibration calibration =
      model.calibration ? *model.calibration : Calibration{std::vector<OutputCalibration>(scores.size())};
  std::optional<Reaches> reach;
  if (calibration.novelty.is_on()) {
    reach =
        Separations(calibration.novelty, traces.input_shape(), traces.output_shape())
            .reaches(network.novelty_features.is_number() ? standardized : network.novelty_features, mean);
    if (unseen) {
      reach->excess = hypot(reach->excess, *unseen);
      reach->overshoot =
          select(*unseen > 0, max(reach->overshoot, Separation::unseen_overshoot), reach->overshoot);
    }
  }
  const Calibrations calibrations(calibration.outputs, inputs);
  const Distributions all = calibrations(mean, spread(network.sigma), spread(network.epistemic_sigma), reach);
  const Value z = inputs.beside(scores);
  const Outputs outputs{all.mean, all.sigma, calibrations.at(all, -z), calibrations.at(all, z)};
  return warps.empty() ? outputs : unwarped(outputs, calibrations, all, warps);
}

}  // namespace posta::detail::onnx
