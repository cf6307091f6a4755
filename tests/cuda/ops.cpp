// Every op on the GPU against the CPU. These run on the emulator and on a real device alike.
#include "against_cpu.hpp"
#include "kernels/naive.hpp"
#include "posta/nn/dropout.hpp"
#include "posta/nn/network.hpp"
#include "posta/nn/norm.hpp"
#include "posta/optim/adam.hpp"
#include "posta/optim/sgd.hpp"
#include "posta/tensor/replay.hpp"
#include "posta/uncertainty/loss.hpp"

using namespace posta;
using test::check_against_cpu;
using test::ragged;
using test::results_on;
using test::throws;

namespace {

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

TEST_CASE("reductions that many blocks share, and more elements than a grid has threads") {
  Random random(3);
  for (const Shape& shape : {Shape{1, 1'100'003, 1}, Shape{3, 4097, 5}, Shape{70, 65, 3}, Shape{2, 64, 130},
                             Shape{1, 9000, 36}, Shape{37, 203, 1}}) {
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

TEST_CASE("more graphs take turns than stay sorted") {
  Random random(13);
  const auto x = Tensor<double>::normal({7, 2}, random);
  const auto weights = Tensor<double>::normal({9, 2}, random);
  std::vector<Graph> graphs;
  for (int count = 0; count < 24; ++count) {
    const Graph graph{random_indices(9, 7, random), random_indices(9, 7, random), Tensor<Index>::zeros({7}),
                      1, true};
    graphs.push_back(graph.to(gpu));
    for (const Graph& one : graphs)
      CHECK(test::gap(propagate(x.to(gpu), weights.to(gpu), one),
                      propagate(x, weights, one.to(Device::cpu))) < 1e-14);
  }
}

TEST_CASE("sums by index follow every kind of write to the indices") {
  const auto values = Tensor<float>({4}, {1, 2, 4, 8}).to(gpu);
  const auto indices = Tensor<Index>({4}, {0, 1, 0, 1}).to(gpu);
  Replay<float> replayed(
      [&](const std::vector<Tensor<float>>& inputs) { return index_sum(inputs[0], 0, indices, 2); });
  const auto check = [&](float first) {
    for (int turn = 0; turn < 3; ++turn)
      CHECK(test::to_vector(replayed({values})) == std::vector{first, 15 - first});
    CHECK(test::to_vector(index_sum(values, 0, indices, 2)) == std::vector{first, 15 - first});
  };
  check(5);
  indices.fill(1);
  check(0);
  slice(indices, 0, 3, 4).copy_from(Tensor<Index>::zeros({1}));
  check(8);
  indices.copy_from(Tensor<Index>({4}, {0, 0, 1, 1}).to(gpu));
  check(3);

  Replay<float> writing([&](const std::vector<Tensor<float>>& inputs) {
    indices.copy_from(inputs[0].to<Index>());
    return index_sum(values, 0, indices, 2);
  });
  for (const float last : {0.F, 1.F, 0.F, 1.F}) {
    CHECK(test::to_vector(writing({Tensor<float>({4}, {0, 1, 1, last}).to(gpu)}))[0] == 9 - (8 * last));
    check(9 - (8 * last));
  }
}

TEST_CASE_TEMPLATE("the head and the loss, for one channel and for whole runs of them", T, float, double) {
  Random random(7);
  for (const Index channels : {1, 3, 8}) {
    check_against_cpu<T>(
        [](const auto& in) {
          const auto [mean, sigma] = to_gaussian(in[0]);
          return annealed_loss(mean, sigma, in[1], {.t2 = 2, .t3 = 3});
        },
        {Tensor<T>::normal({301, 2 * channels}, random, 1), Tensor<T>::normal({301, channels}, random)});
  }
}

TEST_CASE("batch norm keeps its precision far from 0, and after a wild first row") {
  Random random(8);
  const auto x = Tensor<float>::normal({4000, 4}, random, 1000, 1);
  x(0, 1) = 1e5;
  const auto variances = []<class T>(const Tensor<T>& values) {
    BatchNorm<T> norm(4, {.momentum = 1});
    norm.to(values.device());
    norm(values, Context(Mode::train));
    return log(norm.state_dict().back().tensor);
  };
  CHECK(test::gap(variances(x.to(gpu)), variances(x.to<double>())) < 1e-6);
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
    std::vector<NamedTensor<T>> parameters(80);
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
