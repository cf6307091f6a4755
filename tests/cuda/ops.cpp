// Every op on the GPU against the CPU. These run on the emulator and on a real device alike.
#include "engine/op_cases.hpp"
#include "gpu.hpp"
#include "kernels/naive.hpp"
#include "posta/nn/dropout.hpp"
#include "posta/nn/norm.hpp"
#include "posta/optim/adam.hpp"
#include "posta/optim/sgd.hpp"

using namespace posta;
using test::ragged;
using test::throws;

namespace {

/// The op's value, then its gradient in each input.
template <class T>
test::Inputs<T> results_on(Device device, const test::Op<T>& op, test::Inputs<T> inputs) {
  for (Tensor<T>& input : inputs) input = input.detach().to(device).set_requires_grad();
  const Tensor<T> output = op(inputs);
  REQUIRE(output.device() == device);
  Random random(99);
  output.backward(Tensor<T>::normal(output.shape(), random).to(device));
  test::Inputs<T> results{output};
  for (const Tensor<T>& input : inputs) results.push_back(input.grad());
  return results;
}

template <class T>
void check_against_cpu(const test::Op<T>& op, const test::Inputs<T>& inputs,
                       double tolerance = 3 * test::rounding<T>) {
  const auto expected = results_on(Device::cpu, op, inputs);
  const auto found = results_on(gpu, op, inputs);
  const auto again = results_on(gpu, op, inputs);
  for (std::size_t result = 0; result < found.size(); ++result) {
    CAPTURE(result);
    CHECK(test::gap(found[result], expected[result]) < tolerance);
    CHECK(test::gap(again[result], found[result]) == 0);
  }
}

Tensor<Index> random_indices(Index count, Index extent, Random& random) {
  auto indices = Tensor<Index>::empty({count});
  for (Index& index : indices.values()) index = random.index(extent);
  return indices;
}

}  // namespace

TEST_SUITE_BEGIN("ops");

TEST_CASE_TEMPLATE("each op's value and gradients are the CPU's, and its value PyTorch's", T, float, double) {
  test::for_each_case<T>([](const test::Op<T>& op, const std::string& key, const test::Inputs<T>& inputs) {
    check_against_cpu(op, inputs);
    CHECK(test::gap(results_on(gpu, op, inputs)[0], test::fixtures().get<double>(key + "output")) <
          test::rounding<T>);
  });
}

TEST_CASE("each op's second derivatives are the CPU's") {
  test::for_each_case<double>(
      [](const test::Op<double>& op, const std::string& /*key*/, test::Inputs<double> inputs) {
        const auto expected = grad(test::scalar_of_gradients(op, inputs, 1), inputs);
        for (Tensor<double>& input : inputs) input = input.to(gpu).set_requires_grad();
        const auto found = grad(test::scalar_of_gradients(op, inputs, 1), inputs);
        for (std::size_t i = 0; i < found.size(); ++i) CHECK(test::gap(found[i], expected[i]) < 1e-10);
      });
}

TEST_CASE_TEMPLATE("convolutions of random shapes", T, float, double) {
  Random random(1);
  for (int trial = 0; trial < 24; ++trial) {
    const detail::ConvAxis y = trial % 3 == 0 ? detail::ConvAxis{} : test::random_axis(random);
    const detail::ConvAxis x = test::random_axis(random);
    const Conv2dOptions options{{y.stride, x.stride}, {y.padding, x.padding}, {y.dilation, x.dilation}};
    const Shape weight{y.taps, x.taps, trial % 4 == 0 ? 16 : ragged(random, 20),
                       trial % 4 == 0 ? 32 : ragged(random, 20)};
    const Shape images{1 + ragged(random, 3), y.input, x.input, weight[2]};
    INFO(detail::text("images ", images, " and weight ", weight, " in trial ", trial));
    // The slice starts wherever the first image ends, aligned or not.
    check_against_cpu<T>(
        [&](const auto& in) {
          return conv2d(slice(in[0], 0, 1, images[0]), in[1], in[2], options,
                        {.activation = Activation::tanh});
        },
        {Tensor<T>::normal(images, random), Tensor<T>::normal(weight, random, 0, 0.1),
         Tensor<T>::normal({weight[3]}, random)});
  }
}

TEST_CASE("a small weight's gradient over many pixels, in one piece and in several") {
  Random random(11);
  const auto check = [&](const Shape& images, const Shape& weight, const Conv2dOptions& options) {
    check_against_cpu<double>(
        [&](const auto& in) { return conv2d(in[0], in[1], {}, options, {.activation = Activation::silu}); },
        {Tensor<double>::normal(images, random), Tensor<double>::normal(weight, random, 0, 0.1)});
  };
  check({3, 61, 43, 3}, {3, 2, 3, 5}, {.stride = {2, 1}, .padding = {1, 3}, .dilation = {1, 2}});
  // Most taps lie in the padding, which keeps the emulator quick.
  check({2, 3, 5, 7}, {31, 29, 7, 1}, {.padding = 40});
}

TEST_CASE_TEMPLATE("products of random shapes, and a layer whose weight is frozen", T, float, double) {
  Random random(2);
  for (int trial = 0; trial < 10; ++trial) {
    const Shape left{ragged(random, 3), ragged(random, 300), ragged(random, 70)};
    const auto right = Tensor<T>::normal({left[0], left[2], ragged(random, 70)}, random);
    check_against_cpu<T>([](const auto& in) { return matmul(in[0], in[1]); },
                         {Tensor<T>::normal(left, random), right});
    const auto frozen = reshape(slice(right, 0, 0, 1), {left[2], -1});
    check_against_cpu<T>(
        [&](const auto& in) {
          return linear(in[0], frozen.to(in[0].device()), in[1], {.activation = Activation::silu});
        },
        {Tensor<T>::normal(left, random), Tensor<T>::normal({right.shape(2)}, random)});
  }
}

TEST_CASE("reductions that take several passes, and more elements than a grid has threads") {
  Random random(3);
  for (const Shape& shape :
       {Shape{1, 1'100'003, 1}, Shape{3, 4097, 5}, Shape{70, 65, 3}, Shape{2, 64, 130}}) {
    check_against_cpu<double>([](const auto& in) { return mean(square(in[0]), 1) + amax(in[0], 1); },
                              {Tensor<double>::normal(shape, random)});
  }
}

TEST_CASE_TEMPLATE("sums by index and along edges, for few and many entries", T, float, double) {
  Random random(4);
  for (const Index count : {0, 1, 32, 33, 257, 5003}) {
    CAPTURE(count);
    const Index nodes = 2 + ragged(random, 90);
    const Graph graph{random_indices(count, nodes, random), random_indices(count, nodes - 1, random),
                      Tensor<Index>::zeros({nodes}), 1, count % 2 == 1};
    check_against_cpu<T>([&](const auto& in) { return propagate(in[0], in[1], graph.to(in[0].device())); },
                         {Tensor<T>::normal({nodes, 2, 5}, random), Tensor<T>::normal({count, 5}, random)});
    check_against_cpu<T>(
        [&](const auto& in) { return index_sum(in[0], 1, graph.sources.to(in[0].device()), nodes); },
        {Tensor<T>::normal({2, count, 3}, random)}, std::numeric_limits<double>::min());
  }
}

TEST_CASE("pooling gives the gradient to the first of equal maxima") {
  Random random(5);
  const auto steps = Tensor<float>::normal({2, 9, 11, 3}, random) > 0.5;
  for (const Index stride : {1, 2, 4})
    check_against_cpu<float>(
        [&](const auto& in) { return max_pool2d(in[0], {3, 2}, {.stride = stride, .padding = 1}); }, {steps});
}

TEST_CASE_TEMPLATE("the norms, in each mode", T, float, double) {
  Random random(6);
  check_against_cpu<T>(
      [](const auto& in) {
        BatchNorm<T> batch(6);
        LayerNorm<T> layer(6);
        GroupNorm<T> group(2, 6);
        for (Module<T>* module : std::array<Module<T>*, 3>{&batch, &layer, &group})
          module->to(in[0].device());
        const Tensor<T> trained = batch(in[0], Context(Mode::train), {.activation = Activation::relu});
        return trained + batch(in[0], Context()) + layer(in[0]) + group(in[0]);
      },
      {Tensor<T>::normal({3, 50, 31, 6}, random, 2, 3)});
}

TEST_CASE_TEMPLATE("one seed gives the CPU's dropout masks", T, float, double) {
  const auto masks = [](Device device) {
    Context context(Mode::train, 7, device);
    context.set_step(3);
    const auto ones = Tensor<T>::ones({5, 40, 9}, device);
    const Tensor<T> first = Dropout<T>(0.3)(ones, context);
    return concat({first, ChannelDropout<T>(0.5)(ones, context)}, 0);
  };
  CHECK(test::gap(masks(gpu), masks(Device::cpu)) == 0);
}

TEST_CASE_TEMPLATE("optimisers, with more parameters than one launch holds and a step to skip", T, float,
                   double) {
  const auto trained = [](Device device) {
    Random random(8);
    std::vector<NamedTensor<T>> parameters(70);
    for (auto& parameter : parameters)
      parameter.tensor = Tensor<T>::normal({ragged(random, 300) - 1}, random).to(device).set_requires_grad();
    AdamW<T> adam(parameters, {.lr = 0.1, .weight_decay = 0.1, .max_grad_norm = 5});
    Sgd<T> sgd(parameters, {.lr = 0.1, .momentum = 0.9, .nesterov = true});
    test::Inputs<T> all(parameters.size());
    std::ranges::transform(parameters, all.begin(), &NamedTensor<T>::tensor);
    for (const double factor : {1.0, test::nan, 0.5}) {
      adam.zero_grad();
      (sum(square(concat(all, 0))) * factor).backward();
      adam.step();
      clip_grad_norm(parameters, 20);
      sgd.step();
    }
    CHECK(adam.skipped_steps() == 1);
    return concat(all, 0);
  };
  CHECK(test::gap(trained(gpu), trained(Device::cpu)) < test::rounding<T>);
}

TEST_CASE("empty tensors pass through") {
  Random random(9);
  const auto weight = Tensor<float>::normal({3, 2}, random);
  check_against_cpu<float>([](const auto& in) { return sum(exp(linear(in[0], in[1]))); },
                           {Tensor<float>::zeros({0, 3}), weight});
  check_against_cpu<float>([](const auto& in) { return sum(conv1d(in[0], in[1])); },
                           {Tensor<float>::zeros({0, 4, 3}), reshape(weight, {1, 3, 2})});
}

TEST_CASE("copies keep their values: large, converted, overlapping, or with the source changed at once") {
  // Longer than the ring of pinned buffers.
  const auto many = Tensor<Index>::empty({5'000'003});
  std::iota(many.values().begin(), many.values().end(), 0);
  const auto original = many.clone();
  const auto moved = many.to(gpu);
  many.fill(0);
  CHECK(test::gap(moved, original) == 0);

  const auto few = slice(moved, 0, 0, 5);
  CHECK(test::to_vector(few.to<float>().to<double>().to<Index>().to<double>().to<float>().to<Index>()) ==
        std::vector<Index>{0, 1, 2, 3, 4});
  slice(few, 0, 1, 5).copy_from(slice(few, 0, 0, 4));
  CHECK(test::to_vector(index_select(pad(few, 0, 0, 1, 9), 0, Tensor<Index>({3}, {5, 1, 4}).to(gpu))) ==
        std::vector<Index>{9, 0, 3});
}

TEST_CASE("TF32 stays near the full precision, and leaves double alone") {
  Random random(10);
  const auto check = [&]<class T>(T tolerance) {
    check_against_cpu<T>(
        [](const auto& in) { return linear(conv2d(in[0], in[1], {}, {.padding = 1}), in[2]); },
        {Tensor<T>::normal({2, 8, 8, 32}, random), Tensor<T>::normal({3, 3, 32, 32}, random),
         Tensor<T>::normal({32, 16}, random)},
        tolerance);
  };
  set_allow_tf32(true);
  check(2e-3F);
  check(1e-12);
  set_allow_tf32(false);
  check(1e-5F);
}

TEST_CASE("misuse is named, and the device stays usable") {
  const auto here = Tensor<float>::ones({2, 2});
  const auto there = here.to(gpu);
  CHECK(throws([&] { here + there; }, {"add", "some on CUDA", "to(device)"}));
  CHECK(throws([&] { linear(there, here); }, {"linear", "some on CUDA"}));
  CHECK(throws([&] { index_select(there, 0, Tensor<Index>({1}, {0})); }, {"index_select", "some on CUDA"}));
  CHECK(throws([&] { there(0, 0); }, {"on CUDA", "to(Device::cpu)"}));
  CHECK(throws([&] { Tensor<float>::empty({Index{1} << 42}, gpu); },
               {"out of memory", "CUDA", "smaller batch"}));

  const auto bad = Tensor<Index>({2}, {0, 7}).to(gpu);
  const auto good = Tensor<Index>::zeros({2}, gpu);
  const auto refused = [](const auto& op) {
    return throws<ShapeError>([&] { sum(op()).item(); }, {"index 7", "extent 2"});
  };
  CHECK(refused([&] { return index_select(there, 0, bad); }));
  CHECK(refused([&] { return index_sum(there, 0, bad, 2); }));
  CHECK(refused([&] { return propagate(there, there, {bad, good, good}); }));
  CHECK(refused([&] { return propagate(there, there, {good, bad, good}); }));
  CHECK(sum(there).item() == 4);
}

TEST_SUITE_END();
