#include <cfenv>
#include <set>
#include <thread>

#include "posta/ops/reduce.hpp"
#include "posta/tensor/eigen.hpp"
#include "posta/tensor/print.hpp"
#include "support/checks.hpp"

using namespace posta;
using test::throws;
using test::to_vector;

TEST_CASE("views share their values, and clones do not") {
  const Tensor<float> x({3, 2}, {1, 2, 3, 4, 5, 6});
  const auto copy = x.clone();
  reshape(x, {6})(0) = 10;
  slice(x, 0, 1, 2)(0, 1) = 40;
  x.detach()(2, 0) = 50;
  CHECK(to_vector(x) == std::vector<float>{10, 2, 3, 40, 50, 6});
  CHECK(to_vector(copy) == std::vector<float>{1, 2, 3, 4, 5, 6});
  CHECK(std::bit_cast<std::uintptr_t>(copy.data()) % 64 == 0);
}

TEST_CASE("a tensor refuses what it cannot be or do") {
  const auto x = Tensor<float>::zeros({2, 3});
  CHECK(throws<ShapeError>([] { Tensor<float>({2, 2}, {1, 2, 3}); }, {"3 values", "[2, 2]"}));
  CHECK(throws<ShapeError>([] { Tensor<float>::empty({2, -1}); }, {"negative"}));
  CHECK(throws<ShapeError>([] { Tensor<float>::empty({1 << 30, 1 << 30, 1 << 30}); }, {"too large"}));
  CHECK(throws<ShapeError>([] { Shape{1, 1, 1, 1, 1, 1, 1}.size(); }, {"at most 6"}));
  CHECK(throws<ShapeError>([&] { x(2, 0); }, {"[2, 0]", "[2, 3]"}));
  CHECK(throws<ShapeError>([&] { x.item(); }, {"item", "[2, 3]"}));
  CHECK(throws([&] { x.to(Device::cuda); }, {"without a CUDA back end"}));
}

TEST_CASE("Eigen matrices and spans are exchanged without copying") {
  Eigen::Matrix<double, 2, 3, Eigen::RowMajor> matrix{{1, 2, 3}, {4, 5, 6}};
  const Tensor<double> shared = as_tensor(matrix);
  as_matrix(shared)(1, 0) = 40;
  CHECK(matrix(1, 0) == 40);
  CHECK(shared(1, 0) == 40);

  const Eigen::MatrixXd by_columns = matrix;
  CHECK(test::gap(to_tensor(by_columns), shared) == 0);
  CHECK(test::gap(Values(by_columns.cast<float>().array() * 2).tensor(), shared * 2) == 0);

  std::vector<float> values{1, 2, 3, 4};
  Tensor<float>::borrow({2, 2}, values)(1, 1) = 9;
  CHECK(values.back() == 9);
}

TEST_CASE("tensors print in full, or their ends when large") {
  CHECK(detail::text(Tensor<double>({2, 2}, {1, 0.1, 1000000.125, -3})) == "[[1, 0.1],\n [1000000.125, -3]]");
  CHECK(detail::text(Tensor<Index>::ones({2000})) == "[1, 1, 1, ..., 1, 1, 1]");
  CHECK(detail::text(Tensor<float>::zeros({0})) == "[]");
}

TEST_CASE("gradients add up until they are zeroed, and each leaf owns its own") {
  const auto x = Tensor<double>({2}, {1, 2}).set_requires_grad();
  const auto y = Tensor<double>({2}, {3, 4}).set_requires_grad();
  sum(x + y).backward();
  sum(x * x.detach()).backward();
  CHECK(to_vector(x.grad()) == std::vector{2.0, 3.0});
  CHECK(to_vector(y.grad()) == std::vector{1.0, 1.0});
  CHECK(to_vector(grad(sum(x * 5), {x, y})[0]) == std::vector{5.0, 5.0});
  CHECK(to_vector(x.grad()) == std::vector{2.0, 3.0});
  x.zero_grad();
  CHECK_FALSE(x.grad().defined());
}

TEST_CASE("backward says why it cannot run") {
  const auto x = Tensor<float>::ones({2}).set_requires_grad();
  CHECK(throws<ShapeError>([&] { exp(x).backward(); }, {"[2]", "not a scalar"}));
  CHECK(throws([&] { sum(x.detach()).backward(); }, {"no history"}));
  const Tensor<float> total = sum(exp(x));
  total.backward();
  CHECK(throws([&] { total.backward(); }, {"freed"}));
}

TEST_CASE("a function of the user's own joins the tape") {
  const auto x = Tensor<double>({2}, {0.5, 2}).set_requires_grad();
  const auto sine = to_tensor(as_matrix(x).col(0).array().sin());
  const auto cosine = to_tensor(as_matrix(x).col(0).array().cos());
  const auto y =
      custom_op(sine, {x}, [&](const Tensor<double>& gradient) { return std::vector{gradient * cosine}; });
  sum(y * 3).backward();
  CHECK(x.grad()(1) == doctest::Approx(3 * std::cos(2.0)));

  const auto wrong =
      custom_op(sine, {x}, [](const Tensor<double>& gradient) { return std::vector{sum(gradient)}; });
  CHECK(throws<ShapeError>([&] { sum(wrong).backward(); }, {"custom_op", "[]", "[2]"}));
}

TEST_CASE("a history of 300,000 operations is walked and freed without recursion") {
  const auto x = Tensor<double>::zeros({}).set_requires_grad();
  const auto chain = [&] {
    Tensor<double> y = x;
    for (int i = 0; i < 300'000; ++i) y = y + x;
    return y;
  };
  CHECK(chain().requires_grad());
  chain().backward();
  CHECK(x.grad().item() == 300'001);
}

TEST_CASE("a guard stops recording on its own thread only") {
  const auto x = Tensor<float>::ones({}).set_requires_grad();
  const NoGradGuard no_grad;
  bool recorded_elsewhere = false;
  std::thread([&] { recorded_elsewhere = exp(x).requires_grad(); }).join();
  CHECK(recorded_elsewhere);
  CHECK_FALSE(exp(x).requires_grad());
}

TEST_CASE("kernels leave the host's floating-point mode as it was") {
  const volatile float tiny = std::numeric_limits<float>::min();
  CHECK(sum(exp(Tensor<float>::zeros({100}))).item() == 100);
  CHECK(tiny / 4 * 4 == tiny);
  CHECK(std::fegetround() == FE_TONEAREST);
}

TEST_CASE("parallel_for covers each item once and carries exceptions out") {
  const test::Threads threads(3);
  std::vector<int> visits(1000);
  detail::parallel_for(1000, 1, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) ++visits[i];
  });
  CHECK(visits == std::vector(1000, 1));
  const auto fail_last = [](Index /*begin*/, Index end) {
    if (end == 9) detail::fail("from the last part");
  };
  CHECK(throws([&] { detail::parallel_for(9, 1, fail_last); }, {"from the last part"}));
}

TEST_CASE("the block cache reuses blocks and keeps under its cap") {
  detail::BlockCache cache(Device::cpu, 4096);
  void* first = cache.take(1000);
  cache.give_back(first, 1000);
  CHECK(cache.take(990) == first);
  cache.give_back(first, 990);
  cache.give_back(cache.take(5000), 5000);
  CHECK(cache.idle_bytes() <= 4096);
}

TEST_CASE("random streams repeat, fork apart and have the right moments") {
  CHECK(detail::random_bits(0, 0) == 0xe220a8397b1dcdafU);  // SplitMix64's first output for the seed 0.
  Random random(7);
  const std::set firsts{Random(7).bits(), Random(8).bits(), random.fork(0).bits(), random.fork(1).bits()};
  CHECK(firsts.size() == 4);
  CHECK(random.bits() == Random(7).bits());

  const auto normal = Tensor<double>::normal({100'000}, random, 3, 2);
  CHECK(mean(normal).item() == doctest::Approx(3).epsilon(0.01));
  CHECK(var(normal).item() == doctest::Approx(4).epsilon(0.02));
  CHECK(mean(normal < 3 - (2 * 1.96)).item() == doctest::Approx(0.025).epsilon(0.002));
  const auto order = random.permutation(50);
  CHECK(std::set(order.begin(), order.end()).size() == 50);
  CHECK_FALSE(std::is_sorted(order.begin(), order.end()));
}

TEST_CASE("a matrix keeps a temporary tensor's values, and assignment copies values") {
  const auto twos = as_matrix(Tensor<double>::full({40, 40}, 2));
  const auto zeros = Tensor<double>::zeros({40, 40});
  CHECK(twos.sum() == 3200);
  as_matrix(zeros) = twos;
  CHECK(zeros(39, 39) == 2);
}

TEST_CASE("a user's backward may write into its gradient") {
  const auto x = Tensor<double>::ones({3}).set_requires_grad();
  const auto y = Tensor<double>::ones({3}).set_requires_grad();
  const Tensor<double> others = y * 1;
  const auto doubled = custom_op(x * 2, {x}, [](const Tensor<double>& gradient) {
    as_matrix(gradient) *= 2;
    return std::vector{gradient};
  });
  sum(doubled + others).backward();
  CHECK(x.grad()(0) == 2);
  CHECK(y.grad()(0) == 1);
}
