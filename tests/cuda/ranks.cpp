// Ranks on emulated GPUs. EMULATOR_DEVICES says whether each has its own.

#include <cuda_runtime_api.h>

#include <cstdlib>
#include <thread>

#include "cuda/emulator/device.hpp"
#include "support/ranks.hpp"
#include "support/tasks.hpp"

using namespace posta;

namespace {

// NOLINTBEGIN(concurrency-mt-unsafe): nothing writes the environment
bool has_own_gpu() { return std::getenv("EMULATOR_DEVICES") != nullptr; }
bool has_nccl() { return std::getenv("POSTA_NO_NCCL") == nullptr; }
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace

TEST_CASE("a rank takes its own GPU and opens no other, whatever it asks first and on whichever thread") {
  REQUIRE(is_available(Device::cuda));
  // More than the ring of pinned buffers holds.
  const auto many = Tensor<double>::ones({4'300'000});
  auto moved = test::shared([&] { return many.to(Device::cuda); });
  std::jthread([&] {
    CHECK(slice(moved, 0, -1, many.size()).item() == 1);
    moved = {};
    CHECK_THROWS(Tensor<float>::empty({Index{1} << 40}, Device::cuda));  // Which empties the cache.
  }).join();
  CHECK(emulator::contexts == std::set{has_own_gpu() ? test::rank() : 0});
}

TEST_CASE("ranks on GPUs train the model that one CPU does") {
  for (const auto& task : test::five_tasks<double>()) {
    CAPTURE(task.name);
    const auto on_gpus = test::shared([&] { return task.trained(test::brief_run(Device::cuda)); });
    CHECK(test::gap_between(on_gpus, task.trained(test::brief_run(Device::cpu)), task.data) < 1e-7);
  }
  CHECK(emulator::device_in_use == (has_own_gpu() ? test::rank() : 0));
  CHECK((emulator::counts.nccl_sums > 0) == (has_own_gpu() && has_nccl()));
}

TEST_CASE("so do they with batch norm, several buckets, empty shares and members, in floats") {
  const auto data = test::five_tasks<float>().front().data;
  const auto network = [](NetworkSpec spec) {
    Sequential<float> trunk(BatchNorm(3), Linear(3, 130, spec.random));
    for (int layer = 0; layer < 2; ++layer) trunk.append(Linear(130, 130, spec.random));
    return TrunkAndHead(std::move(trunk), GaussianHead(130, 1, spec.random));
  };
  const TensorDataset four(slice(data.inputs(), 0, 0, 4), slice(data.targets(), 0, 0, 4));
  for (const Index members : {1, 2}) {
    const auto on = [&](Device device) {
      return fit(network, four, data,
                 {.epochs = 1,
                  .batch_size = 2,
                  .optimizer = OptimizerKind::sgd,
                  .members = members,
                  .device = device});
    };
    CHECK(test::gap_between(test::shared([&] { return on(Device::cuda); }), on(Device::cpu), data) < 1e-4);
  }
}

TEST_CASE("an error on one rank leaves no GPU waiting") {
  const auto task = test::five_tasks<float>().front();
  FitOptions options = test::brief_run(Device::cuda);
  options.on_epoch = [](const Epoch& /*epoch*/) {
    if (test::is_last_rank()) throw Error("enough");
  };
  CHECK(test::throws([&] { test::shared([&] { return task.trained(options); }); }, {"enough"}));
}

TEST_CASE("a sum that fails, or waits for a rank that has, ends in an error" *
          doctest::skip(!has_own_gpu() || !has_nccl())) {
  const auto sum_and_read = [](bool last_throws, int launches = 0) {
    test::shared([&] {
      detail::current_ranks().together("a test", [&] {
        const auto values = Tensor<float>::ones({1}, Device::cuda);
        detail::current_ranks().sum(values);
        if (last_throws && test::is_last_rank()) throw Error("enough");
        for (int launch = 0; launch < launches; ++launch) values.fill(0);
        values.item();
      });
    });
  };
  emulator::sums = emulator::Sums::fail;
  CHECK(test::throws([&] { sum_and_read(false); }, {"NCCL", "a sum over the GPUs"}));
  CHECK(test::throws([&] { sum_and_read(false, 2000); }, {"NCCL", "a sum over the GPUs"}));
  emulator::sums = emulator::Sums::hang;
  CHECK(test::throws([&] { sum_and_read(true); }, {"enough"}));
  emulator::sums = emulator::Sums::succeed;
  CHECK_NOTHROW(sum_and_read(false));
}

TEST_CASE("a GPU that the user has opened stays the current one" * doctest::skip(!has_own_gpu())) {
  emulator::allows_several_contexts = true;
  const int other = emulator::device_in_use == 0 ? 1 : 0;
  REQUIRE(cudaSetDevice(other) == cudaSuccess);
  CHECK(Tensor<float>::ones({1}, Device::cuda).item() == 1);
  int current = -1;
  REQUIRE(cudaGetDevice(&current) == cudaSuccess);
  CHECK(current == other);
}
