#pragma once

#include <algorithm>
#include <cstdlib>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "posta/core/gpu_sums.hpp"
#include "posta/mpi/lookout.hpp"
#include "posta/tensor/tensor.hpp"

namespace posta::detail::mpi {

/// One communicator's collectives, none of which waits for a rank that has failed.
class Channel {
 public:
  /// The channel owns the communicator from now on.
  Channel(Lookout& lookout, MPI_Comm communicator) : lookout_(lookout), communicator_(communicator) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  ~Channel() {
    // After an exception, an abandoned collective may still refer to the communicator.
    if (std::uncaught_exceptions() == exceptions_at_start_) MPI_Comm_free(&communicator_);
  }

  int rank() const { return rank_in(communicator_); }
  int size() const { return size_of(communicator_); }

  /// Either every rank returns from this or none does, so a call that cannot be interrupted may follow it.
  void meet() {
    lookout_.require_no_failure();
    Pending pending;
    check(MPI_Ibarrier(communicator_, &pending.request), "MPI_Ibarrier");
    lookout_.wait(pending, Lookout::Patience::some);
  }

  void broadcast(std::span<char> bytes, int root) {
    constexpr std::size_t most_at_once = 1U << 26U;
    for (std::size_t count = 0; !bytes.empty(); bytes = bytes.subspan(count)) {
      lookout_.require_no_failure();
      count = std::min(bytes.size(), most_at_once);
      const auto copy = std::make_shared<std::string>(bytes.data(), count);
      Pending pending(copy);
      check(
          MPI_Ibcast(copy->data(), static_cast<int>(count), MPI_CHAR, root, communicator_, &pending.request),
          "MPI_Ibcast");
      lookout_.wait(pending);
      if (rank() != root) copy->copy(bytes.data(), count);
    }
  }

  /// Sums in place. The values must be left alone until `finish_sums`.
  template <class T>
  void start_sum(const Tensor<T>& values) {
    if (values.device() == Device::cuda && connect_gpus()) {
      // NCCL connects at first use, and CUDA loads kernels then. Either would block on a rank that has
      // failed.
      meet();
      return gpu_sums_->start(values.data(), values.size());
    }
    lookout_.require_no_failure();
    if (values.size() > std::numeric_limits<int>::max())
      fail("MPI: a tensor of shape ", values.shape(), " is too large to sum");
    const auto host = std::make_shared<Tensor<T>>(values.detach().to(Device::cpu));
    Sum& sum = sums_.emplace_back(host);
    if (values.device() != Device::cpu)
      sum.copy_back = [values = values.detach(), host] { values.copy_from(*host); };
    check(
        MPI_Iallreduce(MPI_IN_PLACE, host->data(), static_cast<int>(host->size()),
                       std::same_as<T, float> ? MPI_FLOAT : MPI_DOUBLE, MPI_SUM, communicator_, &sum.request),
        "MPI_Iallreduce");
  }

  /// MPI makes progress on a sum only inside an MPI call.
  void advance_sums() {
    for (Sum& sum : sums_) {
      if (!sum.is_done()) return;
    }
  }

  void finish_sums() {
    for (; !sums_.empty(); sums_.pop_front()) {
      lookout_.wait(sums_.front());
      if (sums_.front().copy_back) sums_.front().copy_back();
    }
    if (gpu_sums_) gpu_sums_->finish();
  }

  std::unique_ptr<Channel> split(int colour) {
    meet();
    MPI_Comm part = MPI_COMM_NULL;
    check(MPI_Comm_split(communicator_, colour, 0, &part), "MPI_Comm_split");
    return std::make_unique<Channel>(lookout_, part);
  }

 private:
  struct Sum : Pending {
    using Pending::Pending;
    std::function<void()> copy_back;
  };

  /// Whether NCCL does the sums: only if every rank has it, and a GPU to itself.
  bool connect_gpus() {
    if (std::exchange(has_tried_gpus_, true)) return gpu_sums_ != nullptr;
    const auto gpus = Tensor<double>::zeros({size()});
    gpus(rank()) = gpu_fingerprint();
    start_sum(gpus);
    finish_sums();
    const std::set<double> different(gpus.values().begin(), gpus.values().end());
    if (different.contains(0) || std::ssize(different) < size()) return false;
    std::string address = gpu_network->new_address();
    broadcast(address, 0);
    meet();
    // Only this thread may call MPI.
    gpu_sums_ = gpu_network->connect(address, rank(), size(), [this, own = std::this_thread::get_id()] {
      if (std::this_thread::get_id() == own) lookout_.look();
    });
    return true;
  }

  /// A hash of this rank's machine and GPU, or 0 without NCCL.
  static double gpu_fingerprint() {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the library never writes the environment
    if (gpu_network == nullptr || std::getenv("POSTA_NO_NCCL") != nullptr) return 0;
    std::array<char, MPI_MAX_PROCESSOR_NAME + 1> machine{};
    int length = 0;
    check(MPI_Get_processor_name(machine.data(), &length), "MPI_Get_processor_name");
    std::uint64_t hash = 0;
    for (const char letter : text(machine.data(), ' ', gpu_network->bus_id()))
      hash = random_bits(hash, letter);
    return 1 + unit_interval(hash);
  }

  Lookout& lookout_;
  MPI_Comm communicator_;
  int exceptions_at_start_ = std::uncaught_exceptions();
  std::list<Sum> sums_;
  bool has_tried_gpus_ = false;
  std::unique_ptr<GpuSums> gpu_sums_;
};

}  // namespace posta::detail::mpi
