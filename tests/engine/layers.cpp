#include "posta/io/state.hpp"
#include "posta/nn/conv.hpp"
#include "posta/nn/conv2d.hpp"
#include "posta/nn/dropout.hpp"
#include "posta/nn/embedding.hpp"
#include "posta/nn/network.hpp"
#include "posta/nn/norm.hpp"
#include "posta/nn/resample.hpp"
#include "posta/nn/sequential.hpp"
#include "posta/ops/reduce.hpp"
#include "posta/optim/adam.hpp"
#include "posta/optim/schedule.hpp"
#include "posta/optim/sgd.hpp"
#include "posta/uncertainty/loss.hpp"
#include "support/checks.hpp"
#include "support/files.hpp"

using namespace posta;
using test::gap;
using test::throws;

namespace {

const SafeTensors& results() {
  static const SafeTensors file = SafeTensors::load(test::fixture("pytorch/training.safetensors"));
  return file;
}

/// The twin of EveryLayer in fixtures/make_pytorch.py, with its weights.
template <class T>
class EveryLayer : public Module<T> {
 public:
  explicit EveryLayer(Random random = Random())
      : embedding_(this->add_module("embedding", Embedding<T>(5, 3, random))),
        conv_(this->add_module("conv",
                               Conv1d<T>(3, 6, 3, random, {.padding = 2, .dilation = 2, .bias = false}))),
        batch_norm_(this->add_module("batch_norm", BatchNorm<T>(6))),
        trunk_(this->add_module("trunk",
                                Sequential<T>(Linear<T>(6, 9, random), Activation::gelu, LayerNorm<T>(9),
                                              Activation::tanh, Linear<T>(9, 4, random, {.bias = false})))),
        head_(this->add_module("head", GaussianHead<T>(4, 2, random))) {
    load_state(test::fixture("pytorch/state_dict.safetensors"), *this);
  }

  Gaussian<T> operator()(const Context& context,
                         const Tensor<Index>& tokens = results().get<Index>("tokens")) const {
    const auto features = batch_norm_(conv_(embedding_(tokens)), context, {.activation = Activation::relu});
    return head_(trunk_(features, context));
  }

  void backward() const {
    const auto [mean, sigma] = (*this)(Context(Mode::train));
    annealed_loss(mean, sigma, results().get<T>("target"), {.t2 = 3, .t3 = 0.5}).backward();
  }

  void train(Optimizer<T>& optimizer, int steps) const {
    for (int step = 0; step < steps; ++step) {
      optimizer.zero_grad();
      backward();
      optimizer.step();
    }
  }

  double gap_from(const std::string& prefix) const {
    double largest = 0;
    for (const auto& [name, tensor, file_axes] : this->state_dict()) {
      largest =
          std::max(largest, gap(detail::permuted(tensor, file_axes), results().get<double>(prefix + name)));
    }
    return largest;
  }

 private:
  const Embedding<T>& embedding_;
  const Conv1d<T>& conv_;
  const BatchNorm<T>& batch_norm_;
  const Sequential<T>& trunk_;
  const GaussianHead<T>& head_;
};

template <template <class> class Kind, class T, class Options>
double gap_after_20_steps(const std::string& name, const Options& options) {
  const EveryLayer<T> network;
  Kind<T> optimizer(network.parameters(), options);
  network.train(optimizer, 20);
  return network.gap_from(name + '/');
}

std::vector<NamedTensor<float>> parameter_with_gradient(std::initializer_list<float> gradient) {
  const auto weight = Tensor<float>::zeros({2}).set_requires_grad();
  weight.backward(Tensor<float>({2}, gradient));
  return {{"weight", weight}};
}

}  // namespace

TEST_CASE_TEMPLATE("with PyTorch's state_dict, layers give its outputs and gradients", T, float, double) {
  const EveryLayer<T> network;
  const auto [mean, sigma] = network(Context());
  CHECK(gap(mean, results().get<double>("mean")) < test::rounding<T>);
  CHECK(gap(sigma, results().get<double>("sigma")) < test::rounding<T>);
  network.backward();
  for (const auto& parameter : network.parameters()) {
    CAPTURE(parameter.name);
    CHECK(gap(detail::permuted(parameter.tensor.grad(), parameter.file_axes),
              results().get<double>("gradient/" + parameter.name)) < test::rounding<T>);
  }
}

TEST_CASE_TEMPLATE("20 steps of each optimiser end where PyTorch's do", T, float, double) {
  const double tolerance = 10 * test::rounding<T>;
  CHECK(gap_after_20_steps<Adam, T>("adam", AdamOptions{.lr = 0.01}) < tolerance);
  const AdamOptions unusual{.lr = 0.01, .beta1 = 0.8, .beta2 = 0.9, .eps = 1e-3, .weight_decay = 0.1};
  CHECK(gap_after_20_steps<Adam, T>("adam_decay", unusual) < tolerance);
  const AdamOptions clipped{.lr = 0.01, .weight_decay = 0.1, .max_grad_norm = 0.5};
  CHECK(gap_after_20_steps<AdamW, T>("adamw_clipped", clipped) < tolerance);
  CHECK(gap_after_20_steps<Sgd, T>("sgd", SgdOptions{.lr = 0.01}) < tolerance);
  const SgdOptions nesterov{.lr = 0.01, .momentum = 0.9, .nesterov = true, .weight_decay = 0.1};
  CHECK(gap_after_20_steps<Sgd, T>("sgd_nesterov", nesterov) < tolerance);
}

TEST_CASE_TEMPLATE("with PyTorch's state_dict, image layers give its outputs and gradients", T, float,
                   double) {
  Random random;
  Sequential<T> network(Conv2d<T>(2, 12, {3, 2}, random, {.padding = 1, .bias = false}), BatchNorm<T>(12),
                        Activation::silu, MaxPool2d<T>(2),
                        ConvTranspose2d<T>(12, 8, 3, random, {.stride = 2}), GroupNorm<T>(2, 8),
                        PixelShuffle<T>(2), AvgPool2d<T>(3), Upsample<T>(2, Interpolation::bilinear));
  const auto file = SafeTensors::load(test::fixture("pytorch/image_layers.safetensors"));
  load_state(file.origin(), network);
  const auto x = file.get<T>("posta.input").set_requires_grad();
  const auto check_pass = [&](Mode mode, const std::string& output, const std::string& gradient) {
    const Tensor<T> y = network(x, Context(mode));
    CHECK(gap(y, file.get<double>(output)) < test::rounding<T>);
    CHECK(gap(grad(sum(square(y)), {x}).front(), file.get<double>(gradient)) < test::rounding<T>);
  };
  check_pass(Mode::train, "posta.trained", "posta.gradient");
  check_pass(Mode::predict, "posta.predicted", "posta.predicted_gradient");
}

TEST_CASE("channel dropout keeps or drops a sample's channel as a whole") {
  const auto dropped = ChannelDropout(0.5)(Tensor<float>::ones({40, 3, 5, 50}), Context(Mode::train));
  CHECK(amax(var(dropped, {1, 2})).item() == 0);
  CHECK(mean(var(dropped, 0)).item() == doctest::Approx(1).epsilon(0.05));
  CHECK(mean(var(dropped, 3)).item() == doctest::Approx(1).epsilon(0.05));
}

TEST_CASE("a saved state is the state_dict that PyTorch wrote") {
  const test::Scratch scratch;
  save_state(scratch / "state", EveryLayer<float>());
  const auto ours = SafeTensors::load(scratch / "state");
  const auto theirs = SafeTensors::load(test::fixture("pytorch/state_dict.safetensors"));
  std::vector<std::string> names = theirs.names();
  std::erase(names, "batch_norm.num_batches_tracked");
  REQUIRE(ours.names() == names);
  for (const std::string& name : names) CHECK(gap(ours.get<float>(name), theirs.get<float>(name)) == 0);
}

TEST_CASE("a loop of the user's own resumes from saved states") {
  const test::Scratch scratch;
  const EveryLayer<double> first;
  Adam before(first.parameters(), {.lr = 0.01});
  first.train(before, 7);
  save_state(scratch / "network", first);
  save_state(scratch / "adam", before);

  EveryLayer<double> second(Random(1));
  Adam after(second.parameters());
  load_state(scratch / "network", second);
  load_state(scratch / "adam", after);
  second.train(after, 13);
  CHECK(second.gap_from("adam/") < 1e-11);
}

TEST_CASE("a file that does not fit is named and leaves the module untouched") {
  const test::Scratch scratch;
  Random random;
  Linear layer(2, 3, random);
  const auto before = layer.weight().clone();
  SafeTensors file;
  const auto refused = [&](std::initializer_list<std::string> words) {
    file.save(scratch / "bad");
    return throws<FileError>([&] { load_state(scratch / "bad", layer); }, words) &&
           gap(layer.weight(), before) == 0;
  };
  file.put("weight", Tensor<float>::ones({3, 2}));
  CHECK(refused({"bad", "'bias' is missing"}));
  file.put("bias", Tensor<float>::ones({4}));
  CHECK(refused({"'bias'", "[4]", "[3]"}));
  file.put("bias", Tensor<float>::ones({3}));
  file.put("spare", Tensor<float>::ones({3}));
  CHECK(refused({"no place", "'spare'"}));
}

TEST_CASE("sampling leaves batch norm as it is in prediction") {
  const EveryLayer<float> network;
  const auto tokens = results().get<Index>("tokens");
  const Context sampling(Mode::sample);
  for (int pass = 0; pass < 50; ++pass) network(sampling);
  CHECK(gap(network(Context()).mean, results().get<double>("mean")) < 1e-5);
  CHECK(gap(network(sampling, slice(tokens, 0, 0, 1)).mean, slice(network(sampling).mean, 0, 0, 1)) < 1e-6);
}

TEST_CASE("a batch norm that is folded into the layer before it gives what the two give apart") {
  Random random(5);
  const Sequential<double> network(Conv2d<double>(2, 5, 3, random), BatchNorm<double>(5), Activation::silu,
                                   Conv2d<double>(5, 4, 1, random, {.bias = false}), BatchNorm<double>(4),
                                   Linear<double>(4, 3, random), Activation::relu, BatchNorm<double>(3));
  for (const auto& weight : network.state_dict())
    weight.tensor.copy_from(
        Tensor<double>::uniform(weight.tensor.shape(), random, weight.name.ends_with("var") ? 0.1 : -1, 1));
  const auto x = Tensor<double>::normal({2, 9, 9, 2}, random);
  // What is recorded is never folded.
  const auto apart = network(x, Context());
  const NoGradGuard no_grad;
  CHECK(test::gap(network(x, Context()), apart) < 1e-12);
}

TEST_CASE("dropout keeps the mean, and its masks follow the seed and step") {
  const Dropout dropout(0.25);
  const auto ones = Tensor<float>::ones({20'000}).set_requires_grad();
  CHECK(gap(dropout(ones, Context()), ones) == 0);

  Context context(Mode::sample, 3);
  context.set_step(5);
  const auto first = dropout(ones, context);
  CHECK(mean(first > 0).item() == doctest::Approx(0.75).epsilon(0.01));
  CHECK(amax(first).item() == doctest::Approx(4.0 / 3));
  CHECK(gap(grad(sum(first), {ones}).front(), first) == 0);
  CHECK(gap(dropout(ones, context), first) > 0.5);
  context.set_step(5);
  CHECK(gap(dropout(ones, context), first) == 0);
  context.set_step(6);
  CHECK(gap(dropout(ones, context), first) > 0.5);
}

TEST_CASE("layers refuse bad sizes and inputs") {
  Random random;
  const auto row = Tensor<float>::zeros({1, 3});
  CHECK(throws<ShapeError>([&] { Linear(0, 3, random); }, {"Linear", "positive"}));
  CHECK(throws<ShapeError>([&] { LayerNorm(4)(row); }, {"LayerNorm", "[1, 3]", "4 channels"}));
  CHECK(throws<ShapeError>([&] { BatchNorm(3)(row, Context(Mode::train)); }, {"more than one value"}));
  CHECK(throws<ShapeError>([&] { Embedding(2, 3, random)(Tensor<Index>({1}, {2})); }, {"index 2"}));
  CHECK(throws([] { Dropout(1.0); }, {"Dropout", "below 1"}));
}

TEST_CASE("clipping scales gradients to the norm, even where their squares overflow") {
  const auto parameters = parameter_with_gradient({3e30F, 4e30F});
  CHECK(clip_grad_norm(parameters, 1) == doctest::Approx(5e30));
  CHECK(gap(parameters[0].tensor.grad(), Tensor<double>({2}, {0.6, 0.8})) < 1e-6);
  CHECK(clip_grad_norm(parameters, 2) == doctest::Approx(1));
  CHECK(gap(parameters[0].tensor.grad(), Tensor<double>({2}, {0.6, 0.8})) < 1e-6);
}

TEST_CASE("a step with a gradient that is not finite changes nothing") {
  const auto parameters = parameter_with_gradient({1, static_cast<float>(test::nan)});
  Adam adam(parameters);
  adam.step();
  CHECK(test::to_vector(parameters[0].tensor) == std::vector{0.0F, 0.0F});
  CHECK(adam.skipped_steps() == 1);
}

TEST_CASE("the cosine schedule warms up, halves midway and ends at its floor") {
  const CosineSchedule lr{.lr = 1, .steps = 110, .warmup_steps = 10, .final_lr = 0.2};
  CHECK(lr(0) == doctest::Approx(0.1));
  CHECK(lr(10) == 1);
  CHECK(lr(60) == doctest::Approx(0.6));
  CHECK(lr(110) == 0.2);
}

TEST_CASE("by default AdamW decays weights as PyTorch's does, and Adam does not") {
  const auto after_a_step = []<template <class> class Kind>() {
    const auto weight = Tensor<double>::ones({}).set_requires_grad();
    Kind<double> optimizer({{"weight", weight}}, {.lr = 0.5});
    (weight * 0).backward();
    optimizer.step();
    return weight.item();
  };
  CHECK(after_a_step.operator()<AdamW>() == doctest::Approx(0.995));
  CHECK(after_a_step.operator()<Adam>() == 1);
}
