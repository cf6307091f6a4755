// SOAP, Muon and the weight average, against fixtures/make_optimizers.py.

#include "posta/io/state.hpp"
#include "posta/nn/linear.hpp"
#include "posta/ops/reduce.hpp"
#include "posta/optim/adam.hpp"
#include "posta/optim/muon.hpp"
#include "posta/optim/soap.hpp"
#include "support/checks.hpp"
#include "support/files.hpp"
#include "support/pulled_weights.hpp"

using namespace posta;
using test::gap;
using test::PulledWeights;
using test::throws;

namespace {

template <template <class> class Kind, class T>
void check_against_numpy(const std::string& name, const auto& options) {
  CAPTURE(name);
  const PulledWeights<T> weights;
  Kind<T> optimizer(weights.parameters(), options);
  WeightAverage average(weights.state_dict(), {.decay = 0.4});
  weights.train(optimizer, average, 0, test::pulled_steps);
  // The first covariances are singular, and there SOAP's bases rest on a ridge of 100 times float's rounding.
  const double tolerance = std::same_as<T, float> ? 1e-2 : 1e-10;
  CHECK(weights.gap_from(name) < tolerance);
  average.swap();
  CHECK(weights.gap_from(name + ".average") < tolerance);
  average.swap();
  CHECK(weights.gap_from(name) < tolerance);
}

template <template <class> class Kind>
void check_resumption(const auto& options) {
  const test::Scratch scratch;
  for (const Index pause : {0, 2, 7}) {
    CAPTURE(pause);
    const PulledWeights<float> first;
    Kind<float> before(first.parameters(), options);
    WeightAverage first_average(first.state_dict());
    first.train(before, first_average, 0, pause);
    save_state(scratch / "weights", first);
    save_state(scratch / "optimizer", before);
    save_state(scratch / "average", first_average);
    first.train(before, first_average, pause, test::pulled_steps);

    PulledWeights<float> second;
    Kind<float> after(second.parameters(), options);
    WeightAverage second_average(second.state_dict());
    load_state(scratch / "weights", second);
    load_state(scratch / "optimizer", after);
    load_state(scratch / "average", second_average);
    second.train(after, second_average, pause, test::pulled_steps);
    CHECK(gap(second.flat(), first.flat()) == 0);
    first_average.swap();
    second_average.swap();
    CHECK(gap(second.flat(), first.flat()) == 0);
  }
}

/// The squared error that 300 steps leave in the weights of a linear map, whose inputs' scales differ
/// thirtyfold along directions that are not the axes.
template <template <class> class Kind>
double error_on_correlated_inputs() {
  Random random(1);
  const auto scales = Tensor<float>({6}, {1, 0.5F, 0.25F, 0.12F, 0.06F, 0.03F});
  const auto along_axes = Tensor<float>::normal({64, 6}, random) * scales;
  const auto x = along_axes - (2 * mean(along_axes, 1, true));  // A reflection.
  const auto truth = Tensor<float>::normal({6, 4}, random);
  const auto y = matmul(x, truth);
  const Linear<float> layer(6, 4, random, {.bias = false});
  Kind<float> optimizer(layer.parameters(), {.weight_decay = 0});
  for (int step = 0; step < 300; ++step) {
    optimizer.set_lr(0.1 * (300 - step) / 300);
    optimizer.zero_grad();
    mean(square(layer(x) - y)).backward();
    optimizer.step();
  }
  return mean(square(layer.weight() - truth)).item();
}

}  // namespace

TEST_CASE_TEMPLATE("SOAP, Muon and their averages end where NumPy's do", T, float, double) {
  check_against_numpy<Soap, T>("soap", test::pulled_soap);
  check_against_numpy<Muon, T>("muon", test::pulled_muon());
}

TEST_CASE("SOAP, Muon and an average resume exactly") {
  check_resumption<Soap>(test::pulled_soap);
  check_resumption<Muon>(test::pulled_muon());
}

TEST_CASE("until it starts to precondition, SOAP is AdamW") {
  const auto gap_after = [](Index steps) {
    const PulledWeights<double> ours;
    const PulledWeights<double> adams;
    Soap soap(ours.parameters(), {.lr = 0.05, .precondition_start = 4});
    AdamW adam(adams.parameters(), {.lr = 0.05, .beta1 = 0.95, .beta2 = 0.99});
    WeightAverage unused(ours.state_dict());
    ours.train(soap, unused, 0, steps);
    adams.train(adam, unused, 0, steps);
    return gap(ours.flat(), adams.flat());
  };
  CHECK(gap_after(5) < 1e-12);
  CHECK(gap_after(6) > 1e-3);
}

TEST_CASE("SOAP keeps no basis for the rows of a large embedding") {
  const test::Scratch scratch;
  save_state(scratch / "soap", Soap<float>({{"table", Tensor<float>::zeros({4096, 8}).set_requires_grad()}}));
  const auto file = SafeTensors::load(scratch / "soap");
  CHECK_FALSE(file.contains("table.axis0.basis"));
  CHECK(file.contains("table.axis1.basis"));
}

TEST_CASE("an average leaves an infinite buffer as it is") {
  const auto mask = Tensor<float>::full({40}, -std::numeric_limits<float>::infinity());
  WeightAverage<float> average({{"mask", mask}});
  average.update();
  average.swap();
  CHECK(std::ranges::all_of(mask.values(), [](float x) { return std::isinf(x); }));
}

TEST_CASE("SOAP is not slowed by correlated inputs, as Adam is") {
  CHECK(error_on_correlated_inputs<Soap>() < error_on_correlated_inputs<Adam>() / 4);
}

TEST_CASE_TEMPLATE("a matrix optimiser skips a step that is not finite, and survives gradients of 0", Kind,
                   Soap<float>, Muon<float>) {
  const PulledWeights<float> weights;
  Kind optimizer(weights.parameters(), {.weight_decay = 0});
  const auto step_with = [&](double slope) {
    const Tensor<float> before = weights.flat();
    optimizer.zero_grad();
    for (const auto& weight : weights.parameters()) sum(weight.tensor * slope).backward();
    optimizer.step();
    return gap(weights.flat(), before);
  };
  CHECK(step_with(0) == 0);
  for (const double bad : {test::nan, test::infinity}) {
    CHECK(step_with(bad) == 0);
    const double moved = step_with(1);
    CHECK((moved > 0 && moved < 0.1));
  }
  CHECK(optimizer.skipped_steps() == 2);
}

TEST_CASE_TEMPLATE("the number of threads does not change a matrix optimiser's steps", Kind, Soap<float>,
                   Muon<float>) {
  const auto trained = [](int count) {
    const test::Threads threads(count);
    Random random;
    std::vector<NamedTensor<float>> weights(6);
    for (auto& weight : weights) weight.tensor = Tensor<float>::normal({70, 60}, random).set_requires_grad();
    Kind optimizer(weights);
    for (int step = 0; step < 3; ++step) {
      optimizer.zero_grad();
      for (const auto& weight : weights) weight.tensor.backward(Tensor<float>::normal({70, 60}, random));
      optimizer.step();
    }
    return (weights.front().tensor + weights.back().tensor).detach();
  };
  CHECK(gap(trained(3), trained(1)) == 0);
}

TEST_CASE("unusable options and misuse of an average are named") {
  const PulledWeights<float> weights;
  const auto all = weights.parameters();
  CHECK(throws([&] { const Soap soap(all, {.beta1 = 1}); }, {"Soap", "beta1"}));
  CHECK(throws([&] { const Soap soap(all, {.precondition_frequency = 0}); }, {"precondition_frequency"}));
  CHECK(throws([&] { const Soap soap(all, {.block_size = 0}); }, {"block_size"}));
  CHECK(throws([&] { const Muon muon(all, {.momentum = -1}); }, {"Muon", "momentum"}));
  CHECK(throws([&] { const WeightAverage average(all, {.decay = 1}); }, {"WeightAverage", "decay"}));
  WeightAverage average(all);
  average.swap();
  CHECK(throws([&] { average.update(); }, {"swap back"}));

  const test::Scratch scratch;
  save_state(scratch / "soap", Soap(all, {.block_size = 6}));
  Soap other(all);
  CHECK(throws<FileError>([&] { load_state(scratch / "soap", other); }, {"axis"}));
  AdamW adam(all);
  CHECK(throws<FileError>([&] { load_state(scratch / "soap", adam); }, {"SOAP"}));
}
