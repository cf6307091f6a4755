#pragma once

#include <optional>
#include <vector>

#include "posta/onnx/error_shapes.hpp"
#include "posta/onnx/novelty.hpp"

// `OutputCalibration` and `Marginal`, as a graph for all outputs at once. A branch there is a `select` here,
// so the two cannot share their code; the tests hold them together.
namespace posta::detail::onnx {

/// A `Calibrated` for each element.
struct Distributions {
  Value mean;
  Value sigma;
  Value location;
  Value scale;
  Value growth;
  Value lower;
  Value upper;
  Value lower_mass;
  Value upper_mass;
};

class Calibrations {
  using Output = OutputCalibration;

 public:
  /// `doubles` is any value of the graph that has that type.
  Calibrations(std::vector<Output> outputs, Value doubles)
      : outputs_(std::move(outputs)),
        doubles_(std::move(doubles)),
        shapes_(error_shapes()),
        mirrored_(ErrorShapes::mirrored(error_shapes())),
        lower_(each([](const Output& output) { return output.shape.lower; })),
        upper_(each([](const Output& output) { return output.shape.upper; })),
        is_bounded_(std::ranges::any_of(error_shapes(), &ErrorShape::is_bounded)),
        has_masses_(std::ranges::any_of(outputs_, &Output::has_masses)) {}

  Distributions operator()(const Value& mean, const Value& raw_sigma, const Value& epistemic,
                           const std::optional<Reaches>& reach) const {
    const Value factor = each([](const Output& output) { return output.variance.factor; });
    const Value floor = each([](const Output& output) { return output.variance.floor; });
    const Value sigma =
        epistemic.is_number()
            ? sqrt((factor * square(raw_sigma)) + floor)
            : sqrt((factor * max(square(raw_sigma) - square(epistemic), 0)) + floor + square(epistemic));
    const Value scale = each(&Output::scale) * sigma;
    const Distributions plain{mean, scale, mean, scale, zero(), lower_, upper_, zero(), zero()};
    Distributions result = is_bounded_ ? within_bounds(plain, sigma) : plain;

    const Value added = reach ? added_sigma(sigma, *reach) : zero();
    const Value trust = 1 / (1 + square(added / result.sigma));
    if (is_bounded_) {
      const Value slack = select(trust > 0.5 && (reach ? reach->overshoot : zero()) == 0, 3 * scale, 0);
      result = let_pass(result, plain, slack);
    }
    if (!reach) return result;
    result.sigma = hypot(result.sigma, added);
    result.scale = hypot(result.scale, added);
    result.growth = added / result.scale;
    if (!is_bounded_) return result;
    result.location = result.mean + (trust * (result.location - result.mean));
    if (!has_masses_) return result;
    result.lower_mass = result.lower_mass * trust;
    result.upper_mass = result.upper_mass * trust;
    return result;
  }

  /// The quantiles at the levels where a standard normal's are `z`, which broadcasts with the prediction.
  Value at(const Distributions& of, const Value& z) const {
    if (!is_bounded_) return on_curve(of, z);
    Value within;
    if (has_masses_) {
      const Value below = normal_cdf(z) - of.lower_mass;
      const Value above = normal_cdf(-z) - of.upper_mass;
      const Value score = select(below < above, 1, -1) *
                          lower_normal_quantile(min(below, above) / (1 - of.lower_mass - of.upper_mass));
      within = select(below <= 0, of.lower, select(above <= 0, of.upper, on_curve(of, score)));
    } else {
      within = on_curve(of, z);
    }
    // A conformal interval must be able to reach any target, even one beyond a bound.
    const Value beyond =
        clamp(on_curve(of, z), select(z > 0, select(of.upper_mass > 0, of.upper, of.lower), -infinity),
              select(z < 0, select(of.lower_mass > 0, of.lower, of.upper), infinity));
    return select(abs(z) < Marginal::farthest, clamp(within, of.lower, of.upper), beyond);
  }

 private:
  /// [outputs].
  Value each(const auto& read) const {
    std::vector<double> values;
    values.reserve(outputs_.size());
    for (const Output& output : outputs_) values.push_back(static_cast<double>(std::invoke(read, output)));
    return doubles_.beside(values);
  }

  Value zero() const { return doubles_.beside(std::array{0.0}); }

  std::vector<ErrorShape> error_shapes() const {
    std::vector<ErrorShape> shapes(outputs_.size());
    std::ranges::transform(outputs_, shapes.begin(), &Output::shape);
    return shapes;
  }

  Value on_curve(const Distributions& of, const Value& z) const {
    const Value own = sqrt(max(1 - square(of.growth), 0));
    const Value correlation = each([](const Output& output) { return output.shape.correlation; });
    const Value unit = of.scale / sqrt(1 + (2 * own * of.growth * correlation));
    return of.location + (unit * ((own * shapes_.at(z)) + (of.growth * z)));
  }

  Value added_sigma(const Value& sigma, const Reaches& reach) const {
    const Value share = 1 + ((each(&Output::growth_within) - 1) * (0.01 / (0.01 + square(reach.distance))));
    Value added = each(&Output::growth) * hypot(reach.distance * share, reach.excess);
    if (std::ranges::count(outputs_, 0, &Output::usual_sigma) == std::ssize(outputs_)) return added;
    const Value usual = each(&Output::usual_sigma);
    return select(usual == 0 || reach.distance + reach.excess == 0, added,
                  hypot(added * sqrt(clamp(sigma / usual, 0.25, 4)), sigma * tanh(reach.overshoot)));
  }

  Value mass_of(Pile Output::* pile, const Value& gap, const Value& sigma) const {
    const auto term = [&](std::size_t k) {
      return each([&](const Output& output) {
        return (output.*pile).log_odds.empty() ? 0 : (output.*pile).log_odds[k];
      });
    };
    return select(each([&](const Output& output) { return (output.*pile).log_odds.size(); }) > 0,
                  1 / (1 + exp(-(term(0) + (term(1) * log(gap / sigma)) + (term(2) * log(gap))))), 0);
  }

  Distributions apart_from_piles(Distributions rest, const Value& sigma) const {
    const Value margin = has_masses_ ? each(&Output::has_masses) * min(sigma, upper_ - lower_) / 50 : zero();
    const Value mean = rest.location = rest.mean = clamp(rest.mean, lower_ + margin, upper_ - margin);
    if (!has_masses_) return rest;
    const Value low = mass_of(&Output::lower_pile, mean - lower_, sigma);
    const Value high = mass_of(&Output::upper_pile, upper_ - mean, sigma);
    const Value excess = max((low + high) / 0.995, 1);
    rest.lower_mass = low / excess;
    rest.upper_mass = high / excess;
    const Value mass = rest.lower_mass + rest.upper_mass;
    rest.location = clamp(mean - (of_piles(rest).sum / (1 - mass)), lower_, upper_);
    rest.scale = rest.scale / sqrt((1 - mass) * (1 + (each(&Output::narrowing) * mass)));
    return rest;
  }

  /// About the mean.
  static MomentValues of_piles(const Distributions& of) {
    const Value down = select(of.lower_mass > 0, of.lower - of.mean, 0);
    const Value up = select(of.upper_mass > 0, of.upper - of.mean, 0);
    return {of.lower_mass + of.upper_mass, (of.lower_mass * down) + (of.upper_mass * up),
            (of.lower_mass * square(down)) + (of.upper_mass * square(up))};
  }

  MomentValues clipping(const Distributions& of) const {
    const Value offset = of.location - of.mean;
    MomentValues low = shapes_.clipping(lower_ - of.mean, offset, of.scale);
    if (std::ranges::count(error_shapes(), infinity, &ErrorShape::upper) == std::ssize(outputs_)) return low;
    const MomentValues high = mirrored_.clipping(of.mean - upper_, -offset, of.scale);
    return {low.probability + high.probability, low.sum - high.sum, low.squares + high.squares};
  }

  Distributions within_bounds(const Distributions& plain, const Value& sigma) const {
    Distributions rest = apart_from_piles(plain, sigma);
    const Value centre = rest.location;
    MomentValues clipped = clipping(rest);
    for (int round = 0; round < 4; ++round) {
      const Value miss = rest.location + clipped.sum - centre;
      rest.location = clamp(rest.location - (miss / max(1 - clipped.probability, 0.1)),
                            centre - (rest.scale / 4), centre + (rest.scale / 4));
      clipped = clipping(rest);
    }
    const Value offset = rest.location - rest.mean;
    Value shift = offset + clipped.sum;
    Value squares = square(offset) + square(rest.scale) + clipped.squares;
    if (has_masses_) {
      const MomentValues piles = of_piles(rest);
      shift = ((1 - piles.probability) * shift) + piles.sum;
      squares = ((1 - piles.probability) * squares) + piles.squares;
    }
    rest.mean = rest.mean + shift;
    rest.sigma = max(sqrt(max(squares - square(shift), 0)), 1e-3 * sigma);
    return rest;
  }

  /// A bound without a pile gives way to a mean that is well past it.
  Distributions let_pass(Distributions result, const Distributions& plain, const Value& slack) const {
    const auto is_guess = [&](Pile Output::* pile) {
      return each([&](const Output& output) { return (output.*pile).exists; }) == 0;
    };
    const Value passes_lower = plain.mean < lower_ - slack && is_guess(&Output::lower_pile);
    const Value passes_upper = plain.mean > upper_ + slack && is_guess(&Output::upper_pile);
    const auto undo = [&](std::initializer_list<Value Distributions::*> parts) {
      for (const auto part : parts)
        result.*part = select(passes_lower || passes_upper, plain.*part, result.*part);
    };
    undo({&Distributions::mean, &Distributions::sigma, &Distributions::location, &Distributions::scale});
    if (has_masses_) undo({&Distributions::lower_mass, &Distributions::upper_mass});
    result.lower = select(passes_lower, -infinity, lower_);
    result.upper = select(passes_upper, infinity, upper_);
    return result;
  }

  std::vector<Output> outputs_;
  Value doubles_;
  ErrorShapes shapes_;
  ErrorShapes mirrored_;
  Value lower_;
  Value upper_;
  bool is_bounded_;
  bool has_masses_;
};

}  // namespace posta::detail::onnx
