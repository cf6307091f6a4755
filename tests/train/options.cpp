// Each option of fit and of the methods has its effect, and what is unusable is refused.

#include <array>
#include <posta/posta.hpp>
#include <set>

#include "support/checks.hpp"
#include "support/files.hpp"

namespace {

using posta::Annealing, posta::Epoch, posta::FitOptions, posta::Index, posta::TensorDataset, test::to_vector;
using Doubles = posta::Tensor<double>;
using Schedule = posta::TemperatureSchedule;

/// So few noisy rows that a long run overfits.
TensorDataset noisy_plane(std::uint64_t seed) {
  posta::Random random(seed);
  const auto inputs = Doubles::normal({40, 3}, random, 5, 2);
  return {inputs, slice(inputs, 1, 0, 1) + Doubles::normal({40, 1}, random)};
}

posta::Model<> fit_plane(const FitOptions& options, const posta::Method<>& method = {}) {
  return posta::fit(posta::Mlp{.hidden = {32}}, noisy_plane(1), noisy_plane(2), options, method);
}

std::vector<double> means_of(const posta::Model<>& model) {
  return to_vector(model.predict(noisy_plane(3).inputs()).mean);
}

posta::Metrics validation_metrics(const posta::Model<>& model) {
  return posta::evaluate(model.predict(noisy_plane(2).inputs()), noisy_plane(2).targets());
}

class Recorded : public TensorDataset {
 public:
  Recorded() : TensorDataset(noisy_plane(1)) {}

  posta::Batch batch(std::span<const Index> rows, const posta::Random& random) const override {
    batches.emplace_back(rows.begin(), rows.end());
    return TensorDataset::batch(rows, random);
  }

  mutable std::vector<std::vector<Index>> batches;
};

}  // namespace

TEST_CASE("an epoch visits each row once, in even batches and a new order") {
  const Recorded train;
  posta::fit(posta::Mlp(), train, noisy_plane(2), {.epochs = 2, .batch_size = 13, .calibrate = false});
  const auto steps = std::span(train.batches).last(8);
  for (const auto epoch : {steps.first(4), steps.last(4)}) {
    std::set<Index> seen;
    for (const auto& rows : epoch) {
      CHECK(rows.size() == 10);
      seen.insert(rows.begin(), rows.end());
    }
    CHECK(seen.size() == 40);
  }
  CHECK(steps[0] != steps[4]);
}

TEST_CASE("the model is that of the best epoch, or else the last") {
  for (const bool keep_best : {true, false}) {
    const auto model = fit_plane(
        {.epochs = 300, .lr = 0.03, .keep_best = keep_best, .novelty = false, .calibrate_shape = false});
    const auto& epochs = model.history().epochs;
    const Epoch best = std::ranges::min(epochs, {}, &Epoch::validation_nll);
    REQUIRE(best.number < 250);
    CHECK(model.history().best_epoch == best.number);
    const Epoch kept = keep_best ? best : epochs.back();
    CHECK(validation_metrics(model).mae == doctest::Approx(kept.validation_mae));
    CHECK(validation_metrics(model).log_likelihood == doctest::Approx(-kept.validation_nll));
    CHECK(model.sigma_scale() == kept.sigma_scale);
  }
}

TEST_CASE("the average stands for each epoch but the last, and leaves the steps as they were") {
  const auto first_weight = [](const posta::Model<>& model) {
    return model.network().parameters().front().tensor.detach();
  };
  const auto after = [&](Index steps, double decay) {
    std::atomic<bool> stop{false};
    return fit_plane({.epochs = 4,
                      .batch_size = 40,
                      .lr = 0.02,
                      .keep_best = false,
                      .calibrate = false,
                      .on_epoch = [&](const posta::Epoch& epoch) { stop = epoch.number == steps; },
                      .stop = &stop,
                      .average_decay = decay},
                     posta::Nll());
  };
  auto expected = first_weight(after(1, 0));
  for (const Index step : {2, 3}) expected = (0.05 * expected) + (0.95 * first_weight(after(step, 0)));
  const auto averaged = after(3, 0.05);
  CHECK(test::gap(first_weight(averaged), expected) < 1e-6);
  CHECK(test::gap(first_weight(after(3, 0)), expected) > 1e-4);
  CHECK(validation_metrics(averaged).mae == doctest::Approx(averaged.history().epochs.back().validation_mae));
  CHECK(test::gap(first_weight(after(4, 0.05)), first_weight(after(4, 0))) == 0);
}

TEST_CASE("by default SOAP's weights are averaged, and AdamW's are not") {
  const auto averages = [](posta::OptimizerKind optimizer) {
    const auto plain = fit_plane({.epochs = 4, .optimizer = optimizer, .average_decay = 0});
    const auto usual = fit_plane({.epochs = 4, .optimizer = optimizer});
    return usual.history().epochs[1].validation_mae != plain.history().epochs[1].validation_mae;
  };
  CHECK(averages(posta::OptimizerKind::soap));
  CHECK_FALSE(averages(posta::OptimizerKind::adamw));
}

TEST_CASE("on few noisy rows of many columns, the default is as accurate as AdamW") {
  const auto rows = [](Index count, std::uint64_t seed) {
    posta::Random random(seed);
    const auto x = Doubles::normal({count, 40}, random);
    return TensorDataset(x,
                         slice(x, 1, 0, 1) - slice(x, 1, 1, 2) + Doubles::normal({count, 1}, random, 0, 0.5));
  };
  const auto error = [&](posta::OptimizerKind optimizer) {
    const auto model =
        posta::fit(posta::Mlp{}, rows(320, 1), rows(200, 2),
                   {.epochs = 100, .optimizer = optimizer, .patience = 20, .calibrate = false});
    return posta::evaluate(model, rows(1000, 3)).mae;
  };
  CHECK(error(FitOptions().optimizer) < 1.04 * error(posta::OptimizerKind::adamw));
}

TEST_CASE("patience ends a run that has stopped improving") {
  const posta::History history = fit_plane({.epochs = 300, .lr = 0.03, .patience = 7}).history();
  CHECK(std::ssize(history.epochs) == history.best_epoch + 7);
  CHECK_FALSE(history.interrupted);
}

TEST_CASE("calibration scales sigma to fit the validation data, and leaves the mean") {
  const auto scaled = fit_plane({.epochs = 20, .novelty = false});
  const auto raw = fit_plane({.epochs = 20, .calibrate = false});
  const TensorDataset validation = noisy_plane(2);
  const auto wanted = [&](const posta::Model<>& model) {
    const auto [mean, sigma] = model.predict(validation.inputs());
    return posta::sigma_scale(mean, sigma, validation.targets());
  };
  CHECK(raw.sigma_scale() == 1);
  CHECK(wanted(raw) != doctest::Approx(1));
  CHECK(wanted(raw) == doctest::Approx(scaled.sigma_scale()));
  CHECK(wanted(scaled) == doctest::Approx(1));
  CHECK(means_of(raw) == means_of(scaled));
  CHECK(raw.history().epochs[raw.history().best_epoch - 1].validation_ece ==
        doctest::Approx(validation_metrics(raw).ece));
}

TEST_CASE("the callback and the CSV file both give every epoch") {
  std::vector<double> losses;
  const auto model =
      fit_plane({.epochs = 3, .on_epoch = [&](const Epoch& epoch) { losses.push_back(epoch.train_loss); }});
  const test::Scratch scratch;
  model.history().save(scratch / "history.csv");
  const posta::Table table = posta::read_table(scratch / "history.csv");
  CHECK(posta::detail::join(table.names(), ",") ==
        "epoch,step,lr,t2,t3,train_loss,validation_mae,validation_nll,validation_ece,sigma_scale");
  CHECK(to_vector(table.values({"epoch", "step"})) == std::vector<double>{1, 2, 2, 4, 3, 6});
  CHECK(to_vector(table.values("train_loss")) == losses);
}

TEST_CASE("on_progress is told the share of each step, and can end the fit") {
  std::vector<double> shares;
  FitOptions options{.epochs = 2, .batch_size = 20};
  options.on_progress = [&](double share) { shares.push_back(share); };
  fit_plane(options);
  CHECK(shares == std::vector{0.25, 0.5, 0.75, 1.0});
  options.on_progress = [](double /*share*/) { throw posta::Error("enough"); };
  CHECK(test::throws([&] { fit_plane(options); }, {"enough"}));
}

TEST_CASE("the progress line gives the time left from this sitting's steps alone") {
  using posta::detail::progress_line;
  const posta::History history{.epochs = {{.number = 3, .t2 = 0.5, .validation_mae = 2.5}}};
  CHECK(progress_line(40, 50, 100, 13, history) ==
        "[########........]  50%  epoch 3  T 0.5  val MAE 2.5  1m05s left");
  CHECK(progress_line(0, 100, 100, 3720, {}) == "[################] 100%  took 1h02m");
}

TEST_CASE("the rate and the temperatures follow their schedules") {
  const Annealing method{.t2 = {.start = 16, .end = 1}, .t3 = Schedule::constant(3)};
  const auto epochs =
      fit_plane({.epochs = 5, .batch_size = 40, .lr = 0.1, .warmup_steps = 2}, method).history().epochs;
  const std::array rates{0.05, 0.1, 0.1, 0.075, 0.025};
  for (int i = 0; i < 5; ++i) {
    CHECK(epochs[i].lr == doctest::Approx(rates[i]));
    CHECK(epochs[i].t2 == doctest::Approx(std::pow(2, 4 - i)));
    CHECK(epochs[i].t3 == 3);
  }
}

TEST_CASE("the loss is Equation 4 with the prior, divided unless told not to be") {
  const FitOptions frozen{
      .epochs = 1, .batch_size = 40, .lr = 0, .standardize_targets = false, .calibrate = false};
  const auto loss_of = [&](const posta::Method<>& method) {
    return fit_plane(frozen, method).history().epochs[0].train_loss;
  };
  const auto model = fit_plane(frozen);
  const auto [mean, sigma] = model.predict(noisy_plane(1).inputs());
  const Doubles targets = noisy_plane(1).targets();
  const double equation = posta::annealed_loss(mean, sigma, targets, {.t2 = 2, .t3 = 4}).item();
  const double nll = posta::annealed_loss(mean, sigma, targets, {}).item();
  const Schedule two = Schedule::constant(2);
  const Schedule four = Schedule::constant(4);
  CHECK(loss_of(Annealing{.t2 = two, .t3 = four, .divide_loss = false}) == doctest::Approx(equation));
  CHECK(loss_of(Annealing{.t2 = two, .t3 = four}) == doctest::Approx(equation / 5));
  CHECK(loss_of(posta::Nll()) == doctest::Approx(nll));
  const double squared_error = (as_matrix(mean) - as_matrix(targets)).squaredNorm() / 40;
  const double capped = 3 / (squared_error * squared_error);
  CHECK(loss_of(Annealing{.t2 = {.start = 100, .cap = 3}}) ==
        doctest::Approx((nll + (capped * squared_error)) / (1 + capped)));
  CHECK(loss_of(Annealing{.t2 = {.start = 2, .cap = 1e6}}) == doctest::Approx(loss_of(Annealing{.t2 = two})));

  double squares = 0;
  double magnitudes = 0;
  for (const auto& parameter : model.network().parameters()) {
    squares += as_matrix(parameter.tensor).squaredNorm();
    magnitudes += as_matrix(parameter.tensor).cwiseAbs().sum();
  }
  CHECK(loss_of(posta::Nll{posta::Prior::gaussian(0.1)}) == doctest::Approx(nll + (squares / 0.02 / 40)));
  CHECK(loss_of(posta::Nll{posta::Prior::laplace(0.1)}) == doctest::Approx(nll + (magnitudes / 0.1 / 40)));
}

TEST_CASE("a prior shrinks the weights") {
  const auto size_under = [](const posta::Prior& prior) {
    const auto model = fit_plane({.epochs = 150, .keep_best = false}, Annealing{.prior = prior});
    return as_matrix(model.network().parameters().front().tensor).norm();
  };
  CHECK(size_under(posta::Prior::gaussian(0.1)) < size_under({}) / 2);
  CHECK(size_under(posta::Prior::laplace(0.1)) < size_under({}) / 2);
}

TEST_CASE("every setting of the method and the optimiser changes the result") {
  std::set<std::vector<double>> results;
  const auto is_new = [&](FitOptions options, const posta::Method<>& method = {}) {
    options.epochs = 4;
    return results.insert(means_of(fit_plane(options, method))).second;
  };
  CHECK(is_new({}));
  for (const Schedule& form : {Schedule(), Schedule::constant(1), Schedule{.start = 100, .end = 1}}) {
    CHECK(is_new({}, Annealing{.t2 = form}));
    CHECK(is_new({}, Annealing{.t3 = form}));
  }
  CHECK(is_new({}, Annealing{.divide_loss = false}));
  CHECK(is_new({}, Annealing{.t3 = Schedule(), .detach_residual = true}));
  CHECK(is_new({}, posta::Nll()));
  CHECK_FALSE(is_new({}, Annealing{.t2 = Schedule::off(), .t3 = Schedule::off()}));
  CHECK(is_new({.optimizer = posta::OptimizerKind::adam}));
  CHECK(is_new({.optimizer = posta::OptimizerKind::adamw}));
  CHECK(is_new({.optimizer = posta::OptimizerKind::muon}));
  CHECK_FALSE(is_new({.optimizer = posta::OptimizerKind::soap, .momentum = 0.95, .beta2 = 0.99}));
  CHECK(is_new({.optimizer = posta::OptimizerKind::sgd}));
  CHECK(is_new({.optimizer = posta::OptimizerKind::sgd, .momentum = 0}));
  CHECK(is_new({.momentum = 0.5}));
  CHECK(is_new({.beta2 = 0.5}));
  CHECK(is_new({.weight_decay = 1}));
  CHECK(is_new({.max_grad_norm = 0.01}));
  CHECK(is_new({.standardize_inputs = false}));
}

TEST_CASE("unusable options are named") {
  const auto refused = [](const std::string& cause, const FitOptions& options,
                          const posta::Method<>& method = {}) {
    return test::throws([&] { fit_plane(options, method); }, {cause});
  };
  CHECK(refused("epochs", {.epochs = -1}));
  CHECK(refused("batch_size", {.batch_size = 0}));
  CHECK(refused("lr", {.lr = test::nan}));
  CHECK(refused("weight_decay", {.weight_decay = -1}));
  CHECK(refused("average_decay", {.average_decay = 1}));
  CHECK(refused("patience", {.patience = -1}));
  CHECK(refused("checkpoint_every", {.checkpoint_every = 0}));
  CHECK(refused("path of a checkpoint", {.resume = true}));
  CHECK(refused("without a CUDA back end", {.device = posta::Device::cuda}));
  CHECK(refused("cap", {}, Annealing{.t2 = {.cap = -1}}));
  CHECK(refused("cannot reach 0", {}, Annealing{.t2 = {.end = 0}}));
  CHECK(refused("scale must be positive", {}, posta::Nll{posta::Prior::laplace(0)}));
}

TEST_CASE("unusable data is named before training") {
  using posta::DataError, posta::ShapeError, test::throws;
  const auto fitting = [](const TensorDataset& train, const TensorDataset& validation) {
    return [=] { posta::fit(posta::Mlp(), train, validation, {.epochs = 1}); };
  };
  const TensorDataset good = noisy_plane(1);
  const TensorDataset bad_input = noisy_plane(1);
  bad_input.inputs()(35, 2) = test::nan;
  const TensorDataset bad_target = noisy_plane(1);
  bad_target.targets()(4, 0) = test::infinity;
  CHECK(throws<DataError>(fitting(bad_input, good), {"training inputs", "NaN", "row 35, channel 2"}));
  CHECK(throws<DataError>(fitting(good, bad_target), {"validation targets", "infinity", "row 4"}));

  const TensorDataset empty(Doubles::ones({0, 3}), Doubles::ones({0, 1}));
  const TensorDataset hidden(good.inputs(), good.targets(), Doubles::zeros({40, 1}));
  CHECK(throws<DataError>(fitting(empty, good), {"training split is empty"}));
  CHECK(throws<DataError>(fitting(good, empty), {"validation split is empty"}));
  CHECK(throws<DataError>(fitting(good, hidden), {"validation split is empty", "mask"}));
  CHECK(throws<DataError>([&] { posta::fit(posta::Mlp(), good, {.validation = 0}); },
                          {"validation split is empty"}));

  CHECK(throws<ShapeError>(fitting(good, {good.targets(), good.targets()}),
                           {"validation inputs", ", 1]", "[rows, 3]"}));
  CHECK(throws<ShapeError>(fitting(good, {good.inputs(), good.inputs()}),
                           {"validation targets", ", 3]", "[rows, 1]"}));
  const auto too_wide = [](posta::NetworkSpec spec) {
    spec.target_shape = {2};
    return posta::Mlp().build(spec);
  };
  CHECK(throws<ShapeError>([&] { posta::fit(too_wide, good, good); }, {"[20, 2]", "[20, 1]"}));
}

TEST_CASE("a bad row is numbered as the caller numbers it, when fit makes the split") {
  const TensorDataset data = noisy_plane(1);
  data.inputs()(35, 2) = test::nan;
  CHECK(
      test::throws<posta::DataError>([&] { posta::fit(posta::Mlp(), data); }, {"NaN", "row 35, channel 2"}));
}

TEST_CASE("a model refuses inputs that it cannot answer") {
  const auto model = fit_plane({.epochs = 1});
  const auto refused = [&](const Doubles& inputs, const std::string& cause) {
    return test::throws([&] { model.predict(inputs); }, {"predict", cause}) &&
           test::throws([&] { model.input_gradients(inputs); }, {"input_gradients", cause});
  };
  CHECK(refused(Doubles::ones({3}), "shape [3] but the model takes [rows, 3]"));
  CHECK(refused(Doubles::ones({5, 4}), "shape [5, 4]"));
  CHECK(refused(Doubles({2, 3}, {1, 1, 1, 1, 1, test::nan}), "NaN in row 1, channel 2"));
  CHECK(refused(Doubles({2, 3}, {1, 1, 1, 1e300, -1e300, 1}), "in row 1"));
}
