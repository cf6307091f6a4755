// Convolutions and matrix products on the GPU against the CPU.
#include "against_cpu.hpp"
#include "kernels/naive.hpp"

using namespace posta;
using test::check_against_cpu;
using test::ragged;

TEST_SUITE_BEGIN("ops");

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

TEST_CASE("a small weight's gradient over many pixels, which many blocks share") {
  Random random(11);
  const auto check = [&](const Shape& images, const Shape& weight, const Conv2dOptions& options) {
    check_against_cpu<double>(
        [&](const auto& in) { return conv2d(in[0], in[1], {}, options, {.activation = Activation::silu}); },
        {Tensor<double>::normal(images, random), Tensor<double>::normal(weight, random, 0, 0.1)});
  };
  check({3, 61, 43, 3}, {3, 2, 3, 5}, {.stride = {2, 1}, .padding = {1, 3}, .dilation = {1, 2}});
  check({1, 9, 8, 4}, {7, 5, 4, 1}, {.padding = 9});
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

TEST_CASE_TEMPLATE("layers that take each shape of tile, with a long sum in each pass", T, float, double) {
  Random random(12);
  const auto check = [&](const Shape& series, Index taps, Index out, Activation activation) {
    INFO(detail::text(series, " to ", out));
    const Index in = series[2];
    const Conv1dOptions options{.padding = taps / 2};
    // The input's second use gives its gradient an addend.
    check_against_cpu<T>(
        [&](const auto& x) {
          const auto y = conv1d(x[0], x[1], x[2], options, {.activation = activation, .residual = x[3]});
          return y + sum(x[0], -1, true);
        },
        {Tensor<T>::normal(series, random), Tensor<T>::normal({taps, in, out}, random, 0, 0.05),
         Tensor<T>::normal({out}, random), Tensor<T>::normal({series[0], series[1], out}, random)},
        10 * test::rounding<T>);
  };
  check({2, 1100, 16}, 3, 12, Activation::relu);
  check({1, 70, 100}, 3, 92, Activation::gelu);
  check({1, 8200, 4}, 1, 60, Activation::none);
  check({1, 8200, 60}, 1, 4, Activation::tanh);
  check({1, 1700, 110}, 3, 127, Activation::sigmoid);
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

TEST_SUITE_END();
