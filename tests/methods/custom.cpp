// A user's own loss, method and optimiser, through every part of `fit`.
#include "support/checks.hpp"
#include "support/files.hpp"
#include "support/own_parts.hpp"
#include "support/tasks.hpp"

using namespace posta;
using test::gap_between;
using test::throws;

namespace {

/// Stops after the first epoch, and resumes.
Model<double> in_two_parts(const test::Task<double>& task, FitOptions options, const Method<double>& method) {
  const test::Scratch scratch;
  std::atomic<bool> stop = false;
  options.checkpoint = scratch / "checkpoint";
  options.stop = &stop;
  options.on_epoch = [&](const Epoch& /*epoch*/) { stop = true; };
  REQUIRE(task.trained(options, method).history().interrupted);
  return task.trained({.checkpoint = options.checkpoint, .resume = true}, method);
}

}  // namespace

TEST_CASE("beta-NLL and SGD, rebuilt from public names, train as the built-in ones do") {
  const Method<double> rebuilt = test::with_own_sgd<double>(test::beta_nll);
  for (const auto& task : test::five_tasks<double>()) {
    for (const Index members : {1, 2}) {
      INFO(task.name, " with ", members);
      FitOptions options = test::brief_run(Device::cpu);
      options.members = members;
      options.momentum = 0.7;
      const auto own = task.trained(options, rebuilt);
      CHECK(gap_between(in_two_parts(task, options, rebuilt), own, task.data) == 0);
      CHECK(gap_between(task.trained(options, test::beta_nll), own, task.data) > 1e-4);

      options.optimizer = OptimizerKind::sgd;
      const auto built_in = task.trained(options, BetaNll{.beta = 0.25});
      CHECK(gap_between(own, built_in, task.data) < 1e-10);
      CHECK(own.sigma_scale() == doctest::Approx(built_in.sigma_scale()).epsilon(1e-10));
      CHECK(own.sigma_scale() != 1);
      CHECK(gap_between(task.trained(options, BetaNll{.beta = 0.5}), own, task.data) > 1e-6);
    }
  }
}

TEST_CASE("a custom method's parameters are trained, resumed and loaded, and its schedule follows the step") {
  const test::Scratch scratch;
  const Method<double> method = test::widening<double>();
  for (const auto& task : test::five_tasks<double>()) {
    CAPTURE(task.name);
    FitOptions options = test::brief_run(Device::cpu);
    options.members = 2;
    const auto model = task.trained(options, method);
    CHECK(gap_between(in_two_parts(task, options, method), model, task.data) == 0);
    model.save(scratch / "model");
    CHECK(gap_between(load<double>(scratch / "model", method), model, task.data) == 0);
  }

  const auto factor_after = [&](Index epochs) {
    test::five_tasks<double>()
        .front()
        .trained({.epochs = epochs, .batch_size = 4, .novelty = false}, method)
        .save(scratch / "model");
    return SafeTensors::load(scratch / "model").get<double>("posta.method.own.log_factor").item();
  };
  // Only the scheduled part of the loss reaches it, and weight decay alone would move it by 1e-4.
  CHECK(std::abs(factor_after(3) - factor_after(0)) > 5e-3);

  const auto loaded = load<double, Mlp>(scratch / "model", method);
  const Prediction prediction = loaded.predict(test::five_tasks<double>().front().data.inputs());
  CHECK(loaded.method() == "widening");
  CHECK(test::gap(2 * prediction.epistemic_sigma, prediction.sigma) < 1e-12);
  CHECK(SafeTensors::load(scratch / "model").metadata.at("posta.format_version") == "2");
  CHECK(
      throws<FileError>([&] { load<double, Mlp>(scratch / "model"); }, {"'widening'", "load(path, method)"}));
  CHECK(throws<FileError>([&] { load<double, Mlp>(scratch / "model", Nll{}); },
                          {"custom method 'widening'", "given one is nll"}));
}

TEST_CASE("a model of a custom loss opens unaided, and trains on once the loss is given") {
  const test::Scratch scratch;
  const auto task = test::five_tasks<double>().front();
  // A built-in method's name must not make it that method.
  const Method<double> named("nll", test::beta_nll);
  auto model = task.trained(test::brief_run(Device::cpu), named);
  model.save(scratch / "model");
  auto unaided = load<double, Mlp>(scratch / "model");
  CHECK(throws([&] { unaided.fit(task.data, task.data); }, {"custom loss", "load(path, loss)"}));
  CHECK(gap_between(unaided, model, task.data) == 0);

  auto aided = load<double, Mlp>(scratch / "model", named);
  for (auto* each : {&model, &aided}) each->fit(task.data, task.data, {.epochs = 2});
  CHECK(gap_between(aided, model, task.data) == 0);
}

TEST_CASE("fit_table takes a custom method and optimiser") {
  const test::Scratch scratch;
  const Table table = read_table(POSTA_DATA_DIR "/boston.csv");
  const auto method = test::with_own_sgd(test::widening<float>());
  const auto model = fit_table(table, {.members = 2, .steps = 20}, method);
  model.save(scratch / "model");
  CHECK(gap_between(load_table_model(scratch / "model", method).predict(table), model.predict(table)) == 0);
  CHECK(gap_between(fit_table(table, {.members = 2, .steps = 20}, test::widening<float>()).predict(table),
                    model.predict(table)) > 1e-3);
}

TEST_CASE("a mistake in a custom part is named") {
  const test::Scratch scratch;
  const auto task = test::five_tasks<double>().front();
  FitOptions options = test::brief_run(Device::cpu);
  const auto averaged = [](const auto& output, const auto& targets) {
    return mean(square(output.mean - targets));
  };
  CHECK(throws<ShapeError>([&] { task.trained(options, averaged); }, {"one loss for each target"}));
  const auto infinite = [](const auto& output, const auto& /*targets*/) { return output.mean / 0; };
  CHECK(throws<DivergenceError>([&] { task.trained(options, test::with_own_sgd<double>(infinite)); },
                                {"step 1"}));

  options.checkpoint = scratch / "checkpoint";
  options.optimizer = OptimizerKind::sgd;
  task.trained(options, test::with_own_sgd<double>(test::beta_nll));
  options.resume = true;
  CHECK(throws<FileError>([&] { task.trained(options, test::beta_nll); }, {"custom_optimizer is true"}));
  CHECK(throws<FileError>([&] { task.trained(options, {}); }, {"method is the custom loss"}));
}

TEST_CASE(
    "a custom optimiser skips a bad step and a parameter with no gradient, and keeps its state in files") {
  const test::Scratch scratch;
  const auto weight = Tensor<double>::ones({2}).set_requires_grad();
  const auto idle = Tensor<double>::ones({1}).set_requires_grad();
  const auto made = [&] {
    return test::OwnSgd<double>({{"idle", idle}, {"weight", weight}},
                                {.lr = 0.5, .momentum = 0.5, .weight_decay = 0});
  };
  const auto step = [&](Optimizer<double>& optimizer, double slope) {
    optimizer.zero_grad();
    sum(weight * slope).backward();
    optimizer.step();
  };
  auto first = made();
  step(first, 2);
  step(first, test::nan);
  CHECK(first.skipped_steps() == 1);
  CHECK(weight(0) == 0);
  save_state(scratch / "state", first);
  auto second = made();
  load_state(scratch / "state", second);
  step(second, 2);
  CHECK(weight(0) == -1.5);
  CHECK(idle(0) == 1);
}

TEST_CASE("state that a checkpoint could not restore is refused") {
  struct Careless : CustomOptimizer<double> {
    explicit Careless(const Tensor<double>& weight) : CustomOptimizer({{"weight", weight}}) {}
    void update(const std::vector<ParameterGradient<double>>& /*gradients*/,
                const Tensor<double>& /*lr*/) override {
      count = count + 1;
    }
    using CustomOptimizer::add_state;
    Tensor<double> count = add_state("count", {});
  };
  Careless optimizer(Tensor<double>::ones({2}).set_requires_grad());
  CHECK(throws([&] { optimizer.add_state("count", {}); }, {"'count' is taken"}));
  CHECK(throws([&] { optimizer.step(); }, {"'count' was replaced", "copy_from"}));
  CHECK(throws([&] { optimizer.add_state("late", {}); }, {"'late'", "in the constructor"}));
}
