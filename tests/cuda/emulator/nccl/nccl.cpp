// The calls of NCCL that posta makes, between processes of one machine, over shared memory. While a sum is
// under way its values are NaN, so a stream that does not wait for it finds no number.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <posta/nccl.hpp>
#include <thread>
#include <vector>

#include "cuda/emulator/device.hpp"

using namespace emulator;

// NOLINTBEGIN(readability-identifier-naming): these names are NCCL's
struct ncclComm {
  struct Shared {
    std::atomic<int> arrivals;
    alignas(double) std::array<std::array<std::byte, 1U << 22U>, 4> of_rank;
  };

  Shared* shared;
  int rank;
  int ranks;
  int meetings = 0;

  void meet() {
    ++shared->arrivals;
    ++meetings;
    while (shared->arrivals < meetings * ranks) std::this_thread::yield();
  }

  template <class T>
  void add(const void* values, void* totals, std::size_t count) {
    std::memcpy(shared->of_rank.at(rank).data(), values, count * sizeof(T));
    meet();
    for (int other = 0; other < ranks; ++other) {
      const auto* theirs = reinterpret_cast<const T*>(shared->of_rank.at(other).data());
      for (std::size_t i = 0; i < count; ++i) static_cast<T*>(totals)[i] += theirs[i];
    }
    meet();
  }
};

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "an emulated error"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  static int made = 0;
  static_cast<void>(
      std::snprintf(std::begin(id->internal), sizeof id->internal, "/posta-nccl-%d-%d", getpid(), made++));
  return Call(__func__).is_to_fail() ? ncclSystemError : ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank) {
  const int file = shm_open(std::begin(commId.internal), O_CREAT | O_RDWR, 0600);
  require(file >= 0 && ftruncate(file, sizeof(ncclComm::Shared)) == 0, "there must be shared memory");
  void* shared = mmap(nullptr, sizeof(ncclComm::Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  *comm = new ncclComm{static_cast<ncclComm::Shared*>(shared), rank, nranks};
  std::vector<float> devices(4);
  std::vector<float> users(4);
  devices.at(device_in_use) = 1;
  (*comm)->add<float>(devices.data(), users.data(), users.size());
  shm_unlink(std::begin(commId.internal));
  require(users.at(device_in_use) == 1, "two ranks of a communicator must not use one GPU");
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t /*comm*/, ncclResult_t* asyncError) {
  *asyncError = is_held_up && sums == Sums::fail ? ncclRemoteError : ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  is_held_up = false;
  munmap(comm->shared, sizeof(ncclComm::Shared));
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, std::size_t count, ncclDataType_t datatype,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  const Call current(__func__);
  if (current.is_to_fail()) return ncclSystemError;
  const std::size_t bytes = count * (datatype == ncclFloat ? sizeof(float) : sizeof(double));
  require(op == ncclSum && bytes <= comm->shared->of_rank[0].size(), "only small sums are emulated");
  require_device_memory(sendbuff, bytes);
  require_device_memory(recvbuff, bytes);
  ++counts.nccl_sums;
  const auto totals = std::make_shared<std::vector<double>>(count);
  const auto add = [&] {
    datatype == ncclFloat ? comm->add<float>(sendbuff, totals->data(), count)
                          : comm->add<double>(sendbuff, totals->data(), count);
    std::memset(recvbuff, 0xff, bytes);
  };
  run_beside(stream, add, [=] { std::memcpy(recvbuff, totals->data(), bytes); });
  return ncclSuccess;
}
// NOLINTEND(readability-identifier-naming)
