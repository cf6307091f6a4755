#pragma once

#include <algorithm>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <utility>

#include "posta/train/chunks.hpp"
#include "posta/train/gradient_targets.hpp"
#include "posta/train/input_gradients.hpp"
#include "posta/train/trainer.hpp"
#include "posta/uncertainty/parts.hpp"

namespace posta {
namespace detail {

struct ModelAccess {
  static auto& fitted(auto& model) { return model.fitted_; }
};

}  // namespace detail

/// A trained network with its scalers and calibration: what `fit` and `load` return. Everything goes in and
/// out in the data's units. Any number of threads may use its const functions at once.
template <class T = float>
class Model {
 public:
  explicit Model(detail::Fitted<T> fitted, History history = {})
      : fitted_(std::move(fitted)), history_(std::move(history)) {}

  /// For inputs [rows, ...], as in training.
  [[gnu::noinline]] Prediction predict(const Values& inputs) const { return values_of(predict_all(inputs)); }

  /// The same means and sigmas, in row-major order, with nothing allocated after the first few calls.
  [[gnu::noinline]] void predict_into(const Values& inputs, std::span<double> mean,
                                      std::span<double> sigma) const {
    const Index rows = fitting("predict: the inputs", inputs).shape(0);
    const std::less<const double*> before;
    if (before(mean.data(), sigma.data() + sigma.size()) && before(sigma.data(), mean.data() + mean.size()))
      detail::fail("predict_into: the buffers of the means and the sigmas overlap");
    detail::predict_in_parts(fitted_, inputs.tensor(), [&](Index begin, Index end, Prediction& all) {
      const Prediction part = values_of(std::move(all));
      const Index each = detail::axes_of(part.mean.shape(), 1).size();
      if (std::ssize(mean) != rows * each || sigma.size() != mean.size()) {
        detail::fail<ShapeError>("predict_into: there are ", rows * each, " means and sigmas, but room for ",
                                 mean.size(), " and ", sigma.size());
      }
      std::copy_n(part.mean.data(), (end - begin) * each, mean.data() + (begin * each));
      std::copy_n(part.sigma.data(), (end - begin) * each, sigma.data() + (begin * each));
    });
  }

  /// For a model that was trained on gradients: their distributions, as [rows, targets..., inputs...].
  [[gnu::noinline]] Prediction predict_gradients(const Values& inputs) const {
    if (!fitted_.values)
      detail::fail(
          "predict_gradients: the model was trained without gradients, and so has no sigma for them; "
          "jacobian gives their values");
    return detail::channels_from(predict_all(inputs), target_shape().size(), target_shape() + input_shape());
  }

  /// The gradient of each predicted mean in its sample's inputs: [rows, targets..., inputs...].
  [[gnu::noinline]] Tensor<double> jacobian(const Values& inputs) const {
    const Shape& shape = inputs.tensor().shape();
    const Shape outputs = detail::axes_of(predict(inputs).mean.shape(), 1);
    const Shape sample = detail::axes_of(shape, 1);
    const auto all = Tensor<double>::empty({shape[0], outputs.size(), sample.size()});
    for (Index output = 0; output < outputs.size(); ++output)
      detail::write_part(all, 1, output,
                         detail::view(input_gradients(inputs, output).mean, {shape[0], 1, sample.size()}));
    return detail::view(all, Shape{shape[0]} + outputs + sample);
  }

  /// `output` counts through one sample's targets in row-major order.
  [[gnu::noinline]] PredictionGradients input_gradients(const Values& inputs, Index output = 0) const {
    if (!fitted_.learner->is_differentiable())
      detail::fail("input_gradients: the method '", method(), "' has none");
    const Tensor<double>& x = fitting("input_gradients: the inputs", inputs);
    detail::require_finite("input_gradients: the inputs", x);
    PredictionGradients all{.mean = Tensor<double>::empty(x.shape()),
                            .sigma = Tensor<double>::empty(x.shape())};
    detail::for_row_chunks(fitted_, x.shape(), [&](Index begin, Index end) {
      const Tensor<double> rows = detail::view_rows(x, begin, end);
      const PredictionGradients part{detail::view_rows(all.mean, begin, end),
                                     detail::view_rows(all.sigma, begin, end)};
      detail::differentiate(fitted_, rows, &Gaussian<T>::mean, output, 1, part.mean);
      detail::differentiate(fitted_, rows, &Gaussian<T>::sigma, output, fitted_.sigma_scale, part.sigma);
      if (fitted_.calibration) detail::chain_calibration(fitted_, rows, output, part);
    });
    detail::require_finite("input_gradients: the means' gradients", all.mean);
    detail::require_finite("input_gradients: the sigmas' gradients", all.sigma);
    return all;
  }

  /// Trains further from the present weights, with the same scalers and method and fresh schedules.
  /// If it throws, the model is as it was. It holds nothing out by itself, since it cannot know which rows
  /// the weights have seen.
  [[gnu::noinline]] void fit(const Dataset& train, const Dataset& validation, const FitOptions& given = {}) {
    const auto weights = detail::clone_all(fitted_.learner->weights());
    const double scale = fitted_.sigma_scale;
    const auto calibration = fitted_.calibration;
    const Device before = fitted_.device;
    const detail::Settings metadata = fitted_.metadata;
    detail::Ranks& ranks = detail::current_ranks();
    try {
      History history;
      ranks.together("Model::fit", [&] {
        const FitOptions options = detail::Resumption(given, ranks).options();
        detail::overlay(fitted_.metadata, options.metadata);
        if (options.members.value_or(members()) != members())
          detail::fail("fit: the model has ", members(), " members, and cannot train as ", *options.members);
        const detail::TrainingData splits(train, validation);
        if (splits.has_gradients() != fitted_.values.has_value())
          detail::fail<DataError>("fit: the model was trained ", fitted_.values ? "with" : "without",
                                  " gradients, and the data must match");
        const detail::Survey expected{.input = fitted_.input, .target = fitted_.given_target()};
        const detail::Survey data = detail::survey_splits(train, validation, options, ranks, &expected);
        require_same_units(data, options);
        const detail::Survey whole = splits.completed(data, expected.input, expected.target, options, ranks);
        history =
            detail::Trainer<T>(fitted_, splits.train(), splits.validation(), options, whole, ranks).run();
      });
      history_ = std::move(history);
    } catch (...) {
      fitted_.learner->finish();
      fitted_.to(before);
      detail::copy_all(weights, fitted_.learner->weights());
      fitted_.sigma_scale = scale;
      fitted_.calibration = calibration;
      fitted_.metadata = metadata;
      throw;
    }
  }

  /// Where it predicts. `fit` leaves a model on the device that trained it, and `load` on the CPU.
  Device device() const { return fitted_.device; }
  void to(Device device) { fitted_.to(device); }

  /// If it fails, a file already there is untouched. Of several ranks, only the first writes.
  [[gnu::noinline]] void save(const std::filesystem::path& path) const {
    if (detail::current_ranks().rank() == 0) detail::to_model_file(fitted_).save(path);
  }

  /// Of the latest `fit`; empty after `load`.
  const History& history() const { return history_; }
  /// The factor that `predict` puts on the network's sigma, before each output's own; 1 without calibration.
  double sigma_scale() const { return fitted_.sigma_scale; }
  /// The name of the method that trained it.
  const std::string& method() const { return fitted_.recipe.at("posta.method"); }
  Index members() const { return fitted_.members(); }
  /// Text of your own, such as the target's name, that is saved and loaded with the model.
  std::map<std::string, std::string>& metadata() { return fitted_.metadata; }
  const std::map<std::string, std::string>& metadata() const { return fitted_.metadata; }
  /// Of the channels, if the training data had names, as a table's columns do; otherwise empty.
  const std::vector<std::string>& input_names() const { return fitted_.input.names; }
  const std::vector<std::string>& target_names() const { return fitted_.given_target().names; }
  /// Of one training sample; empty for a single number.
  const Shape& input_shape() const { return fitted_.input.shape; }
  const Shape& target_shape() const { return fitted_.given_target().shape; }
  /// How the network's values stand to the data's.
  Units input_units() const { return fitted_.network_spec(0).input_units; }
  Units target_units() const { return fitted_.spec_for(fitted_.given_target(), Random()).target_units; }
  /// The bare network, which works in standardised units. Of an ensemble, the first member's.
  const Network<T>& network() const { return fitted_.learner->network(); }

 private:
  friend struct detail::ModelAccess;

  /// With the gradients' channels, if it has any.
  Prediction predict_all(const Values& inputs) const {
    const Index rows = fitting("predict: the inputs", inputs).shape(0);
    Prediction all;
    std::mutex making;
    detail::predict_in_parts(fitted_, inputs.tensor(), [&](Index begin, Index end, Prediction& part) {
      if (end - begin == rows) {
        all = std::move(part);
        return;
      }
      if (const std::lock_guard lock(making); !all.mean.defined()) {
        all = detail::map_parts(part, [&](auto which) {
          return Tensor<double>::empty(detail::with_extent((part.*which).shape(), 0, rows));
        });
      }
      for (const auto which : detail::prediction_parts) {
        if ((part.*which).defined()) detail::view_rows(all.*which, begin, end).copy_from(part.*which);
      }
    });
    return all;
  }

  Prediction values_of(Prediction&& all) const {
    return fitted_.values ? detail::channels_from(all, 0, target_shape()) : std::move(all);
  }

  /// Options that ask for other units than the weights have cannot be honoured.
  void require_same_units(const detail::Survey& data, const FitOptions& options) const {
    const auto conflicts = [](bool standardize, const Units& given, const detail::Side& asked,
                              const detail::Side& own) {
      return (!standardize || !given.scale.empty()) && !detail::nearly_equal(asked.scaler, own.scaler);
    };
    if (conflicts(options.standardize_inputs, options.input_units, data.input, fitted_.input) ||
        conflicts(options.standardize_targets, options.target_units, data.target, fitted_.given_target()))
      detail::fail("fit: a trained model keeps its units, and the options ask for others");
  }

  const Tensor<double>& fitting(std::string_view what, const Values& inputs) const {
    fitted_.input.require_fits(what, inputs.tensor().shape());
    return inputs.tensor();
  }

  detail::Fitted<T> fitted_;
  History history_;
};

}  // namespace posta
