#pragma once

#include <nccl.h>

#include <array>
#include <cstring>
#include <memory>
#include <string>

#include "posta/core/gpu_sums.hpp"
#include "posta/cuda/gpu.hpp"

namespace posta::detail::cuda {

inline void check(ncclResult_t status, const char* call) {
  if (status == ncclSuccess) return;
  fail("NCCL: ", call, " failed: ", ncclGetErrorString(status),
       "; NCCL_DEBUG=WARN says more, and POSTA_NO_NCCL=1 does without it");
}

class NcclSums final : public GpuSums {
 public:
  static std::string bus_id() {
    std::array<char, 32> id{};
    check(cudaDeviceGetPCIBusId(id.data(), id.size(), gpu().device), "cudaDeviceGetPCIBusId");
    return id.data();
  }

  static std::string new_address() {
    ncclUniqueId id{};
    check(ncclGetUniqueId(&id), "ncclGetUniqueId");
    return {std::begin(id.internal), std::end(id.internal)};
  }

  static std::unique_ptr<GpuSums> connect(const std::string& address, int rank, int ranks) {
    return std::make_unique<NcclSums>(address, rank, ranks);
  }

  NcclSums(const std::string& address, int rank, int ranks) {
    const Gpu::Lock lock;
    ncclUniqueId id{};
    address.copy(std::begin(id.internal), sizeof id.internal);
    check(ncclCommInitRank(&communicator_, ranks, id, rank), "ncclCommInitRank");
  }

  ~NcclSums() override {
    check_later(cudaStreamSynchronize(side_.stream), "cudaStreamSynchronize");
    // Unlike ncclCommDestroy, this does not wait for ranks that may have failed.
    check_later(ncclCommAbort(communicator_), "ncclCommAbort");
  }

  NcclSums(const NcclSums&) = delete;
  NcclSums& operator=(const NcclSums&) = delete;

  void start(float* values, std::size_t count) override { add(values, count, ncclFloat); }
  void start(double* values, std::size_t count) override { add(values, count, ncclDouble); }

  void finish() override {
    const Gpu::Lock lock;
    follow(gpu().stream, side_.stream);
  }

 private:
  /// One stream for the whole process: sums of different communicators must not overtake each other.
  struct SideStream {
    SideStream() {
      const Gpu::Lock lock;
      check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
      check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreateWithFlags");
    }

    static const SideStream& get() {
      static const SideStream made;
      return made;
    }

    cudaStream_t stream = nullptr;
    cudaEvent_t event = nullptr;
  };

  void follow(cudaStream_t follower, cudaStream_t leader) const {
    check(cudaEventRecord(side_.event, leader), "cudaEventRecord");
    check(cudaStreamWaitEvent(follower, side_.event, 0), "cudaStreamWaitEvent");
  }

  void add(void* values, std::size_t count, ncclDataType_t type) {
    const Gpu::Lock lock;
    follow(side_.stream, gpu().stream);
    check(ncclAllReduce(values, values, count, type, ncclSum, communicator_, side_.stream), "ncclAllReduce");
  }

  const SideStream& side_ = SideStream::get();
  ncclComm_t communicator_ = nullptr;
};

}  // namespace posta::detail::cuda
