#include "gpu.hpp"
#include "posta/core/gpu_sums.hpp"
#include "posta/ops/arithmetic.hpp"
#include "support/checks.hpp"

using namespace posta;

TEST_CASE("NCCL sums for one rank, between the work before and after" * doctest::test_suite("nccl") *
          doctest::skip(detail::gpu_network == nullptr)) {
  const auto sums = detail::gpu_network->connect(detail::gpu_network->new_address(), 0, 1, [] {});
  const Tensor<float> values = Tensor<float>::ones({100'000}, gpu) * 3;
  sums->start(values.data(), values.size());
  sums->finish();
  CHECK(test::gap(values + 1, Tensor<float>::full({100'000}, 4)) == 0);
}
