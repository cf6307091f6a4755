// What only the emulator can count: waits, launches, uploads and allocations.
#include <posta/potential.hpp>

#include "../../tools/bench/workloads.hpp"
#include "cuda/emulator/device.hpp"
#include "support/checks.hpp"
#include "support/files.hpp"
#include "support/tasks.hpp"

using namespace posta;
using emulator::Counts;

namespace {

const bool available_to_statics = is_available(Device::cuda);
const bool opened_by_asking = !emulator::contexts.empty();
const bool statics_are_refused =
    test::throws([] { Tensor<float>::ones({1}, Device::cuda); }, {"cannot compute before main"});

/// The counts for some work, none of which is done.
Counts counts_of(const auto& work) {
  emulator::counts = {};
  emulator::only_counts = true;
  work();
  emulator::only_counts = false;
  return emulator::counts;
}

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

TEST_CASE("a step of each workload takes few launches, and sorts and uploads nothing") {
  constexpr std::array launches{14, 24, 55, 46, 178};
  for (std::size_t i = 0; i < launches.size(); ++i) {
    CAPTURE(i);
    CHECK_THROWS(Tensor<float>::empty({Index{1} << 40}, Device::cuda));  // Which empties the cache.
    Random random;
    bench::Runner runner(bench::recipes.at(i).make({{}, {}, {}, Device::cuda}, random), Device::cuda);
    counts_of([&] { runner.step(); });
    const Counts counts = counts_of([&] { runner.step(); });
    CHECK(counts.launches == launches.at(i));
    CHECK(counts.sorts == 0);
    CHECK(counts.waits == 0);
    CHECK(counts.uploaded_bytes == 0);
  }
}

TEST_CASE("a thread takes four contiguous elements") {
  const auto x = Tensor<float>::ones({64, 64}, Device::cuda);
  const auto row = Tensor<float>::ones({64}, Device::cuda);
  const auto rows = Tensor<Index>::zeros({64}, Device::cuda);
  CHECK(counts_of([&] { exp(x); }).threads == 1024);
  CHECK(counts_of([&] { x + row; }).threads == 1024);
  CHECK(counts_of([&] { slice(x, 1, 0, 32); }).threads == 512);
  CHECK(counts_of([&] { index_select(x, 0, rows); }).threads == 1024);
}

TEST_CASE("indices are sorted once, and a change that posta did not make is noticed") {
  const auto x = Tensor<float>::ones({3}, Device::cuda);
  const auto indices = Tensor<Index>::zeros({3}, Device::cuda);
  emulator::counts = {};
  for (int turn = 0; turn < 3; ++turn)
    CHECK(test::to_vector(index_sum(x, 0, indices, 2)) == std::vector{3.F, 0.F});
  CHECK(emulator::counts.sorts == 1);
  emulator::behind_posta([&] { *indices.data() = 1; });
  CHECK(test::throws([&] { index_sum(x, 0, indices, 2).to(Device::cpu); }, {"outside posta", "synchronize"}));
  synchronize(Device::cuda);
  CHECK(test::to_vector(index_sum(x, 0, indices, 2)) == std::vector{2.F, 1.F});
}

TEST_CASE("a potential's steps are replayed, and sort nothing") {
  const std::vector<Structure> all = read_structures(test::fixture("structures/ase.xyz"));
  FitOptions options{.epochs = 3, .batch_size = 1, .optimizer = OptimizerKind::adamw, .device = Device::cuda};
  std::vector<Counts> steps;
  emulator::counts = {};
  options.on_progress = [&](double /*share*/) { steps.push_back(std::exchange(emulator::counts, {})); };
  fit_potential({.channels = 3, .cutoff = 3.5, .basis = 4}, std::vector{all[1], all[3]}, std::vector{all[1]},
                options);
  // The last step comes with validation.
  CHECK(steps.at(4).replays == 1);
  CHECK(steps.at(4).launches < 40);
  for (const Counts& counts : steps) CHECK(counts.sorts == 0);
}

TEST_CASE("steps are replayed, and neither wait, allocate, plan nor sort") {
  for (const auto& task : test::five_tasks<float>()) {
    CAPTURE(task.name);
    const Counts counts = steady_epoch(task, Streamed(task.data));
    // The epoch's end reads whether it diverged, and its loss.
    CHECK(counts.waits == 2);
    CHECK(counts.plans == 0);
    CHECK(counts.sorts == 0);
    CHECK(counts.allocations == 0);
    CHECK(counts.replays == 3);
    CHECK(counts.launches - counts.copies < 3 * 10);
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

TEST_CASE("before main, the back end is found without opening a GPU, and refuses to compute") {
  CHECK(available_to_statics);
  CHECK(!opened_by_asking);
  CHECK(statics_are_refused);
}

TEST_CASE("a convolution is planned once, and rounded only if it is large and TF32 is allowed") {
  Random random(2);
  const auto x = Tensor<float>::normal({4, 16, 16, 32}, random).to(Device::cuda).set_requires_grad();
  const auto w = Tensor<float>::normal({3, 3, 32, 32}, random).to(Device::cuda).set_requires_grad();
  // Only the input's gradient under a stride is left to cuDNN.
  const auto passes = [&] { return grad(sum(square(conv2d(x, w, {}, {.stride = 2}))), {x, w}).back(); };

  emulator::counts = {};
  const auto exact = passes();
  const int plans = emulator::counts.plans;
  passes();
  CHECK(emulator::counts.plans == plans);
  CHECK(emulator::counts.convolutions == 2);

  const auto large = Tensor<float>::empty({64, 16, 16, 32}, Device::cuda).set_requires_grad();
  const auto large_passes = [&] { grad(sum(conv2d(large, w, {}, {.padding = 1})), {large, w}); };
  const auto square_weight = reshape(slice(reshape(w, {-1, 32}), 0, 0, 32), {32, 32});
  const auto exact_product = linear(x, square_weight);
  CHECK(counts_of(large_passes).convolutions == 0);
  set_allow_tf32(true);
  CHECK(test::gap(passes(), exact) == 0);
  CHECK(test::gap(linear(x, square_weight), exact_product) > 1e-5);
  CHECK(counts_of(large_passes).convolutions == 3);
  set_allow_tf32(false);
}

TEST_SUITE_END();
