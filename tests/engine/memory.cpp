// Backward reuses memory. It must not grow, and must not write over what others still hold.
#include <atomic>
#include <cstdlib>
#include <new>
#include <thread>

#include "posta/nn/conv2d.hpp"
#include "posta/nn/network.hpp"
#include "posta/nn/norm.hpp"
#include "posta/nn/sequential.hpp"
#include "posta/ops/reduce.hpp"
#include "posta/optim/adam.hpp"
#include "posta/uncertainty/loss.hpp"
#include "support/checks.hpp"
#include "support/saved_models.hpp"

using namespace posta;

namespace {
std::atomic<Index> live_allocations{0};
std::atomic<Index> all_allocations{0};

void* counted(void* block) {
  if (block == nullptr) throw std::bad_alloc();
  ++live_allocations;
  ++all_allocations;
  return block;
}
}  // namespace

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  return counted(std::malloc(std::max<std::size_t>(bytes, 1)));
}

[[gnu::noinline]] void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return counted(detail::allocate_aligned(bytes, static_cast<std::size_t>(alignment)));
}

[[gnu::noinline]] void operator delete(void* block) noexcept {
  if (block != nullptr) --live_allocations;
  std::free(block);
}

void operator delete(void* block, std::size_t /*bytes*/) noexcept { operator delete(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { operator delete(block); }
void operator delete(void* block, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  operator delete(block);
}

TEST_CASE("after the first steps, training allocates nothing") {
  Random random(1);
  const Sequential network(Conv2d(2, 8, 3, random), BatchNorm(8), Activation::relu, Linear(8, 8, random),
                           Activation::silu, Linear(8, 2, random));
  Adam adam(network.parameters());
  const Context context(Mode::train);
  const auto x = Tensor<float>::normal({2, 6, 6, 2}, random);
  const auto y = Tensor<float>::normal({2, 4, 4, 1}, random);
  const auto held_after = [&](int steps) {
    for (int step = 0; step < steps; ++step) {
      const auto [mean, sigma] = to_gaussian(network(x, context));
      adam.zero_grad();
      annealed_loss(mean, sigma, y, {.t2 = 1, .t3 = 1}).backward();
      adam.step();
    }
    // First, since this may be what makes the cache.
    const std::size_t idle = detail::block_cache(Device::cpu).idle_bytes();
    return std::pair(all_allocations.load(), idle);
  };
  const auto early = held_after(3);
  const auto late = held_after(1000);
  CHECK(late == early);
}

TEST_CASE("after the first call, a model of any architecture or method predicts with nothing allocated") {
  auto models = test::saved_models();
  Random random(3);
  for (const Shape& shape : {Shape{60, 3}, Shape{20, 300, 1}}) {
    const auto x = Tensor<double>::normal(shape, random);
    const FitOptions brief{.epochs = 1};
    models.push_back({"with novelty",
                      shape.rank() == 2 ? fit(Mlp{}, x, x, brief) : fit(DilatedCnn{}, x, x, brief),
                      x,
                      {.mean = x}});
  }
  const auto points = Tensor<double>::normal({40, 2}, random);
  const auto heights = sum(points, 1);
  const auto sloped = TensorDataset(points, heights).set_gradients(Tensor<double>::ones({40, 2}));
  models.push_back({"with gradients", fit(Mlp{}, sloped, {.epochs = 1}), points, {.mean = heights}});
  for (const test::SavedModel& saved : models) {
    std::vector<double> means(saved.expected.mean.size());
    std::vector<double> sigmas(means.size());
    const auto held_after_call = [&] {
      saved.model.predict_into(saved.inputs, means, sigmas);
      const std::size_t idle = detail::block_cache(Device::cpu).idle_bytes();
      return std::pair(all_allocations.load(), idle);
    };
    const auto first = held_after_call();
    const auto second = held_after_call();
    CHECK_MESSAGE(second == first, saved.name);
  }
}

TEST_CASE("so does one whose kernels take different numbers of threads") {
  const test::Threads threads(4);
  Random random(4);
  const auto images = Tensor<double>::normal({1, 64, 64, 1}, random);
  const TensorDataset data(images, images);
  const auto model = fit(UNet{.channels = {16, 32}}, data, data, {.epochs = 0, .novelty = false});
  std::vector<double> means(images.size());
  std::vector<double> sigmas(images.size());
  // What the threads hold at once depends on how they overlap, so a few calls may each need more.
  Index fewest = 1000;
  for (int call = 0; call < 6; ++call) {
    const Index before = all_allocations;
    model.predict_into(images, means, sigmas);
    fewest = std::min(fewest, all_allocations - before);
  }
  CHECK(fewest == 0);
}

TEST_CASE("a thread's idle blocks go with it, and what it made may outlive it") {
  Tensor<float> kept;
  std::thread([&] { kept = exp(Tensor<float>::zeros({100})) * 2; }).join();
  const Index before = live_allocations;
  std::thread([] { exp(Tensor<float>::zeros({100})); }).join();
  const Index after = live_allocations;
  CHECK(after == before);
  CHECK(sum(kept).item() == 200);
}

TEST_CASE("backward leaves the gradient that it was given, and one that two inputs share, as they were") {
  Random random(2);
  auto x = Tensor<double>::normal({50, 7}, random).set_requires_grad();
  const auto weight = Tensor<double>::normal({7, 7}, random);
  const auto gradient = Tensor<double>::normal(x.shape(), random);
  const auto original = gradient.clone();
  const BatchNorm<double> norm(7);
  const auto branches = [&](const Tensor<double>& h) {
    return std::array{linear(h, weight, {}, {.activation = Activation::relu}), norm(h, Context(Mode::train)),
                      linear(h, weight, {}, {.activation = Activation::tanh, .residual = h})};
  };
  auto expected = Tensor<double>::zeros(x.shape());
  for (std::size_t i = 0; i < 3; ++i) {
    branches(x * 2).at(i).backward(gradient);
    expected = expected + x.grad();
    x.zero_grad();
  }
  CHECK(test::gap(gradient, original) == 0);

  const auto h = x * 2;
  const auto [a, b, c] = branches(h);
  const auto found = grad(sum((a + b + c) * gradient), {x, h});
  CHECK(test::gap(found[0], expected) < 1e-12);
  CHECK(test::gap(found[1] * 2, expected) < 1e-12);
  const auto [d, e, f] = branches(x * 2);
  (d + e + f).backward(gradient);
  CHECK(test::gap(x.grad(), expected) < 1e-12);
}
