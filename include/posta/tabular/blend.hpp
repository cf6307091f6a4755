#pragma once

#include <memory>
#include <string>
#include <vector>

#include "posta/tabular/table_network.hpp"
#include "posta/train/fit.hpp"

// A member of a table's ensemble: a few networks of different kinds, whose predictions are blended.
namespace posta::detail {

struct BlendPart {
  /// Its candidate's.
  std::string name{};
  TableMlp network{};
  /// One for each target. Over the parts, each adds up to 1.
  std::vector<double> mean_shares{};
  /// These also scale its aleatoric variance to the blend's errors.
  std::vector<double> variance_weights{};
};

struct TableBlend {
  std::vector<BlendPart> parts{};
};

template <>
struct Fields<BlendPart> {
  static void each(auto& self, const auto& visit) {
    visit("name", self.name);
    Fields<TableMlp>::each(self.network, visit);
    visit("mean_shares", self.mean_shares);
    visit("variance_weights", self.variance_weights);
  }
};

template <>
struct Fields<TableBlend> {
  static constexpr const char* name = "blend";

  static void each(auto& self, const auto& visit) {
    visit("parts", self.parts, IfAbsent{std::vector<BlendPart>()});
  }
};

template <class T>
std::unique_ptr<Learner<T>> learner_of(TableMlp network, const Method<T>& method, const NetworkSpec& spec) {
  return MethodAccess::learner(method, factory_of<T>(network), spec);
}

template <class T>
class Blend final : public Members<T> {
 public:
  Blend(const TableBlend& blend, const Method<T>& method, const NetworkSpec& spec)
      : Members<T>("parts", learners_of(blend, method, spec)) {
    for (const BlendPart& part : blend.parts) {
      mean_shares_.push_back(checked(part.mean_shares, spec));
      variance_weights_.push_back(checked(part.variance_weights, spec));
    }
  }

  /// How the parts differ counts as aleatoric. Their errors partly cancel, so calibration must scale it.
  Estimate<T> predict(const Tensor<T>& inputs, Effort effort) const override {
    Scratch<Estimate<T>> parts;
    parts.reserve(mean_shares_.size());
    Tensor<T> mean;
    for (std::size_t i = 0; i < mean_shares_.size(); ++i) {
      parts.push_back(this->members()[i]->predict(inputs, effort));
      grow(mean, parts.back().mean * mean_shares_[i].to(inputs.device()));
    }
    Tensor<T> variance;
    Tensor<T> epistemic;
    Tensor<T> shape;
    for (std::size_t i = 0; const Estimate<T>& part : parts) {
      const Tensor<T> share = mean_shares_[i].to(inputs.device());
      Tensor<T> aleatoric = square(part.sigma);
      if (part.epistemic_sigma.defined()) {
        aleatoric = relu(aleatoric - square(part.epistemic_sigma));
        grow(epistemic, share * square(part.epistemic_sigma));
      }
      grow(variance,
           (variance_weights_[i++].to(inputs.device()) * aleatoric) + (share * square(part.mean - mean)));
      if (part.quantiles.defined()) grow(shape, shape_of(part) * with_levels(share));
    }
    if (epistemic.defined()) grow(variance, epistemic);
    Estimate<T> blended{mean, sqrt(variance), epistemic.defined() ? sqrt(epistemic) : epistemic};
    if (shape.defined()) give_shape(blended, shape);
    return blended;
  }

 private:
  static auto learners_of(const TableBlend& blend, const Method<T>& method, const NetworkSpec& spec) {
    if (blend.parts.empty()) fail("its blend has no parts");
    std::vector<std::unique_ptr<Learner<T>>> learners;
    learners.reserve(blend.parts.size());
    for (const BlendPart& part : blend.parts) learners.push_back(learner_of(part.network, method, spec));
    return learners;
  }

  static Tensor<T> checked(const std::vector<double>& shares, const NetworkSpec& spec) {
    const bool sound =
        std::ssize(shares) == spec.target_shape.size() &&
        std::ranges::all_of(shares, [](double share) { return share >= 0 && std::isfinite(share); });
    if (!sound) fail("its blend's shares are damaged");
    return Tensor<double>({std::ssize(shares)}, shares).to<T>();
  }

  std::vector<Tensor<T>> mean_shares_;
  std::vector<Tensor<T>> variance_weights_;
};

/// The same method, whose every member is such a blend, whatever network it is given.
template <class T>
Method<T> blended(const Method<T>& method, const TableBlend& blend) {
  Method<T> changed = method;
  MethodAccess::make_learner(changed) = [=](const Settings& /*settings*/,
                                            const NetworkFactory<T>& /*factory*/, const NetworkSpec& spec) {
    return std::make_unique<Blend<T>>(blend, method, spec);
  };
  return changed;
}

}  // namespace posta::detail
