#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <set>
#include <string>

// A test double of a GPU. Work waits in a queue until the host synchronises. Device memory starts as NaN,
// ends at a guard page, and cannot be touched except by that work. Misuse aborts with a message.
//
// The environment sets it up:
//   EMULATOR_REVERSED=1     runs each kernel's blocks and threads in reverse order
//   EMULATOR_FAIL=call      makes that call fail; "driver" and "device" make those missing, and "context"
//   lets
//                           cuDNN break it
//   EMULATOR_FAIL=call:n    makes only its nth use fail
//   EMULATOR_MEMORY=bytes   is all the memory that there is
//   EMULATOR_DEVICES=n      is the number of GPUs, of which a process may use one

struct CUstream_st;

namespace emulator {

struct Counts {
  int waits = 0;
  int allocations = 0;
  /// Kernels, copies and calls of the libraries, outside replays.
  int launches = 0;
  /// Of those, the copies and the kernels that sort.
  int copies = 0;
  int sorts = 0;
  std::size_t threads = 0;
  int replays = 0;
  std::size_t uploaded_bytes = 0;
  int convolutions = 0;
  int plans = 0;
  int workspaces = 0;
  int nccl_sums = 0;
};

inline Counts counts;
/// That of the first stream, once there is one.
inline int device_in_use = -1;
inline bool knows_kernels = false;
/// The devices that the process has opened. A second is misuse, unless a test says that it is the user's.
inline std::set<int> contexts;
inline bool allows_several_contexts = false;
/// Drops all work but copies, for tests that only count it.
inline bool only_counts = false;

/// What becomes of NCCL's sums. One that fails or hangs holds up the stream until its communicator is
/// aborted.
enum class Sums : std::uint8_t { succeed, fail, hang };
inline Sums sums = Sums::succeed;
inline bool is_held_up = false;

std::size_t& memory_limit();
std::size_t memory_in_use();

/// Held by each call into the emulator.
class Call {
 public:
  explicit Call(const char* name);
  bool is_to_fail() const { return to_fail_; }

 private:
  std::lock_guard<std::recursive_mutex> lock_;
  bool to_fail_;
};

void require(bool condition, const std::string& rule);
void require_device_memory(const void* data, std::size_t bytes, std::size_t alignment = 1);
/// Whether work that cannot be done has left the context unusable.
inline bool is_broken = false;
void queue(CUstream_st* stream, std::function<void()> work, bool is_copy = false);
/// Does work on the device's memory, as a user's own kernel would.
void behind_posta(const std::function<void()>& work);
/// `work` sees memory as it is when the side stream's last wait ends, and no later. `deliver` runs on the
/// main stream, once that waits for the side stream.
void run_beside(CUstream_st* stream, const std::function<void()>& work, std::function<void()> deliver);

/// A float as a tensor core reads it.
inline float to_tf32(float value) {
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + 0x1000U) & 0xffffe000U);
}

}  // namespace emulator
