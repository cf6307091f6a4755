#pragma once

#include <nccl.h>

#include <array>
#include <cstring>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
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

  static std::unique_ptr<GpuSums> connect(const std::string& address, int rank, int ranks,
                                          std::function<void()> require_ranks) {
    return std::make_unique<NcclSums>(address, rank, ranks, std::move(require_ranks));
  }

  NcclSums(const std::string& address, int rank, int ranks, std::function<void()> require_ranks)
      : require_ranks_(std::move(require_ranks)) {
    const Gpu::Lock lock;
    ncclUniqueId id{};
    address.copy(std::begin(id.internal), sizeof id.internal);
    check(ncclCommInitRank(&communicator_, ranks, id, rank), "ncclCommInitRank");
    const std::lock_guard listing(all().mutex);
    all().live.insert(this);
    gpu().watch = watch;
  }

  ~NcclSums() override {
    // After an exception a sum may never end, so nothing waits for it.
    if (std::uncaught_exceptions() == exceptions_at_start_) {
      clean_up(gpu().device, "sum over the GPUs", [&] {
        NcclSums::finish();
        gpu().await();
      });
    }
    const std::lock_guard listing(all().mutex);
    abort();
    all().live.erase(this);
    if (!all().live.empty()) return;
    gpu().watch = nullptr;
    // Whatever could not wait since then failed for the same reason.
    if (std::exchange(all().failure, nullptr)) failed_clean_up = nullptr;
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
  struct All {
    std::recursive_mutex mutex;
    std::set<NcclSums*> live;
    std::exception_ptr failure;
  };

  static All& all() {
    static auto* const made = new All;
    return *made;
  }

  /// Once a sum or a rank has failed, this ends all sums, and throws for as long as any communicator lives.
  static void watch() {
    const std::lock_guard listing(all().mutex);
    if (all().failure) std::rethrow_exception(all().failure);
    try {
      for (const NcclSums* sums : all().live) {
        ncclResult_t state = ncclSuccess;
        check(ncclCommGetAsyncError(sums->communicator_, &state), "ncclCommGetAsyncError");
        check(state, "a sum over the GPUs");
        sums->require_ranks_();
      }
    } catch (...) {
      all().failure = std::current_exception();
      for (NcclSums* sums : all().live) sums->abort();
      throw;
    }
  }

  /// Unlike ncclCommDestroy, this waits for no other rank, and frees a GPU that does.
  void abort() noexcept {
    if (communicator_ == nullptr) return;
    clean_up(gpu().device, "ncclCommAbort", [&] { check(ncclCommAbort(communicator_), "ncclCommAbort"); });
    communicator_ = nullptr;
  }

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
    const std::lock_guard listing(all().mutex);
    if (all().failure) std::rethrow_exception(all().failure);
    follow(side_.stream, gpu().stream);
    check(ncclAllReduce(values, values, count, type, ncclSum, communicator_, side_.stream), "ncclAllReduce");
  }

  const SideStream& side_ = SideStream::get();
  std::function<void()> require_ranks_;
  int exceptions_at_start_ = std::uncaught_exceptions();
  ncclComm_t communicator_ = nullptr;
};

}  // namespace posta::detail::cuda
