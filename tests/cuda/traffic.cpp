// What only the emulator can count: waits, launches, uploads and allocations.
#include "cuda/emulator/device.hpp"
#include "support/checks.hpp"
#include "support/tasks.hpp"

using namespace posta;
using emulator::Counts;

namespace {

const bool available_to_statics = is_available(Device::cuda);

/// The same rows, but not known to be fixed.
struct Streamed : TensorDataset {
  explicit Streamed(const TensorDataset& data) : TensorDataset(data) {}
};

/// Notes the counts when validation begins to ask for rows, which is just after an epoch's last step.
struct Spy : TensorDataset {
  explicit Spy(const TensorDataset& data) : TensorDataset(data) {}
  Batch batch(std::span<const Index> rows, const Random& random) const override {
    if (rows.front() == 0) seen = emulator::counts;
    return TensorDataset::batch(rows, random);
  }
  mutable Counts seen;
};

/// The counts for the three steps of a run's ninth epoch, in which SOAP refreshes no basis.
Counts steady_epoch(const test::Task<float>& task, const Dataset& train) {
  const Spy validation(task.data);
  FitOptions options = test::brief_run(Device::cuda);
  options.epochs = 10;

  Counts ninth;
  options.on_epoch = [&](const Epoch& epoch) {
    if (epoch.number == 9) ninth = validation.seen;
    emulator::counts = {};
  };
  task.fit(train, validation, options, {});
  return ninth;
}

}  // namespace

TEST_SUITE_BEGIN("traffic");

TEST_CASE("steps neither wait, allocate nor plan, and those of fixed shape are replayed") {
  for (const auto& task : test::five_tasks<float>()) {
    CAPTURE(task.name);
    const Counts counts = steady_epoch(task, Streamed(task.data));
    // The epoch's end reads whether it diverged, and its loss.
    CHECK(counts.waits == 2);
    CHECK(counts.plans == 0);
    if (task.name == "molecules") continue;
    CHECK(counts.allocations == 0);
    CHECK(counts.replays == 3);
    CHECK(counts.kernels < 3 * 10);
  }
}

TEST_CASE("data stays on the device if it fits, and gives the same model if it does not") {
  Random random(1);
  auto task = test::five_tasks<float>().front();
  task.data = {Tensor<double>::normal({11, 5000}, random), Tensor<double>::normal({11}, random)};
  const FitOptions options = test::brief_run(Device::cuda);
  const std::size_t order_bytes = 11 * sizeof(Index);
  CHECK(steady_epoch(task, task.data).uploaded_bytes == order_bytes);
  CHECK(steady_epoch(task, Streamed(task.data)).uploaded_bytes == 11 * 5001 * sizeof(float));
  CHECK(test::gap(task.trained(options, {}).predict(task.data.inputs()).mean,
                  task.fit(Streamed(task.data), task.data, options, {}).predict(task.data.inputs()).mean) ==
        0);

  task.data = {Tensor<double>::normal({1100, 2000}, random), Tensor<double>::normal({1100}, random)};
  CHECK_THROWS(Tensor<float>::empty({Index{1} << 40}, Device::cuda));  // Which empties the cache.
  const std::size_t limit = std::exchange(emulator::memory_limit(), emulator::memory_in_use() + (8U << 20U));
  CHECK(task.trained({.epochs = 1, .batch_size = 50, .device = Device::cuda}).history().epochs.size() == 1);
  emulator::memory_limit() = limit;
}

TEST_CASE("a step that needs much of the memory is not recorded") {
  CHECK_THROWS(Tensor<float>::empty({Index{1} << 40}, Device::cuda));  // Which empties the cache.
  const std::size_t limit = std::exchange(emulator::memory_limit(), emulator::memory_in_use() + (5U << 20U));
  Replay<float> step([](const std::vector<Tensor<float>>& inputs) {
    return sum(broadcast_to(inputs[0], Shape{800'000 / inputs[0].size()} + inputs[0].shape()));
  });
  emulator::counts = {};
  for (Index turn = 0; turn < 6; ++turn)
    CHECK(step({Tensor<float>::ones({1 + (turn / 3)}, Device::cuda)}).item() == 800'000);
  CHECK(emulator::counts.replays == 0);
  emulator::memory_limit() = limit;
}

TEST_CASE("the back end is there before main") { CHECK(available_to_statics); }

TEST_CASE("a convolution is planned once, and rounded only if TF32 is allowed") {
  Random random(2);
  const auto x = Tensor<float>::normal({4, 16, 16, 32}, random).to(Device::cuda).set_requires_grad();
  const auto w = Tensor<float>::normal({3, 3, 32, 32}, random).to(Device::cuda).set_requires_grad();
  const auto passes = [&] { return grad(sum(square(conv2d(x, w, {}, {.padding = 1}))), {x, w}).back(); };

  emulator::counts = {};
  const auto exact = passes();
  const int plans = emulator::counts.plans;
  passes();
  CHECK(emulator::counts.plans == plans);
  CHECK(emulator::counts.convolutions == 6);

  const auto square_weight = reshape(slice(reshape(w, {-1, 32}), 0, 0, 32), {32, 32});
  const auto exact_product = linear(x, square_weight);
  set_allow_tf32(true);
  CHECK(test::gap(passes(), exact) > 1e-5);
  CHECK(test::gap(linear(x, square_weight), exact_product) > 1e-5);
  set_allow_tf32(false);
  CHECK(emulator::counts.workspaces > 0);
}

TEST_SUITE_END();
