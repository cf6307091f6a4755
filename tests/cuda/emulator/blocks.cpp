// A kernel's threads. Those that share memory are fibers, which each run as far as the next barrier. So a
// missing barrier shows in one of the two orders, as a NaN or a stale value.
#include <algorithm>
#include <array>
#include <utility>

#include "cuda/emulator/device.hpp"
#include "cuda/emulator/launch.hpp"

constexpr std::size_t most_shared_bytes = 48 * 1024;

namespace posta::detail::cuda {
alignas(16) std::byte shared_memory[most_shared_bytes];
}

/// Saves the registers that a call must keep, and goes on from another stack. `swapcontext` takes 40 times as
/// long.
extern "C" void emulator_switch(void** from, void* to);
asm(R"(
  .pushsection .text
  .globl emulator_switch
emulator_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
  .popsection
)");

namespace emulator {
namespace {

struct Fiber {
  /// An odd length keeps the stacks' tops from sharing a set of the cache.
  alignas(16) std::array<void*, 4096 + 24> stack;
  void* top;
  bool has_ended;
  /// Whether it has called __threadfence since the block began or last counted itself.
  bool has_fenced;
};

std::array<Fiber, 256> fibers;
const std::function<void()>* body = nullptr;
void* scheduler = nullptr;

void begin_fiber() {
  (*body)();
  fibers[threadIdx.x].has_ended = true;
  __syncthreads();
}

void run_block(std::size_t shared_bytes, bool reversed) {
  const auto block = std::span(fibers).first(blockDim.x);
  const auto shared =
      std::span(posta::detail::cuda::shared_memory).first(std::min(shared_bytes + 256, most_shared_bytes));
  const auto poison = std::byte{0xff};
  std::ranges::fill(shared, poison);
  for (Fiber& fiber : block) {
    // Six registers, where to go, and a word that aligns the stack as a call would.
    void** top = fiber.stack.data() + fiber.stack.size() - 8;
    top[6] = reinterpret_cast<void*>(begin_fiber);
    fiber.top = static_cast<void*>(top);
    fiber.has_ended = fiber.has_fenced = false;
  }
  for (unsigned ended = 0; ended == 0;) {
    for (unsigned turn = 0; turn < blockDim.x; ++turn) {
      threadIdx.x = reversed ? blockDim.x - 1 - turn : turn;
      emulator_switch(&scheduler, block[threadIdx.x].top);
      ended += block[threadIdx.x].has_ended ? 1 : 0;
    }
    if (ended != 0 && ended != blockDim.x) require(false, "all of a block's threads must reach each barrier");
  }
  if (std::ranges::any_of(shared.subspan(shared_bytes), [&](std::byte byte) { return byte != poison; }))
    require(false, "a block must keep within its shared memory");
}

}  // namespace

void run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread, bool reversed) {
  gridDim.x = config.gridDim.x;
  blockDim.x = config.blockDim.x;
  body = config.dynamicSmemBytes > 0 ? &thread : nullptr;
  require(body == nullptr || blockDim.x <= fibers.size(), "only small blocks are emulated");
  for (unsigned block = 0; block < gridDim.x; ++block) {
    blockIdx.x = reversed ? gridDim.x - 1 - block : block;
    if (body != nullptr) run_block(config.dynamicSmemBytes, reversed);
    for (unsigned turn = 0; body == nullptr && turn < blockDim.x; ++turn) {
      threadIdx.x = reversed ? blockDim.x - 1 - turn : turn;
      thread();
    }
  }
}

}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier): these names are CUDA's
void __syncthreads() {
  if (body == nullptr) require(false, "only threads that share memory may meet");
  emulator_switch(&fibers[threadIdx.x].top, scheduler);
}

void __threadfence() { fibers[threadIdx.x].has_fenced = true; }

unsigned atomicInc(unsigned* counter, unsigned most) {
  require(*counter <= most, "a counter must have been left at 0");
  for (Fiber& fiber : std::span(fibers).first(blockDim.x)) {
    if (!std::exchange(fiber.has_fenced, false))
      require(false, "a block must fence its writes before it counts itself");
  }
  return std::exchange(*counter, *counter == most ? 0 : *counter + 1);
}
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
