#pragma once

#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "posta/core/storage.hpp"
#include "posta/cuda/recording.hpp"
#include "posta/cuda/staging.hpp"

namespace posta::detail::cuda {

class CudaAccelerator final : public Accelerator {
 public:
  static Accelerator& open() {
    static auto* const opened = [] {
      // Its events and buffers belong to the device that is current.
      const DeviceScope scope(gpu().device);
      return new CudaAccelerator;
    }();
    return *opened;
  }

  // `allocate` and `free` take no `Gpu::Lock`, which could deadlock: the cache calls them under its own lock,
  // and a thread that holds the GPU's may be waiting for that.

  void* allocate(std::size_t bytes) override {
    const DeviceScope scope(gpu().device);
    void* block = nullptr;
    const cudaError_t status = cudaMalloc(&block, bytes);
    if (status == cudaErrorMemoryAllocation) {
      static_cast<void>(cudaGetLastError());
      return nullptr;
    }
    check(status, "cudaMalloc");
    return block;
  }

  void free(void* block) noexcept override {
    const std::lock_guard lock(freeing_);
    // Freeing waits for the device, which a recording forbids.
    if (recording_) return free_later_.push_back(block);
    free_when_idle(block);
  }

  std::size_t free_bytes() override {
    const Gpu::Lock lock;
    std::size_t unused = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&unused, &total), "cudaMemGetInfo");
    return unused + block_cache(Device::cuda).idle_bytes();
  }

  void upload(void* destination, const void* source, std::size_t bytes) override {
    const Gpu::Lock lock;
    groupings().note_write(destination, bytes);
    if (!gpu().is_recording())
      return staging_.upload(static_cast<std::byte*>(destination), static_cast<const std::byte*>(source),
                             bytes);
    // Each replay uploads these same values.
    const auto constant = allocate_pinned(bytes);
    std::memcpy(constant.get(), source, bytes);
    gpu().kept_by_recording->push_back(constant);
    queue_copy(destination, constant.get(), bytes, cudaMemcpyHostToDevice);
  }

  void upload_indices(Index* destination, std::span<const Index> source, Index extent) override {
    const Gpu::Lock lock;
    upload(destination, source.data(), source.size_bytes());
    groupings().sort_uploaded(destination, source, extent);
  }

  std::shared_ptr<void> constant(std::string_view bytes) override {
    const Gpu::Lock lock;
    if (const auto known = constants_.find(bytes); known != constants_.end()) {
      if (gpu().is_recording()) gpu().kept_by_recording->push_back(known->second);
      return known->second;
    }
    const auto block = scratch<char>(std::ssize(bytes));
    upload(block.get(), bytes.data(), bytes.size());
    // Numbers that change at each step would fill the map without end.
    if (constants_.size() == 1024) constants_.clear();
    // A recorded upload has yet to happen.
    if (!gpu().is_recording()) constants_.emplace(bytes, block);
    return block;
  }

  void download(void* destination, const void* source, std::size_t bytes) override {
    const Gpu::Lock lock;
    // A copy to pageable memory blocks, where nothing could watch the other ranks.
    if (gpu().watch != nullptr) gpu().wait();
    if (!gpu().is_recording()) queue_copy(destination, source, bytes, cudaMemcpyDeviceToHost);
    gpu().wait();
  }

  void copy(void* destination, const void* source, std::size_t bytes) override {
    const Gpu::Lock lock;
    groupings().note_write(destination, bytes);
    const auto* to = static_cast<const std::byte*>(destination);
    const auto* from = static_cast<const std::byte*>(source);
    const bool disjoint = std::less_equal()(to + bytes, from) || std::less_equal()(from + bytes, to);
    if (disjoint) return queue_copy(destination, source, bytes, cudaMemcpyDeviceToDevice);
    const auto between = detail::allocate<std::byte>(static_cast<Index>(bytes), Device::cuda);
    queue_copy(between.get(), source, bytes, cudaMemcpyDeviceToDevice);
    queue_copy(destination, between.get(), bytes, cudaMemcpyDeviceToDevice);
  }

  void synchronize() override {
    const Gpu::Lock lock;
    gpu().wait();
    // The caller may have run kernels of its own.
    groupings().note_any_write();
  }

  std::function<void()> record(const std::function<void()>& work) override {
    const Gpu::Lock lock;
    const DelayedFreeing delayed(*this);
    return [recording = std::make_shared<const Recording>(work)] { recording->replay(); };
  }

 private:
  class DelayedFreeing {
   public:
    explicit DelayedFreeing(CudaAccelerator& owner) : owner_(owner) {
      const std::lock_guard lock(owner_.freeing_);
      owner_.recording_ = true;
    }
    ~DelayedFreeing() {
      const std::lock_guard lock(owner_.freeing_);
      owner_.recording_ = false;
      for (void* block : std::exchange(owner_.free_later_, {})) free_when_idle(block);
    }
    DelayedFreeing(const DelayedFreeing&) = delete;
    DelayedFreeing& operator=(const DelayedFreeing&) = delete;

   private:
    CudaAccelerator& owner_;
  };

  /// Queued work may still use the block, and cudaFree does not promise to wait for it.
  static void free_when_idle(void* block) noexcept {
    clean_up(gpu().device, "cudaFree", [&] {
      gpu().await();
      check(cudaFree(block), "cudaFree");
    });
  }

  static void queue_copy(void* destination, const void* source, std::size_t bytes, cudaMemcpyKind kind) {
    gpu().keep_pace();
    check(cudaMemcpyAsync(destination, source, bytes, kind, gpu().stream), "cudaMemcpyAsync");
  }

  Staging staging_;
  std::map<std::string, std::shared_ptr<void>, std::less<>> constants_;
  std::mutex freeing_;
  bool recording_ = false;
  std::vector<void*> free_later_;
};

}  // namespace posta::detail::cuda
