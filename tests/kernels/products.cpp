// Products and convolutions against naive loops in double, on seeded random shapes and several threads.
#include "kernels/naive.hpp"

using namespace posta;
using namespace posta::detail;
using test::ragged;
using test::unwritten;

namespace {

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

/// A random choice of bias, activation, slope and residual.
template <class T>
struct RandomEpilogue {
  RandomEpilogue(const Shape& shape, Random& random)
      : activation(std::array{Activation::none, Activation::relu, Activation::silu}[random.index(3)]) {
    if (random.index(2) == 0) bias = Tensor<T>::normal({shape[-1]}, random);
    if (random.index(2) == 0) residual = Tensor<T>::normal(shape, random);
    if (activation != Activation::none && random.index(2) == 0) slope = unwritten<T>(shape);
  }

  Epilogue<T> get() const {
    return {data_or_null(bias), activation, data_or_null(residual), data_or_null(slope)};
  }

  void check(const Tensor<T>& found, const Tensor<double>& product) const {
    const auto output = product.clone();
    const auto slopes = product.clone();
    double largest = 1;
    for (Index i = 0; i < product.size(); ++i) {
      const double x = product.data()[i] + (bias.defined() ? bias.data()[i % bias.size()] : 0);
      const double sigmoid = 1 / (1 + std::exp(-x));
      const double gate =
          activation == Activation::silu ? sigmoid : double(activation == Activation::none || x > 0);
      output.data()[i] = (x * gate) + (residual.defined() ? residual.data()[i] : 0);
      slopes.data()[i] = gate + (x * gate * (1 - gate));
      // Rounding may put it on either side of a ReLU's kink.
      if (slope.defined() && activation == Activation::relu && std::abs(x) < 1e-3)
        slopes.data()[i] = slope.data()[i];
      largest = std::max(largest, std::abs(x));
    }
    CHECK(test::gap(found, output) < test::rounding<T>);
    if (slope.defined()) CHECK(test::gap(slope, slopes) < test::rounding<T> * largest);
  }

  Activation activation;
  Tensor<T> bias;
  Tensor<T> residual;
  Tensor<T> slope;
};

/// A gradient, and a random choice of what comes before its products.
template <class T>
struct RandomPrologue {
  RandomPrologue(const Shape& shape, Random& random)
      : gradient(Tensor<T>::normal(shape, random)), relu(random.index(2) == 0), expected(gradient.clone()) {
    if (random.index(2) == 0) of_bias = unwritten<T>({shape[-1]});
    if (random.index(3) == 0) return;
    saved = Tensor<T>::normal(shape, random);
    of_product = random.index(2) == 0 ? gradient : unwritten<T>(shape);
    for (Index i = 0; i < saved.size(); ++i)
      expected.data()[i] *= relu ? T(saved.data()[i] > 0) : saved.data()[i];
  }

  Prologue<T> get() const {
    return {data_or_null(saved), relu, data_or_null(of_product), data_or_null(of_bias)};
  }

  void check() const {
    CHECK(test::gap(saved.defined() ? of_product : gradient, expected) == 0);
    if (!of_bias.defined()) return;
    const auto sums = Tensor<double>::zeros(of_bias.shape());
    for (Index i = 0; i < expected.size(); ++i) sums.data()[i % sums.size()] += expected.data()[i];
    CHECK(test::gap(of_bias, sums) < test::rounding<T>);
  }

  Tensor<T> gradient;
  bool relu;
  Tensor<T> expected;
  Tensor<T> saved;
  Tensor<T> of_product;
  Tensor<T> of_bias;
};

template <class T>
void check_convolution(const ConvGeometry& geometry, Random& random) {
  const Index in = geometry.in_channels;
  const Index out = geometry.out_channels;
  const auto input = Tensor<T>::normal({geometry.batch, geometry.y.input, geometry.x.input, in}, random);
  const auto weight = Tensor<T>::normal({geometry.y.taps, geometry.x.taps, in, out}, random);
  const Shape shape{geometry.batch, geometry.y.output, geometry.x.output, out};
  const RandomEpilogue<T> epilogue(shape, random);
  const RandomPrologue<T> prologue(shape, random);
  const auto addend = random.index(2) == 0 ? Tensor<T>::normal(input.shape(), random) : Tensor<T>();
  INFO(text("input ", input.shape(), ", weight ", weight.shape(), ", output ", shape));

  const auto output = Tensor<double>::zeros(shape);
  const auto of_input =
      addend.defined() ? addend.template to<double>().clone() : Tensor<double>::zeros(input.shape());
  const auto of_weight = Tensor<double>::zeros(weight.shape());
  test::for_each_tap(geometry, [&](Index from, Index tap, Index to) {
    const T* g = prologue.expected.data() + (to * out);
    double* y = output.data() + (to * out);
    for (Index c = 0; c < in; ++c) {
      const double x = input.data()[(from * in) + c];
      const T* w = weight.data() + (((tap * in) + c) * out);
      double* of_w = of_weight.data() + (((tap * in) + c) * out);
      double of_x = 0;
      for (Index k = 0; k < out; ++k) {
        y[k] += x * w[k];
        of_x += static_cast<double>(g[k]) * w[k];
        of_w[k] += g[k] * x;
      }
      of_input.data()[(from * in) + c] += of_x;
    }
  });

  auto found = unwritten<T>(shape);
  cpu::run(ConvForward<T>{geometry, input.data(), weight.data(), found.data(), epilogue.get()});
  epilogue.check(found, output);
  found = unwritten<T>(input.shape());
  cpu::run(ConvBackwardInput<T>{geometry, prologue.expected.data(), weight.data(), found.data(),
                                data_or_null(addend)});
  CHECK(test::gap(found, of_input) < test::rounding<T>);
  found = unwritten<T>(weight.shape());
  cpu::run(
      ConvBackwardWeight<T>{geometry, input.data(), prologue.gradient.data(), found.data(), prologue.get()});
  CHECK(test::gap(found, of_weight) < test::rounding<T>);
  prologue.check();
}

ConvAxis three_taps(Index output, Index dilation, Random& random) {
  ConvAxis axis{.output = output, .taps = 3, .padding = random.index(4), .dilation = dilation};
  axis.input = axis.output + (2 * (axis.dilation - axis.padding));
  return axis;
}

}  // namespace

TEST_CASE_TEMPLATE("products match a naive loop", T, float, double) {
  Random random(1);
  for (int trial = 0; trial < 160; ++trial) {
    const test::Threads threads(1 + (trial % 3));
    const Index rows = trial % 7 == 0 ? 1 : ragged(random, 250);
    const Index columns = trial % 5 == 0 ? 64 : ragged(random, 140);
    const Index depth = ragged(random, 500);
    INFO(text(rows, " by ", depth, " by ", columns, " in trial ", trial));
    const auto left = Tensor<T>::normal({rows * depth}, random);
    const auto right = Tensor<T>::normal({depth * columns}, random);
    const auto product = unwritten<T>({rows, columns});
    const RandomEpilogue<T> epilogue(product.shape(), random);
    const Gemm<T> gemm{{left.data(), trial % 2 == 1},
                       {right.data(), trial % 4 > 1},
                       product.data(),
                       rows,
                       columns,
                       depth,
                       1,
                       epilogue.get()};
    cpu::run(gemm);
    epilogue.check(product, naive_product(gemm));
  }
}

TEST_CASE_TEMPLATE("a linear layer's weight gradient matches a naive loop", T, float, double) {
  Random random(2);
  for (int trial = 0; trial < 60; ++trial) {
    const test::Threads threads(1 + (trial % 3));
    const Index rows = ragged(random, 2000) - 1;
    const auto input = Tensor<T>::normal({rows, ragged(random, 100)}, random);
    const auto found = unwritten<T>({input.shape(1), ragged(random, 100)});
    const RandomPrologue<T> prologue({rows, found.shape(1)}, random);
    INFO(text(rows, " rows for ", found.shape()));
    cpu::run(LinearBackwardWeight<T>{{prologue.get(), prologue.gradient.data(), rows, found.shape(1)},
                                     input.data(),
                                     input.shape(1),
                                     found.data()});
    CHECK(test::gap(found, naive_product<T>({{input.data(), true},
                                             {prologue.expected.data()},
                                             nullptr,
                                             found.shape(0),
                                             found.shape(1),
                                             rows})) < test::rounding<T>);
    prologue.check();
  }
}

TEST_CASE_TEMPLATE("the three passes of a convolution match a naive loop", T, float, double) {
  Random random(3);
  for (int trial = 0; trial < 80; ++trial) {
    const test::Threads threads(1 + (trial % 3));
    const ConvAxis y = trial % 2 == 0 ? ConvAxis{} : test::random_axis(random);
    const ConvAxis x = trial % 10 == 0 ? ConvAxis{.input = 150, .output = 150} : test::random_axis(random);
    check_convolution<T>({ragged(random, 5), ragged(random, 70), ragged(random, 70), y, x}, random);
  }
}

TEST_CASE_TEMPLATE("the three passes of Winograd's convolution match a naive loop", T, float, double) {
  Random random(7);
  const auto axis = [&](Index least) {
    const Index output = least + random.index(9);
    return three_taps(output, ragged(random, 2), random);
  };
  for (int trial = 0; trial < 24; ++trial) {
    const test::Threads threads(1 + (trial % 3));
    const int axes = 1 + (trial % 2);
    const ConvGeometry geometry{1 + random.index(3), 15 + ragged(random, 60), 15 + ragged(random, 60),
                                axes == 2 ? axis(13) : ConvAxis{}, axis(axes == 2 ? 13 : 200)};
    REQUIRE(cpu::winograd::useful_axes(geometry) == axes);
    check_convolution<T>(geometry, random);
  }
}

TEST_CASE_TEMPLATE("so do they where the weights dwarf the images", T, float, double) {
  Random random(8);
  for (int trial = 0; trial < 6; ++trial) {
    const test::Threads threads(1 + (trial % 3));
    const bool series = trial % 2 == 0;
    const ConvGeometry geometry{1, 70 + (trial * 16), 16 + random.index(130),
                                series ? ConvAxis{} : three_taps(11, 1, random),
                                three_taps(series ? 131 : 13, 1, random)};
    REQUIRE(cpu::winograd::useful_axes(geometry) > 0);
    REQUIRE(cpu::winograd::weights_dominate(series ? 33 : 12, geometry.in_channels, geometry.out_channels));
    check_convolution<T>(geometry, random);
  }
}

TEST_CASE("a fused ReLU passes NaN on") {
  const ConvAxis side{.input = 12, .output = 12, .taps = 3, .padding = 1};
  for (const ConvAxis& axis : {side, ConvAxis{.input = 12, .output = 12}}) {
    const auto input = Tensor<float>::full({12, 12, 19}, test::nan);
    const auto weight = Tensor<float>::ones({axis.taps, axis.taps, 19, 83});
    const auto output = Tensor<float>::zeros({12, 12, 83});
    cpu::run(ConvForward<float>{{1, 19, 83, axis, axis},
                                input.data(),
                                weight.data(),
                                output.data(),
                                {.activation = Activation::relu}});
    CHECK(std::ranges::all_of(output.values(), [](float value) { return std::isnan(value); }));
  }
}
