// The calls of CUDA's runtime that the back end makes.
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "cuda/emulator/launch.hpp"
#include "cuda/emulator/memory.hpp"

using Work = std::vector<std::function<void()>>;

// NOLINTBEGIN(readability-identifier-naming): these names are CUDA's
struct CUstream_st {};
struct CUevent_st {
  int device;
  std::size_t position = 0;
  /// What the side stream had done when this was recorded on it.
  Work of_side{};
};
struct CUgraph_st {
  Work work;
  cudaStreamCaptureMode mode;
};
struct CUgraphExec_st {
  Work work;
};
// NOLINTEND(readability-identifier-naming)

namespace emulator {
namespace {

std::string setting(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing writes the environment
  return value != nullptr ? value : otherwise;
}

struct State {
  std::string failing = setting("EMULATOR_FAIL");
  int uses_of_failing = 0;
  bool reversed = !setting("EMULATOR_REVERSED").empty();
  std::size_t memory_limit = std::stoull(setting("EMULATOR_MEMORY", "4000000000"));
  int devices = std::stoi(setting("EMULATOR_DEVICES", "1"));
  std::recursive_mutex mutex;
  Blocks device{true};
  Blocks pinned;
  CUstream_st stream;
  CUstream_st side_stream;
  /// The position that the side stream has been told to wait for, and its results that no event stands for
  /// yet.
  std::size_t side_position = 0;
  Work side_results;
  std::deque<CUevent_st> events;
  std::deque<std::function<void()>> queued;
  std::size_t done = 0;
  std::optional<CUgraph_st> capture;
};

thread_local int current_device = 0;

State& state() {
  static auto* const made = new State;
  return *made;
}

void open_context() {
  contexts.insert(current_device);
  require(contexts.size() == 1 || allows_several_contexts, "a process must open only its own GPU");
}

bool is_to_fail(std::string_view name) {
  const std::string_view failing = state().failing;
  if (name.empty() || failing.substr(0, failing.find(':')) != name) return false;
  return failing == name || failing.substr(name.size() + 1) == std::to_string(++state().uses_of_failing);
}

void wait_until(std::size_t position = std::numeric_limits<std::size_t>::max()) {
  require(!state().capture, "nothing may wait for the device during a capture");
  require(!is_held_up, "this wait would never end, since a sum holds up the stream");
  ++counts.waits;
  if (state().queued.empty()) return;
  state().device.set_accessible(true);
  for (; state().done < position && !state().queued.empty(); ++state().done) {
    state().queued.front()();
    state().queued.pop_front();
  }
  state().device.set_accessible(false);
}

void require_own_stream(cudaStream_t stream) {
  require(stream == &state().stream, "work belongs on the back end's stream");
}

void require_own_device() {
  require(current_device == device_in_use, "the back end's device must be the current one");
}

void require_no_host_pointer(std::span<const std::byte> arguments) {
  for (std::size_t at = 0; at + sizeof(void*) <= arguments.size(); at += sizeof(void*)) {
    std::uintptr_t word = 0;
    std::memcpy(&word, &arguments[at], sizeof(word));
    const auto* pointer = std::bit_cast<const void*>(word);
    // Smaller words are sizes.
    if (word >> 40U == 0 || state().device.holds(pointer, 0) || state().pinned.holds(pointer, 0)) continue;
    require(!Blocks::is_mapped(word), "a kernel must not be given the host's memory, or freed memory");
  }
}

/// Runs the body of a call, unless it is to fail.
cudaError_t call_without_context(const char* name, const std::function<void()>& body) {
  const Call current(name);
  if (current.is_to_fail() || is_broken) return cudaErrorUnknown;
  body();
  return cudaSuccess;
}

cudaError_t call(const char* name, const std::function<void()>& body) {
  return call_without_context(name, [&] {
    open_context();
    body();
  });
}

cudaError_t query(const char* name, std::size_t position) {
  if (is_held_up) return cudaErrorNotReady;
  return call(name, [&] {
    if (position > state().done) wait_until(position);
  });
}

int primary_context_state(int device, unsigned* /*flags*/, int* active) {
  *active = static_cast<int>(contexts.contains(device));
  return 0;
}

}  // namespace

Call::Call(const char* name) : lock_(state().mutex), to_fail_(emulator::is_to_fail(name)) {}
std::size_t& memory_limit() { return state().memory_limit; }
std::size_t memory_in_use() { return state().device.bytes(); }

void require(bool condition, const std::string& rule) {
  if (condition) return;
  static_cast<void>(std::fprintf(stderr, "emulator: %s\n", rule.c_str()));
  std::abort();
}

void require_device_memory(const void* data, std::size_t bytes, std::size_t alignment) {
  require(state().device.holds(data, bytes), "an operand must lie within a block of the device's memory");
  require(std::bit_cast<std::uintptr_t>(data) % alignment == 0, "an operand must be aligned as declared");
}

void behind_posta(const std::function<void()>& work) {
  queue(&state().stream, work);
  wait_until();
}

void run_beside(cudaStream_t stream, const std::function<void()>& work, std::function<void()> deliver) {
  require(stream == &state().side_stream && !state().capture,
          "sums belong on the side stream, outside a capture");
  require_own_device();
  if (is_held_up) return;
  wait_until(state().side_position);
  state().device.set_accessible(true);
  work();
  state().device.set_accessible(false);
  state().side_results.push_back(std::move(deliver));
  is_held_up = sums != Sums::succeed;
}

void queue(cudaStream_t stream, std::function<void()> work, bool is_copy) {
  require_own_stream(stream);
  require_own_device();
  if (only_counts && !is_copy) return;
  if (auto& capture = state().capture) return capture->work.push_back(std::move(work));
  require(!is_held_up || state().queued.size() < 1000,
          "the queue is full behind a sum, so this would block for ever");
  state().queued.push_back(std::move(work));
}

cudaError_t launch(const cudaLaunchConfig_t& config, std::span<const std::byte> arguments,
                   std::string_view name, std::function<void()> thread) {
  const unsigned block = config.blockDim.x;
  if (config.gridDim.x == 0 || block == 0 || block > 1024) return cudaErrorInvalidConfiguration;
  require(knows_kernels, "a kernel must be registered before it is launched");
  return call("cudaLaunchKernelEx", [&] {
    ++counts.launches;
    counts.sorts += name.find("PlaceKey") != std::string_view::npos ? 1 : 0;
    counts.threads += std::size_t{config.gridDim.x} * block;
    // g++ 12 leaves stale bytes in the padding of a second map.
    if (name.find("InTurn") == std::string_view::npos) require_no_host_pointer(arguments);
    queue(config.stream,
          [config, thread = std::move(thread)] { run_grid(config, thread, state().reversed); });
  });
}

}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorNoDevice ? "no CUDA-capable device is detected" : "an emulated error";
}
cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaGetDeviceCount(int* count) {
  if (Call("driver").is_to_fail()) return cudaErrorInsufficientDriver;
  if (Call("device").is_to_fail()) return cudaErrorNoDevice;
  return call_without_context(__func__, [&] { *count = state().devices; });
}
cudaError_t cudaGetDevice(int* device) {
  return call_without_context(__func__, [&] { *device = current_device; });
}
cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= state().devices) return cudaErrorInvalidDevice;
  current_device = device;
  return call(__func__, [] {});
}
#if CUDART_VERSION >= 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned /*version*/,
                                             unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*result*/) {
#else
cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long /*flags*/,
                                    cudaDriverEntryPointQueryResult* /*result*/) {
#endif
  require(std::string_view(name) == "cuDevicePrimaryCtxGetState",
          "only one of the driver's calls is emulated");
  *function = reinterpret_cast<void*>(primary_context_state);
  return call(__func__, [] {});
}
cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }
cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}
cudaError_t cudaDeviceGetPCIBusId(char* id, int length, int device) {
  return call_without_context(
      __func__, [&] { static_cast<void>(std::snprintf(id, length, "0000:%02x:00.0", device)); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return call(__func__, [&] {
    if (device_in_use < 0) {
      device_in_use = current_device;
      *stream = &state().stream;
    } else {
      require_own_device();
      *stream = &state().side_stream;
    }
  });
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  require_own_stream(stream);
  return call(__func__, [] { wait_until(); });
}
cudaError_t cudaStreamQuery(cudaStream_t stream) {
  require_own_stream(stream);
  return query(__func__, std::numeric_limits<std::size_t>::max());
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return call(__func__, [&] { *event = &state().events.emplace_back(CUevent_st{current_device}); });
}
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return call(__func__, [&] {
    if (stream == &state().side_stream) state().side_position = event->position;
    for (auto& deliver : std::exchange(event->of_side, {})) queue(stream, std::move(deliver));
  });
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  require(event->device == device_in_use, "an event must be of its stream's device");
  if (stream == &state().side_stream)
    return call(__func__, [&] { event->of_side = std::exchange(state().side_results, {}); });
  require_own_stream(stream);
  return call(__func__, [&] { event->position = state().done + state().queued.size(); });
}
cudaError_t cudaEventQuery(cudaEvent_t event) { return query(__func__, event->position); }
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t /*start*/, cudaEvent_t end) {
  require(end->position <= state().done, "only an event that has passed has a time");
  *milliseconds = 0;
  return cudaSuccess;
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return call(__func__, [&] {
    if (event->position > state().done) wait_until(event->position);
  });
}

cudaError_t cudaMalloc(void** block, std::size_t bytes) {
  const Call current("");
  if (memory_in_use() + bytes > memory_limit()) return cudaErrorMemoryAllocation;
  return call(__func__, [&] {
    const auto& capture = state().capture;
    require(!capture || capture->mode == cudaStreamCaptureModeRelaxed, "only a relaxed capture may allocate");
    require_own_device();
    ++counts.allocations;
    *block = state().device.allocate(bytes);
  });
}
cudaError_t cudaFree(void* block) {
  return call(__func__, [&] {
    wait_until();
    state().device.free(block);
  });
}
cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return call(__func__, [&] {
    *total = memory_limit();
    *free = memory_limit() - memory_in_use();
  });
}

cudaError_t cudaHostAlloc(void** block, std::size_t bytes, unsigned /*flags*/) {
  return call(__func__, [&] { *block = state().pinned.allocate(bytes); });
}
cudaError_t cudaFreeHost(void* block) {
  require(!is_held_up, "freeing waits for the device, and would never end");
  return call(__func__, [&] { state().pinned.free(block); });
}
cudaError_t cudaHostGetDevicePointer(void** on_device, void* on_host, unsigned /*flags*/) {
  return call(__func__, [&] { *on_device = on_host; });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return call(__func__, [&] {
    if (kind != cudaMemcpyDeviceToHost) require_device_memory(to, bytes);
    if (kind != cudaMemcpyHostToDevice) require_device_memory(from, bytes);
    if (kind == cudaMemcpyHostToDevice) {
      require(state().pinned.holds(from, bytes), "an upload must come from pinned memory, or it may wait");
      counts.uploaded_bytes += bytes;
    }
    const auto apart = std::bit_cast<std::intptr_t>(to) - std::bit_cast<std::intptr_t>(from);
    require(std::cmp_greater_equal(std::abs(apart), bytes),
            "a copy's source and destination must not overlap");
    ++counts.launches;
    require(kind != cudaMemcpyDeviceToHost || !is_held_up, "a download blocks, and this one would never end");
    ++counts.copies;
    queue(stream, [=] { std::memcpy(to, from, bytes); }, true);
  });
}
cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t stream) {
  return call(__func__, [&] {
    require_device_memory(to, bytes);
    ++counts.launches;
    queue(stream, [=] { std::memset(to, value, bytes); }, true);
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  require_own_stream(stream);
  return call(__func__, [&] {
    require(!state().capture, "captures must not nest");
    state().capture = {{}, mode};
  });
}
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  require_own_stream(stream);
  const Call current("");
  auto capture = std::exchange(state().capture, std::nullopt);
  if (!capture) return cudaErrorIllegalState;
  return call(__func__, [&] { *graph = new CUgraph_st(std::move(*capture)); });
}
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return call(__func__, [&] { *executable = new CUgraphExec_st{graph->work}; });
}
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return call(__func__, [&] {
    ++counts.replays;
    for (const auto& work : executable->work) queue(stream, work);
  });
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return call(__func__, [&] { delete graph; });
}
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return call(__func__, [&] { delete executable; });
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
