#pragma once

#include <cmath>
#include <optional>

#include "posta/train/survey.hpp"

// Data with gradients, as a `GradientNetwork` is to see it.
namespace posta::detail {

/// Each row's targets, followed by their gradients.
class JointTargets : public Dataset {
 public:
  explicit JointTargets(const Dataset& data) : data_(data) {}

  Index size() const override { return data_.size(); }
  bool is_fixed() const override { return data_.is_fixed(); }

  Sample sample(Index row, Random& random) const override {
    Random same = random;
    const auto [input, target, mask] = data_.sample(row, random);
    const Tensor<double> gradient = data_.gradient(row, same);
    const Shape joint{target.size() * (1 + input.size())};
    const Sample both{input, Tensor<double>::zeros(joint), Tensor<double>::zeros(joint)};
    for (Index i = 0; i < target.size(); ++i) {
      both.target.data()[i] = target.data()[i];
      both.mask.data()[i] = mask.defined() ? mask.data()[i % mask.size()] : 1;
    }
    if (!gradient.defined()) return both;
    const auto place = [&] {
      return text("fit: the gradient of row ", source_rows(data_, {&row, 1}).front());
    };
    if (without_ones(gradient.shape()) != without_ones(target.shape() + input.shape())) {
      fail<ShapeError>(place(), " has shape ", gradient.shape(), ", and not the target's ", target.shape(),
                       " and then the input's ", input.shape());
    }
    for (Index i = target.size(); const double slope : gradient.values()) {
      if (std::isinf(slope)) fail<DataError>(place(), " (counting from 0) holds an infinity");
      both.target.data()[i] = slope;
      both.mask.data()[i++] = std::isnan(slope) ? 0 : 1;
    }
    return both;
  }

 private:
  static Shape without_ones(const Shape& shape) {
    Shape rest;
    for (const Index extent : shape) {
      if (extent != 1) rest.push_back(extent);
    }
    return rest;
  }

  const Dataset& data_;
};

/// The two splits that a `Trainer` is to see.
class TrainingData {
 public:
  TrainingData(const Dataset& train, const Dataset& validation)
      : train_(train), validation_(validation), joint_train_(train), joint_validation_(validation) {
    if (train.has_gradients() != validation.has_gradients())
      fail<DataError>("fit: only the ", train.has_gradients() ? "training" : "validation",
                      " split has gradients; give both some, so that they can be learnt and calibrated");
  }

  bool has_gradients() const { return train_.has_gradients(); }
  const Dataset& train() const { return has_gradients() ? joint_train_ : train_; }
  const Dataset& validation() const { return has_gradients() ? joint_validation_ : validation_; }

  /// The survey of these splits, given that of their targets alone and the units that the model has for them.
  Survey completed(const Survey& of_values, const Side& input, const Side& target, FitOptions options,
                   Ranks& ranks) const {
    if (!has_gradients()) return of_values;
    const Survey expected{.input = input, .target = joint_side(input, target)};
    options.target_units = {expected.target.scaler.offset, expected.target.scaler.scale};
    options.standardize_targets = true;
    return survey_splits(train(), validation(), options, ranks, &expected);
  }

 private:
  const Dataset& train_;
  const Dataset& validation_;
  JointTargets joint_train_;
  JointTargets joint_validation_;
};

}  // namespace posta::detail
