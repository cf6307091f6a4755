// Training on the GPU against the CPU, and replay against eager. These run on the emulator and on a real
// device.
#include <thread>

#include "gpu.hpp"
#include "support/checks.hpp"
#include "support/files.hpp"
#include "support/own_parts.hpp"
#include "support/pulled_weights.hpp"
#include "support/tasks.hpp"

using namespace posta;
using test::brief_run;
using test::gap_between;

namespace {

/// A network of a user's, which looks at its inputs on the host.
class Peeking : public TrunkAndHead<double> {
 public:
  explicit Peeking(NetworkSpec spec)
      : TrunkAndHead(Sequential<double>(), GaussianHead<double>(3, 1, spec.random)) {}
  Gaussian<double> forward(const Tensor<double>& x, const Context& context) const override {
    // All the standardised rows sum to 0, where rounding would decide.
    return TrunkAndHead::forward(sum(x).item() > 0.1 ? x : -x, context);
  }
};

}  // namespace

TEST_SUITE_BEGIN("training");

TEST_CASE_TEMPLATE("each task trains as on the CPU, and replays give the bits of eager steps", T, float,
                   double) {
  for (const test::Task<T>& task : test::five_tasks<T>()) {
    CAPTURE(task.name);
    FitOptions options = brief_run(Device::cpu);
    // SOAP magnifies a float's rounding, in the directions that these few rows leave open.
    if (std::same_as<T, float>) options.optimizer = OptimizerKind::adamw;
    const auto on_cpu = task.trained(options);
    options.device = gpu;
    const auto replayed = task.trained(options);
    options.replay = false;
    const auto eager = task.trained(options);
    CHECK(replayed.device() == gpu);
    CHECK(gap_between(replayed, eager, task.data) == 0);
    CHECK(replayed.history().epochs.back().train_loss == eager.history().epochs.back().train_loss);

    const double tolerance = std::same_as<T, float> ? 2e-3 : 1e-6;
    CHECK(gap_between(replayed, on_cpu, task.data) < tolerance);
    CHECK(test::gap(replayed.input_gradients(task.data.inputs()).mean,
                    on_cpu.input_gradients(task.data.inputs()).mean) < 10 * tolerance);
    options.epochs = 1;
    CHECK(gap_between(task.trained(options), on_cpu, task.data) > 10 * tolerance);
  }
}

TEST_CASE("each method's replayed steps and predictions are the CPU's, on a table and on padded molecules") {
  for (const test::Task<double>& task : test::five_tasks<double>()) {
    if (task.name != "table" && task.name != "molecules") continue;
    for (const std::string& name : method_names()) {
      CAPTURE(task.name);
      CAPTURE(name);
      const auto trained = [&](Device device) {
        FitOptions options = brief_run(device);
        options.members = name.ends_with("ensemble") ? 2 : 1;
        options.novelty = task.name == "table";
        return task.trained(options, method_named<double>(name));
      };
      // Training magnifies rounding, most for the collaborating networks.
      CHECK(gap_between(trained(gpu), trained(Device::cpu), task.data) < 1e-6);
    }
  }
}

TEST_CASE("a user's method and optimiser run as on the CPU, and are replayed only on request") {
  const auto task = test::five_tasks<double>().front();
  // Its schedule is a C++ number, which a replay would freeze.
  const auto scheduled = test::with_own_sgd(test::widening<double>());
  const auto on_cpu = task.trained(brief_run(Device::cpu), scheduled);
  FitOptions options = brief_run(gpu);
  CHECK(gap_between(task.trained(options, scheduled), on_cpu, task.data) < 1e-8);
  options.replay = true;
  CHECK(gap_between(task.trained(options, scheduled), on_cpu, task.data) > 1e-6);
  const auto steady = test::with_own_sgd<double>(test::beta_nll);
  CHECK(gap_between(task.trained(options, steady), task.trained(brief_run(Device::cpu), steady), task.data) <
        1e-8);
}

TEST_CASE("replayed SOAP, Muon and averages end where NumPy's do") {
  const auto check = []<template <class> class Kind>(const std::string& name, const auto& options) {
    const test::PulledWeights<double> weights(gpu);
    Kind<double> optimizer(weights.parameters(), options);
    WeightAverage average(weights.state_dict(), {.decay = 0.4});
    weights.train(optimizer, average, 0, test::pulled_steps);
    CHECK(weights.gap_from(name) < 1e-10);
    average.swap();
    CHECK(weights.gap_from(name + ".average") < 1e-10);
  };
  check.operator()<Soap>("soap", test::pulled_soap);
  check.operator()<Muon>("muon", test::pulled_muon());
}

TEST_CASE("a user's optimiser undoes a bad step") {
  const auto weight = Tensor<float>::ones({1}, gpu).set_requires_grad();
  test::OwnSgd<float> sgd({{"weight", weight}}, {.lr = 0.5, .momentum = 0.5, .weight_decay = 0});
  for (const double slope : {2.0, test::nan, 2.0}) {
    sgd.zero_grad();
    sum(weight * slope).backward();
    sgd.step();
  }
  CHECK(weight.item() == -1.5);
}

TEST_CASE("a checkpoint resumes on the other device") {
  const test::Scratch scratch;
  for (const auto& task : test::five_tasks<double>()) {
    CAPTURE(task.name);
    const auto whole = task.trained(brief_run(Device::cpu));
    for (const Device first : {Device::cpu, gpu}) {
      std::atomic<bool> stop = false;
      FitOptions options = brief_run(first);
      options.checkpoint = scratch / "checkpoint";
      options.stop = &stop;
      options.on_epoch = [&](const Epoch& epoch) { stop = epoch.number == 1; };
      REQUIRE(task.trained(options).history().interrupted);
      stop = false;
      options.resume = true;
      options.device = first == gpu ? Device::cpu : gpu;
      CHECK(gap_between(task.trained(options), whole, task.data) < 1e-6);
    }
  }
}

TEST_CASE("a model moves between the devices and files, and predicts from several threads during training") {
  const test::Scratch scratch;
  const auto task = test::five_tasks<double>().front();
  const auto trained = task.trained(brief_run(gpu));
  trained.save(scratch / "model");
  auto loaded = load<double, Mlp>(scratch / "model");
  CHECK(loaded.device() == Device::cpu);
  CHECK(gap_between(loaded, trained, task.data) < 1e-12);
  loaded.to(gpu);

  std::array<double, 3> gaps{};
  std::vector<std::jthread> threads;
  threads.reserve(gaps.size());
  for (double& gap : gaps) {
    threads.emplace_back([&] {
      for (int turn = 0; turn < 30; ++turn) gap += gap_between(loaded, trained, task.data);
    });
  }
  CHECK(gap_between(task.trained(brief_run(gpu)), trained, task.data) == 0);
  threads.clear();
  CHECK(gaps == std::array<double, 3>{});
}

TEST_CASE("a network of one's own is replayed only on request, and then may not read the device") {
  const TensorDataset data = test::five_tasks<double>().front().data;
  const auto network = [](const NetworkSpec& spec) { return Peeking(spec); };
  FitOptions options = brief_run(gpu);
  options.replay = true;
  CHECK(test::throws([&] { fit(network, data, data, options); },
                     {"replayed step cannot read", "turn replay off"}));
  CHECK(gap_between(fit(network, data, data, brief_run(gpu)),
                    fit(network, data, data, brief_run(Device::cpu)), data) < 1e-8);
}

TEST_CASE("divergence is found in replayed steps") {
  FitOptions options = brief_run(gpu);
  options.lr = 1e30;
  CHECK(test::throws<DivergenceError>([&] { test::five_tasks<float>().front().trained(options); },
                                      {"not finite"}));
}

TEST_CASE("a replay reads new inputs, keeps what it uploaded, and leaves later tensors alone") {
  int runs = 0;
  Replay<float> step([&](const std::vector<Tensor<float>>& inputs) {
    ++runs;
    return sum((inputs[0] * 2) + Tensor<float>({1}, {10}).to(inputs[0].device()));
  });
  std::vector<Tensor<float>> bystanders;
  for (Index turn = 0; turn < 8; ++turn) {
    const Index size = 1 + (turn % 2);
    const auto value = static_cast<float>(turn);
    CHECK(step({Tensor<float>::full({size}, value, gpu)}).item() ==
          static_cast<float>(size) * ((2 * value) + 10));
    for (int i = 0; i < 20; ++i) bystanders.push_back(Tensor<float>::ones({size}, gpu));
  }
  CHECK(runs == 4);
  CHECK(sum(concat(bystanders, 0)).item() == 240);
  CHECK(test::throws([&] { step({bystanders[0], Tensor<float>::ones({1})}); }, {"Replay", "some on CUDA"}));
}

TEST_CASE("gradients outlast a replay, for an optimiser outside it, and must be cleared inside it") {
  const auto trained = [](Device device) {
    const auto weight = Tensor<float>::zeros({1}, device).set_requires_grad();
    Sgd<float> sgd({{"weight", weight}}, {.lr = 1});
    bool clears = true;
    Replay<float> step([&](const std::vector<Tensor<float>>& inputs) {
      if (clears) sgd.zero_grad();
      sum(weight * inputs[0]).backward();
      return weight.detach();
    });
    for (Index turn = 1; turn <= 8; ++turn) {
      step({Tensor<float>::full({1 + (turn % 2)}, static_cast<float>(turn), device)});
      sgd.step();
    }
    clears = false;
    CHECK(test::throws([&] { step({Tensor<float>::ones({3}, device)}); }, {"zero_grad before backward"}));
    return weight.item();
  };
  CHECK(trained(Device::cpu) == -52);
  CHECK(trained(gpu) == -52);
}

TEST_CASE("an optimiser that was left on the other device says so") {
  Random random;
  Linear<float> layer(2, 2, random);
  Adam adam(layer.parameters());
  layer.to(gpu);
  CHECK(test::throws([&] { adam.step(); }, {"'weight' has moved", "before making its optimiser"}));
}

TEST_CASE("a failed run on the GPU leaves a model as and where it was") {
  const auto task = test::five_tasks<float>().front();
  auto model = task.trained(brief_run(Device::cpu));
  CHECK_THROWS_AS(model.fit(task.data, task.data, {.lr = 1e30, .device = gpu}), DivergenceError);
  CHECK(model.device() == Device::cpu);
  CHECK(gap_between(model, task.trained(brief_run(Device::cpu)), task.data) == 0);
}

TEST_SUITE_END();
