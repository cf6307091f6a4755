#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <functional>
#include <posta/posta.hpp>
#include <string>
#include <vector>

namespace bench {

inline double milliseconds_for(const std::function<void()>& action, posta::Index calls,
                               posta::Device device) {
  const auto start = std::chrono::steady_clock::now();
  for (posta::Index call = 0; call < calls; ++call) action();
  posta::synchronize(device);
  const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
  // Ranks must agree on when to stop.
  return broadcast_from(posta::detail::current_ranks(), 0, taken.count());
}

/// The median time of a call over `seconds`, after warming up. Calls go in groups, long enough for the clock
/// and to hide the wait for a GPU.
inline double milliseconds_a_call(const std::function<void()>& action, double seconds,
                                  posta::Device device = posta::Device::cpu) {
  milliseconds_for(action, 3, device);
  posta::Index calls = 1;
  while (milliseconds_for(action, calls, device) < (device == posta::Device::cpu ? 0.1 : 20)) calls *= 2;
  std::vector<double> times;
  for (double spent = 0; spent < seconds * 1e3 || times.size() < 3; spent += times.back())
    times.push_back(milliseconds_for(action, calls, device));
  std::ranges::sort(times);
  return times[times.size() / 2] / static_cast<double>(calls);
}

/// The most memory that this process has held.
inline double peak_megabytes() {
  // Linux's own count of the same includes what the parent process held.
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (double kibibytes = 0; word == "VmHWM:" && status >> kibibytes) return kibibytes * 1024 / 1e6;
  }
  throw posta::Error("measuring memory needs Linux's /proc/self/status");
}

/// One core's multiply-adds with nothing to wait for, in GFLOP/s.
inline double peak_gflops(double seconds) {
  using V = posta::detail::cpu::Simd<float>;
  constexpr int chains = 12;
  constexpr int rounds = 10'000;
  std::vector<float> memory(chains * V::lanes, 0.5F);
  const auto spin = [&] {
    const V factor = V::load(memory.data());
    std::array<V, chains> sums;
#pragma GCC unroll 12
    for (int i = 0; i < chains; ++i) sums[i] = V::load(&memory[i * V::lanes]);
    for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
      for (int i = 0; i < chains; ++i) sums[i] = multiply_add(sums[i], factor, V(0.25));
    }
#pragma GCC unroll 12
    for (int i = 0; i < chains; ++i) sums[i].store(&memory[i * V::lanes]);
  };
  return 2e-6 * chains * rounds * V::lanes / milliseconds_a_call(spin, seconds);
}

/// One row through the `mlp` workload's network as a saved model, in the data's units. It trains on
/// enough rows to fill a summary for `novelty`.
inline double milliseconds_a_row(double seconds, bool novelty) {
  posta::Random random;
  const auto inputs = posta::Tensor<double>::normal({10'000, 13}, random);
  const auto path = std::filesystem::temp_directory_path() /
                    posta::detail::text("posta-bench-", posta::detail::process_id(), ".safetensors");
  posta::fit(posta::Mlp{.activation = posta::Activation::relu}, inputs,
             posta::Tensor<double>::normal({10'000}, random), {.epochs = 1, .novelty = novelty})
      .save(path);
  const auto model = posta::load<float, posta::Mlp>(path);
  std::filesystem::remove(path);
  const posta::Values row = slice(inputs, 0, 0, 1);
  std::array<double, 1> mean{};
  std::array<double, 1> sigma{};
  return milliseconds_a_call([&] { model.predict_into(row, mean, sigma); }, seconds);
}

}  // namespace bench
