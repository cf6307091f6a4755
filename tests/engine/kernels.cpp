// The CPU kernels against naive loops in double, on seeded random shapes and several threads.
#include "posta/nn/norm.hpp"
#include "posta/ops/conv2d.hpp"
#include "posta/ops/graph.hpp"
#include "posta/ops/matmul.hpp"
#include "posta/ops/reduce.hpp"
#include "support/checks.hpp"

using namespace posta;
using namespace posta::detail;

namespace {

/// Small sizes as often as large ones.
Index ragged(Random& random, Index most) { return 1 + random.index(1 + random.index(most)); }

/// Outputs start as NaN, so that an element left unwritten shows.
template <class T>
Tensor<T> unwritten(const Shape& shape) {
  return Tensor<T>::full(shape, static_cast<T>(test::nan));
}

template <class T>
Tensor<double> naive_product(const Gemm<T>& gemm) {
  auto product = Tensor<double>::zeros({gemm.rows, gemm.columns});
  for (Index i = 0; i < gemm.rows; ++i) {
    for (Index j = 0; j < gemm.columns; ++j) {
      for (Index k = 0; k < gemm.depth; ++k) {
        const double left = gemm.left.data[gemm.left.transposed ? (k * gemm.rows) + i : (i * gemm.depth) + k];
        product.data()[(i * gemm.columns) + j] +=
            left * gemm.right.data[gemm.right.transposed ? (j * gemm.depth) + k : (k * gemm.columns) + j];
      }
    }
  }
  return product;
}

ConvAxis random_axis(Random& random) {
  ConvAxis axis{.taps = ragged(random, 5),
                .stride = ragged(random, 3),
                .padding = random.index(4),
                .dilation = ragged(random, 3)};
  const Index span = (axis.dilation * (axis.taps - 1)) + 1;
  axis.input = std::max<Index>(span - (2 * axis.padding), 1) + random.index(16);
  axis.output = ((axis.input + (2 * axis.padding) - span) / axis.stride) + 1;
  return axis;
}

/// Calls `use(input pixel, tap, output pixel)` wherever the three meet.
void for_each_tap(const ConvGeometry& geometry, const std::function<void(Index, Index, Index)>& use) {
  const auto& [batch, in, out, y, x] = geometry;
  for (Index pixel = 0; pixel < batch * y.output * x.output; ++pixel) {
    for (Index tap = 0; tap < y.taps * x.taps; ++tap) {
      const Index row = (pixel / x.output % y.output * y.stride) + (tap / x.taps * y.dilation) - y.padding;
      const Index column = (pixel % x.output * x.stride) + (tap % x.taps * x.dilation) - x.padding;
      if (row < 0 || row >= y.input || column < 0 || column >= x.input) continue;
      use((((pixel / x.output / y.output * y.input) + row) * x.input) + column, tap, pixel);
    }
  }
}

template <class T>
void check_convolution(const ConvGeometry& geometry, Random& random, double tolerance) {
  const Index in = geometry.in_channels;
  const Index out = geometry.out_channels;
  const auto input = Tensor<T>::normal({geometry.batch, geometry.y.input, geometry.x.input, in}, random);
  const auto weight = Tensor<T>::normal({geometry.y.taps, geometry.x.taps, in, out}, random);
  const auto gradient =
      Tensor<T>::normal({geometry.batch, geometry.y.output, geometry.x.output, out}, random);
  INFO(text("input ", input.shape(), ", weight ", weight.shape(), ", output ", gradient.shape()));

  const auto output = Tensor<double>::zeros(gradient.shape());
  const auto of_input = Tensor<double>::zeros(input.shape());
  const auto of_weight = Tensor<double>::zeros(weight.shape());
  for_each_tap(geometry, [&](Index from, Index tap, Index to) {
    for (Index c = 0; c < in; ++c) {
      for (Index k = 0; k < out; ++k) {
        const double x = input.data()[(from * in) + c];
        const double w = weight.data()[(((tap * in) + c) * out) + k];
        const double g = gradient.data()[(to * out) + k];
        output.data()[(to * out) + k] += x * w;
        of_input.data()[(from * in) + c] += g * w;
        of_weight.data()[(((tap * in) + c) * out) + k] += g * x;
      }
    }
  });

  auto found = unwritten<T>(output.shape());
  cpu::run(ConvForward<T>{geometry, input.data(), weight.data(), found.data()});
  CHECK(test::gap(found, output) < tolerance);
  found = unwritten<T>(input.shape());
  cpu::run(ConvBackwardInput<T>{geometry, gradient.data(), weight.data(), found.data()});
  CHECK(test::gap(found, of_input) < tolerance);
  found = unwritten<T>(weight.shape());
  cpu::run(ConvBackwardWeight<T>{geometry, input.data(), gradient.data(), found.data()});
  CHECK(test::gap(found, of_weight) < tolerance);
}

}  // namespace

TEST_CASE_TEMPLATE("products match a naive loop", T, float, double) {
  Random random(1);
  for (int trial = 0; trial < 120; ++trial) {
    const test::Threads threads(1 + (trial % 3));
    const Index rows = ragged(random, 250);
    const Index columns = trial % 5 == 0 ? 64 : ragged(random, 140);
    const Index depth = ragged(random, 500);
    INFO(text(rows, " by ", depth, " by ", columns, " in trial ", trial));
    const auto left = Tensor<T>::normal({rows * depth}, random);
    const auto right = Tensor<T>::normal({depth * columns}, random);
    const auto product = unwritten<T>({rows, columns});
    const Gemm<T> gemm{
        {left.data(), trial % 2 == 1}, {right.data(), trial % 4 > 1}, product.data(), rows, columns, depth};
    cpu::run(gemm);
    CHECK(test::gap(product, naive_product(gemm)) < test::rounding<T>);
  }
}

TEST_CASE_TEMPLATE("a fused epilogue equals its separate steps, across blocks and threads", T, float,
                   double) {
  const test::Threads threads(3);
  Random random(2);
  const auto x = Tensor<T>::normal({1001, 50}, random);
  const auto weight = Tensor<T>::normal({50, 37}, random);
  const auto bias = Tensor<T>::normal({37}, random);
  const auto residual = Tensor<T>::normal({1001, 37}, random);
  const auto fused = linear(x, weight, bias, {.activation = Activation::silu, .residual = residual});
  CHECK(test::gap(fused, silu(matmul(x, weight) + bias) + residual) < test::rounding<T>);
}

TEST_CASE_TEMPLATE("the three passes of a convolution match a naive loop", T, float, double) {
  Random random(3);
  for (int trial = 0; trial < 60; ++trial) {
    const test::Threads threads(1 + (trial % 3));
    const ConvAxis y = trial % 2 == 0 ? ConvAxis{} : random_axis(random);
    const ConvGeometry geometry{ragged(random, 5), ragged(random, 70), ragged(random, 70), y,
                                random_axis(random)};
    check_convolution<T>(geometry, random, test::rounding<T>);
  }
}

TEST_CASE_TEMPLATE("the three passes of Winograd's convolution match a naive loop", T, float, double) {
  Random random(7);
  const auto three_taps = [&](Index least) {
    ConvAxis axis{.output = least + random.index(9),
                  .taps = 3,
                  .padding = random.index(4),
                  .dilation = ragged(random, 2)};
    axis.input = axis.output + (2 * (axis.dilation - axis.padding));
    return axis;
  };
  for (int trial = 0; trial < 24; ++trial) {
    const test::Threads threads(1 + (trial % 3));
    const int axes = 1 + (trial % 2);
    const ConvGeometry geometry{1 + random.index(3), 15 + ragged(random, 60), 15 + ragged(random, 60),
                                axes == 2 ? three_taps(13) : ConvAxis{}, three_taps(axes == 2 ? 13 : 200)};
    REQUIRE(cpu::winograd::useful_axes(geometry) == axes);
    check_convolution<T>(geometry, random, test::rounding<T>);
  }
}

TEST_CASE("an epilogue after Winograd's convolution equals its separate steps") {
  const test::Threads threads(2);
  Random random(8);
  const auto x = Tensor<double>::normal({2, 15, 23, 19}, random).set_requires_grad();
  const auto weight = Tensor<double>::normal({3, 3, 19, 19}, random);
  const auto bias = Tensor<double>::normal({19}, random);
  for (const Index dilation : {1, 2}) {
    const Conv2dOptions same{.padding = dilation, .dilation = dilation};
    const auto fused = conv2d(x, weight, bias, same, {.activation = Activation::silu, .residual = x});
    const auto separate = silu(conv2d(x, weight, {}, same) + bias) + x;
    CHECK(test::gap(fused, separate) < 1e-12);
    CHECK(test::gap(grad(sum(fused), {x})[0], grad(sum(separate), {x})[0]) < 1e-12);
  }
}

TEST_CASE("batch norm equals its formula in separate ops, across chunks and threads") {
  const test::Threads threads(3);
  Random random(9);
  const auto x = Tensor<double>::normal({3001, 21}, random, 2, 3).set_requires_grad();
  const auto weights = Tensor<double>::normal(x.shape(), random);
  const auto fused = BatchNorm<double>(21)(x, Context(Mode::train), {.activation = Activation::relu});
  const auto separate = relu((x - mean(x, 0)) / sqrt(var(x, 0, false, 0) + 1e-5));
  CHECK(test::gap(fused, separate) < 1e-12);
  CHECK(test::gap(grad(sum(fused * weights), {x})[0], grad(sum(separate * weights), {x})[0]) < 1e-12);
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
  CHECK(max(abs(unmatched + permute(unmatched, {1, 0}))).item() == 0);
  CHECK(graph.segment_count == 3);

  const Graph twice = batch_graphs({graph, graph});
  CHECK(twice.segments(300) == segments(0) + 3);
  CHECK(twice.sources(graph.edges()) == graph.sources(0) + 300);
  const auto x = Tensor<float>::normal({600, 37}, random);
  const auto weights = Tensor<float>::normal({twice.edges(), 37}, random);
  const auto serial = propagate(x, weights, twice);
  const auto one_way = [&](const auto& from, const auto& to) {
    return scatter_add(gather(x, 0, from) * weights, 0, to, 600);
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
