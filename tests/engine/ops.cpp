// One harness for every op: value and gradient against PyTorch, and gradient against finite differences.
#include <set>

#include "op_cases.hpp"
#include "support/checks.hpp"

using namespace posta;
using test::fixtures;
using test::for_each_case;

namespace {

Tensor<double> central_differences(const Tensor<double>& x, const std::function<double()>& function) {
  constexpr double step = 1e-6;
  const auto slopes = Tensor<double>::empty(x.shape());
  for (Index i = 0; i < x.size(); ++i) {
    const double centre = std::exchange(x.data()[i], x.data()[i] + step);
    const double above = function();
    x.data()[i] = centre - step;
    slopes.data()[i] = (above - function()) / (2 * step);
    x.data()[i] = centre;
  }
  return slopes;
}

}  // namespace

TEST_CASE("the ops and the fixtures list the same names") {
  std::set<std::string> in_fixtures;
  std::set<std::string> in_harness;
  for (const std::string& key : fixtures().names()) in_fixtures.insert(key.substr(0, key.find('/')));
  for (const auto& [name, op] : test::all_ops<float>()) in_harness.insert(name);
  CHECK(detail::join(in_harness, " ") == detail::join(in_fixtures, " "));
}

TEST_CASE_TEMPLATE("each op's value and gradients are PyTorch's", T, float, double) {
  for_each_case<T>([](const test::Op<T>& op, const std::string& key, const test::Inputs<T>& inputs) {
    const Tensor<T> output = op(inputs);
    CHECK(test::gap(output, fixtures().get<double>(key + "output")) < test::rounding<T>);
    output.backward(fixtures().get<T>(key + "weights"));
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      CAPTURE(i);
      const auto expected = fixtures().get<double>(detail::text(key, "gradient", i));
      CHECK(test::gap(inputs[i].grad(), expected) < test::rounding<T>);
      CHECK(test::gap(inputs[i], fixtures().get<T>(detail::text(key, "input", i))) == 0);
    }
  });
}

TEST_CASE("each op's gradient in each input alone is that of finite differences") {
  for_each_case<double>([](const test::Op<double>& op, const std::string& key, test::Inputs<double> inputs) {
    const auto weights = fixtures().get<double>(key + "weights");
    const auto scalar = [&] { return sum(op(inputs) * weights); };
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      CAPTURE(i);
      for (std::size_t other = 0; other < inputs.size(); ++other) inputs[other].set_requires_grad(other == i);
      const auto expected = central_differences(inputs[i], [&] { return scalar().item(); });
      CHECK(test::gap(grad(scalar(), {inputs[i]}).front(), expected) < 1e-7);
    }
  });
}

TEST_CASE("each op's second and third derivatives are those of finite differences") {
  for_each_case<double>(
      [](const test::Op<double>& op, const std::string& /*key*/, const test::Inputs<double>& inputs) {
        Random random;
        for (const int depth : {1, 2}) {
          CAPTURE(depth);
          const auto gradients = grad(test::scalar_of_gradients(op, inputs, depth), inputs);
          for (std::size_t i = 0; i < inputs.size(); ++i) {
            CAPTURE(i);
            const auto direction = Tensor<double>::normal(inputs[i].shape(), random);
            const auto step = Tensor<double>::zeros({});
            const auto expected = central_differences(step, [&] {
              test::Inputs<double> moved = inputs;
              moved[i] = inputs[i] + (step * direction);
              return test::scalar_of_gradients(op, moved, depth).item();
            });
            CHECK(sum(gradients[i] * direction).item() ==
                  doctest::Approx(expected.item()).epsilon(2e-5).scale(1e-3));
          }
        }
      });
}

TEST_CASE("under a SecondOrderGuard, each op's value and gradients are still PyTorch's") {
  for_each_case<double>(
      [](const test::Op<double>& op, const std::string& key, const test::Inputs<double>& inputs) {
        const SecondOrderGuard second_order;
        const Tensor<double> output = op(inputs);
        CHECK(test::gap(output, fixtures().get<double>(key + "output")) < test::rounding<double>);
        const auto gradients = grad(sum(output * fixtures().get<double>(key + "weights")), inputs);
        for (std::size_t i = 0; i < inputs.size(); ++i)
          CHECK(test::gap(gradients[i], fixtures().get<double>(detail::text(key, "gradient", i))) <
                test::rounding<double>);
      });
}

TEST_CASE("a polynomial's derivatives end in zeros, even at 0") {
  const SecondOrderGuard second_order;
  const auto x = Tensor<double>({2}, {0, 2}).set_requires_grad();
  Tensor<double> y = pow(x, 3) + pow(x, 1);
  for (const auto& expected : {std::vector{1.0, 13.0}, {0, 12}, {6, 6}, {0, 0}, {0, 0}}) {
    y = grad(sum(y), {x}).front();
    CHECK(test::to_vector(y) == expected);
  }
  CHECK(sum(grad(sum(grad(sum(3 * x), {x}).front()), {x}).front()).item() == 0);
}

TEST_CASE("what has no second derivative is refused by name") {
  const auto x = Tensor<double>::ones({2, 2}).set_requires_grad();
  const auto fused = linear(x, x, {}, {.activation = Activation::gelu});
  const auto own = custom_op(x, {x}, [](const Tensor<double>& gradient) { return std::vector{gradient}; });
  const SecondOrderGuard second_order;
  CHECK(test::throws([&] { grad(sum(fused), {x}); }, {"second derivative", "linear", "SecondOrderGuard"}));
  CHECK(test::throws([&] { grad(sum(own), {x}); }, {"second derivative", "custom_op"}));
}

TEST_CASE("second derivatives of activations stay finite at the extremes") {
  const auto ops = test::all_ops<float>();
  for (const std::string name : {"elu", "gelu", "silu", "tanh", "sigmoid", "softplus"}) {
    CAPTURE(name);
    const auto x = Tensor<float>({5}, {-1e4, -100, 0, 100, 1e4}).set_requires_grad();
    CHECK(std::isfinite(sum(grad(test::scalar_of_gradients(ops.at(name), {x}, 1), {x})[0]).item()));
  }
}

TEST_CASE("each op gives the same value when nothing is recorded") {
  for_each_case<float>([](const test::Op<float>& op, const std::string&, const test::Inputs<float>& inputs) {
    const Tensor<float> recorded = op(inputs);
    const NoGradGuard no_grad;
    CHECK(test::gap(op(inputs), recorded) == 0);
    CHECK_FALSE(op(inputs).requires_grad());
  });
}

TEST_CASE("shapes that do not fit are refused by name") {
  using test::throws;
  const auto a = Tensor<float>::zeros({2, 3});
  const auto b = Tensor<float>::zeros({4, 5});
  const auto series = Tensor<float>::zeros({1, 4, 2});
  CHECK(throws<ShapeError>([&] { a + b; }, {"add", "[2, 3]", "[4, 5]"}));
  CHECK(throws<ShapeError>([&] { matmul(a, b); }, {"matmul", "[2, 3]", "[4, 5]"}));
  CHECK(throws<ShapeError>([&] { linear(a, b); }, {"linear", "[2, 3]", "[4, 5]"}));
  CHECK(throws<ShapeError>([&] { linear(a, permute(a, {1, 0}), b); }, {"bias", "[4, 5]"}));
  CHECK(throws<ShapeError>([&] { linear(a, permute(a, {1, 0}), {}, {.residual = a}); }, {"residual"}));
  CHECK(throws<ShapeError>([&] { reshape(a, {4, -1}); }, {"reshape", "[2, 3]", "[4, -1]"}));
  CHECK(throws<ShapeError>([&] { permute(a, {0, 0}); }, {"permute", "[0, 0]"}));
  CHECK(throws<ShapeError>([&] { slice(a, 1, 2, 4); }, {"slice", "2 to 4", "[2, 3]"}));
  CHECK(throws<ShapeError>([&] { split(a, 1, {1, 1}); }, {"split", "[1, 1]"}));
  CHECK(throws<ShapeError>([&] { concat({a, b}, 0); }, {"concat", "[2, 3]", "[4, 5]"}));
  CHECK(throws<ShapeError>([&] { pad(a, 0, -1, 0); }, {"pad", "-1"}));
  CHECK(throws<ShapeError>([&] { sum(a, 2); }, {"sum", "no axis 2"}));
  CHECK(throws<ShapeError>([&] { sum(a, {1, -1}); }, {"sum", "twice"}));
  CHECK(throws<ShapeError>([&] { amax(slice(a, 0, 0, 0)); }, {"amax", "empty"}));
  CHECK(
      throws<ShapeError>([&] { index_select(a, 0, Tensor<Index>({1}, {2})); }, {"index_select", "index 2"}));
  CHECK(throws<ShapeError>([&] { index_sum(a, 0, Tensor<Index>({2}, {0, -1}), 3); }, {"index -1"}));
  CHECK(
      throws<ShapeError>([&] { conv1d(series, Tensor<float>::zeros({3, 1, 2})); }, {"conv1d", "[1, 4, 2]"}));
  CHECK(throws<ShapeError>([&] { conv1d(series, Tensor<float>::zeros({5, 2, 2})); }, {"shorter"}));
  CHECK(throws([&] { Tensor<float>() + a; }, {"undefined"}));
}

TEST_CASE("an op that is built on another is refused by its own name") {
  using test::throws;
  const auto a = Tensor<float>::zeros({2, 3});
  const auto none = Tensor<float>::zeros({0, 3});
  const Graph three_nodes{.segments = Tensor<Index>::zeros({3})};
  CHECK(throws<ShapeError>([&] { minimum(a, none); }, {"minimum: cannot broadcast"}));
  CHECK(throws<ShapeError>([&] { amin(a, 2); }, {"amin: no axis 2"}));
  CHECK(throws<ShapeError>([&] { amin(none); }, {"amin: an empty axis", "no minimum"}));
  CHECK(throws<ShapeError>([&] { softmax(a, 2); }, {"softmax: no axis 2"}));
  CHECK(throws<ShapeError>([&] { softmax(none, 0); }, {"softmax: an empty axis"}));
  CHECK(throws<ShapeError>([&] { segment_sum(a, three_nodes); }, {"segment_sum: ", "[3]", "[2, 3]"}));
  CHECK(throws<ShapeError>([&] { segment_mean(a, three_nodes); }, {"segment_mean: ", "[3]", "[2, 3]"}));
}

TEST_CASE("empty tensors pass through") {
  const auto none = Tensor<float>::zeros({0, 3}).set_requires_grad();
  const auto weight = Tensor<float>::ones({3, 2}).set_requires_grad();
  const Tensor<float> total = sum(exp(linear(none, weight)));
  total.backward();
  CHECK(total.item() == 0);
  CHECK(none.grad().shape() == Shape{0, 3});
  CHECK(test::gap(weight.grad(), Tensor<float>::zeros({3, 2})) == 0);
  CHECK(test::gap(matmul(permute(none, {1, 0}), none), Tensor<float>::zeros({3, 3})) == 0);
}

TEST_CASE_TEMPLATE("functions of one element pass NaN on and stay finite at the extremes", T, float, double) {
  const auto ops = test::all_ops<T>();
  for (const std::string name :
       {"relu", "leaky_relu", "elu", "gelu", "silu", "tanh", "sigmoid", "softplus", "abs", "clamp", "amax"}) {
    CAPTURE(name);
    CHECK(std::isnan(sum(ops.at(name)({Tensor<T>({3}, {1, static_cast<T>(test::nan), 2})})).item()));
    const auto extremes = Tensor<T>({5}, {-1e4, -100, 0, 100, 1e4}).set_requires_grad();
    const Tensor<T> total = sum(ops.at(name)({extremes}));
    total.backward();
    CHECK(std::isfinite(total.item()));
    CHECK(std::isfinite(sum(extremes.grad()).item()));
  }
}

TEST_CASE("equal maxima share the gradient") {
  const auto x = Tensor<double>({3}, {2, 1, 2}).set_requires_grad();
  amax(x).backward();
  CHECK(test::to_vector(x.grad()) == std::vector{0.5, 0.0, 0.5});
  CHECK(test::to_vector(grad(sum(maximum(x, Tensor<double>({3}, {2, 3, 1}))), {x})[0]) ==
        std::vector{0.5, 0.0, 1.0});
}
