// The kernels that pass over tensors, against naive loops in double, on seeded random shapes and several
// threads.
#include "kernels/naive.hpp"
#include "posta/nn/norm.hpp"
#include "posta/ops/radius_graph.hpp"
#include "posta/ops/reduce.hpp"
#include "posta/ops/resample.hpp"

using namespace posta;
using namespace posta::detail;

using test::ragged;

TEST_CASE_TEMPLATE("batch norm and its gradient match a naive loop", T, float, double) {
  Random random(9);
  for (int trial = 0; trial < 12; ++trial) {
    const test::Threads threads(1 + (trial % 3));
    const Index rows = 20 + ragged(random, 4000);
    const Index channels = ragged(random, 70);
    INFO(text(rows, " by ", channels));
    // The first rows, whose mean centres the sums, lie apart from the rest, and all lie far from 0.
    auto x = Tensor<T>::normal({rows, channels}, random, 30, 3);
    for (Index i = 0; i < x.size() / 16; ++i) x.data()[i] += 20;
    const auto gradient = Tensor<T>::normal(x.shape(), random);
    const auto y =
        BatchNorm<T>(channels)(x.set_requires_grad(), Context(Mode::train), {.activation = Activation::relu});
    y.backward(gradient);

    const auto expected = Tensor<double>::empty(x.shape());
    const auto of_x = Tensor<double>::empty(x.shape());
    for (Index c = 0; c < channels; ++c) {
      const auto average = [&](const auto& term) {
        double sum = 0;
        for (Index row = 0; row < rows; ++row) sum += term(row);
        return sum / static_cast<double>(rows);
      };
      const double mean = average([&](Index row) { return x(row, c); });
      const double sigma =
          std::sqrt(average([&](Index row) { return std::pow(x(row, c) - mean, 2); }) + 1e-5);
      const auto z = [&](Index row) { return (x(row, c) - mean) / sigma; };
      const auto passed = [&](Index row) { return y(row, c) > 0 ? gradient(row, c) : 0.0; };
      const double shift = average(passed);
      const double tilt = average([&](Index row) { return passed(row) * z(row); });
      for (Index row = 0; row < rows; ++row) {
        expected(row, c) = std::max(z(row), 0.0);
        of_x(row, c) = (passed(row) - shift - (z(row) * tilt)) / sigma;
      }
    }
    CHECK(test::gap(y, expected) < test::rounding<T>);
    CHECK(test::gap(x.grad(), of_x) < test::rounding<T>);
  }
}

TEST_CASE("max pooling and its gradient match a naive loop") {
  Random random(11);
  for (int trial = 0; trial < 30; ++trial) {
    const test::Threads threads(1 + (trial % 3));
    const Index side = 2 + random.index(2);
    const PoolOptions options{.stride = ragged(random, 3), .padding = random.index(2)};
    auto x = Tensor<float>::normal(
        {ragged(random, 4), 3 + random.index(30), 3 + random.index(30), ragged(random, 50)}, random);
    const auto y = max_pool2d(x.set_requires_grad(), side, options);
    const auto gradient = Tensor<float>::normal(y.shape(), random);
    y.backward(gradient);

    const Index channels = x.shape(-1);
    const auto winners = Tensor<Index>::full(y.shape(), -1);
    test::for_each_tap(pool_geometry("test", x.shape(), side, options),
                       [&](Index from, Index /*tap*/, Index to) {
                         for (Index c = 0; c < channels; ++c) {
                           Index& winner = winners.data()[(to * channels) + c];
                           if (winner < 0 || x.data()[(from * channels) + c] > x.data()[winner])
                             winner = (from * channels) + c;
                         }
                       });
    const auto expected = Tensor<double>::empty(y.shape());
    const auto of_x = Tensor<double>::zeros(x.shape());
    for (Index i = 0; i < y.size(); ++i) {
      expected.data()[i] = x.data()[winners.data()[i]];
      of_x.data()[winners.data()[i]] += gradient.data()[i];
    }
    CHECK(test::gap(y, expected) == 0);
    CHECK(test::gap(x.grad(), of_x) < 1e-6);
  }
}

TEST_CASE("a sparse mixing of slices matches a naive loop") {
  Random random(12);
  for (int trial = 0; trial < 20; ++trial) {
    const test::Threads threads(1 + (trial % 3));
    const auto x =
        Tensor<float>::normal({ragged(random, 60), ragged(random, 40), ragged(random, 70)}, random);
    Mixing mixing{.sources = x.shape(1), .results = ragged(random, 60)};
    const auto expected = Tensor<double>::zeros(with_extent(x.shape(), 1, mixing.results));
    for (int term = 0; term < 50; ++term) {
      const auto [to, from, weight] = mixing.terms.emplace_back(
          Mixing::Term{random.index(mixing.results), random.index(mixing.sources), random.normal()});
      for (Index i = 0; i < x.shape(0) * x.shape(2); ++i)
        expected(i / x.shape(2), to, i % x.shape(2)) += weight * x(i / x.shape(2), from, i % x.shape(2));
    }
    CHECK(test::gap(mix("test", x, 1, mixing), expected) < 1e-5);
  }
}

TEST_CASE("joining and parting channels moves each value, for runs of any length") {
  Random random(13);
  for (const Index channels : {1, 3, 5, 16, 37, 300}) {
    const test::Threads threads(3);
    const auto a = Tensor<float>::normal({1003, channels}, random);
    const auto b = Tensor<float>::normal({1003, 7}, random);
    const auto expected = Tensor<float>::empty({1003, channels + 7});
    for (Index row = 0; row < 1003; ++row) {
      std::copy_n(&a(row, 0), channels, &expected(row, 0));
      std::copy_n(&b(row, 0), 7, &expected(row, channels));
    }
    CHECK(test::gap(concat({a, b}, 1), expected) == 0);
    CHECK(test::gap(slice(expected, 1, 0, channels), a) == 0);
  }
}

TEST_CASE("propagating and its weights' gradient match a naive loop") {
  Random random(14);
  for (int trial = 0; trial < 12; ++trial) {
    const test::Threads threads(1 + (trial % 3));
    const auto x =
        Tensor<float>::normal({ragged(random, 200), ragged(random, 3), ragged(random, 70)}, random);
    auto weights = Tensor<float>::normal({ragged(random, 3000), x.shape(2)}, random);
    const Graph graph{Tensor<Index>::empty({weights.shape(0)}), Tensor<Index>::empty({weights.shape(0)}),
                      Tensor<Index>::zeros({x.shape(0)})};
    const auto gradient = Tensor<float>::normal(x.shape(), random);
    const auto expected = Tensor<double>::zeros(x.shape());
    const auto of_weights = Tensor<double>::zeros(weights.shape());
    for (Index edge = 0; edge < graph.edges(); ++edge) {
      const Index from = graph.sources(edge) = random.index(x.shape(0));
      const Index to = graph.destinations(edge) = random.index(x.shape(0));
      for (Index i = 0; i < x.shape(1) * x.shape(2); ++i) {
        const auto [group, c] = std::pair(i / x.shape(2), i % x.shape(2));
        expected(to, group, c) += static_cast<double>(x(from, group, c)) * weights(edge, c);
        of_weights(edge, c) += static_cast<double>(x(from, group, c)) * gradient(to, group, c);
      }
    }
    const auto y = propagate(x, weights.set_requires_grad(), graph);
    y.backward(gradient);
    CHECK(test::gap(y, expected) < 1e-5);
    CHECK(test::gap(weights.grad(), of_weights) < 1e-5);
  }
}

TEST_CASE("a float's sigmoid keeps its relative precision in the tail, levels off and passes NaN on") {
  for (int tenths = -860; tenths < 1000; ++tenths) {
    const float x = static_cast<float>(tenths) / 10;
    REQUIRE(std::abs((sigmoid(Tensor<float>({}, {x})).item() * (1 + std::exp(-double{x}))) - 1) < 5e-7);
  }
  const auto ends = sigmoid(Tensor<double>({3}, {-test::infinity, test::infinity, test::nan}).to<float>());
  CHECK(ends(0) < 1e-37);
  CHECK(ends(1) == 1);
  CHECK(std::isnan(ends(2)));
  CHECK(silu(Tensor<float>({}, {-1e30F})).item() == 0);
}

TEST_CASE("a double's tanh keeps its relative precision near 0") {
  for (int step = 0; step < 400; ++step) {
    const double x = std::pow(-1.1, step) * 1e-14;
    REQUIRE(std::abs((tanh(Tensor<double>({}, {x})).item() / std::tanh(x)) - 1) < 1e-14);
  }
}

TEST_CASE("a radius graph joins each near pair once, and propagating equals gather, multiply and scatter") {
  Random random(10);
  const auto points = Tensor<double>::uniform({300, 3}, random);
  const auto segments = Tensor<Index>::empty({300});
  for (Index& segment : segments.values()) segment = random.index(3);
  const Graph graph = radius_graph(points, 0.4, segments);
  const auto unmatched = Tensor<double>::zeros({300, 300});
  for (Index edge = 0; edge < graph.edges(); ++edge)
    unmatched(graph.sources(edge), graph.destinations(edge)) += 1;
  const auto squared = sum(square(reshape(points, {300, 1, 3}) - points), 2);
  for (Index a = 0; a < 300; ++a) {
    for (Index b = 0; b < a; ++b)
      unmatched(a, b) -= segments(a) == segments(b) && squared(a, b) < 0.16 ? 1 : 0;
  }
  CHECK(amax(abs(unmatched + permute(unmatched, {1, 0}))).item() == 0);
  CHECK(graph.segment_count == 3);

  const Graph twice = batch_graphs({graph, graph});
  CHECK(twice.segments(300) == segments(0) + 3);
  CHECK(twice.sources(graph.edges()) == graph.sources(0) + 300);
  const auto x = Tensor<float>::normal({600, 37}, random);
  const auto weights = Tensor<float>::normal({twice.edges(), 37}, random);
  const auto serial = propagate(x, weights, twice);
  const auto one_way = [&](const auto& from, const auto& to) {
    return index_sum(index_select(x, 0, from) * weights, 0, to, 600);
  };
  CHECK(test::gap(serial, one_way(twice.sources, twice.destinations) +
                              one_way(twice.destinations, twice.sources)) < 1e-5);
  const test::Threads threads(3);
  CHECK(test::gap(propagate(x, weights, twice), serial) == 0);
}

TEST_CASE("sums match a naive loop, with the same bits on any number of threads") {
  Random random(4);
  for (const Shape& shape :
       {Shape{1, 200'003, 1}, Shape{3, 20'001, 5}, Shape{700, 3, 37}, Shape{2, 130, 64}}) {
    const auto x = Tensor<float>::uniform(shape, random);
    const auto expected = Tensor<double>::zeros({shape[0], shape[2]});
    for (Index i = 0; i < x.size(); ++i) expected(i / shape[2] / shape[1], i % shape[2]) += x.data()[i];
    const auto serial = sum(x, 1);
    CHECK(test::gap(serial, expected) < 1e-6);
    const test::Threads threads(3);
    CHECK(test::gap(sum(x, 1), serial) == 0);
  }
}

TEST_CASE("broadcasting and permuting are right where threads divide a row") {
  const test::Threads threads(3);
  Random random(5);
  const auto a = Tensor<float>::normal({101, 1, 37}, random);
  const auto b = Tensor<float>::normal({23, 1}, random);
  const auto found = permute(a - b, {2, 0, 1});
  const auto expected = Tensor<float>::empty({37, 101, 23});
  for (Index i = 0; i < expected.size(); ++i)
    expected.data()[i] = a(i / 23 % 101, 0, i / 23 / 101) - b(i % 23, 0);
  CHECK(test::gap(found, expected) == 0);
}

TEST_CASE_TEMPLATE("vector functions agree with the scalar ones that a GPU shares", T, float, double) {
  Random random(6);
  const auto x = Tensor<T>::normal({1003}, random, 0, 8);
  for (std::size_t i = 1; i < enum_names<Activation>.size(); ++i) {
    with_activation(static_cast<Activation>(i), [&](auto function) {
      const auto found = map("test", function, x);
      double worst = 0;
      for (Index at = 0; at < x.size(); ++at) {
        const double exact = function(static_cast<double>(x(at)));
        worst = std::max(worst, std::abs(found(at) - exact) / (1 + std::abs(exact)));
      }
      CAPTURE(i);
      CHECK(worst < test::rounding<T> / 10);
    });
  }
}
