#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "posta/core/config.hpp"
#include "posta/core/shape.hpp"

namespace posta {
namespace detail {

/// Draw number `counter` of the stream `key`, by SplitMix64's mixing function. Any draw can be made at any
/// time on any device, which is what lets runs repeat and resume.
POSTA_HOST_DEVICE constexpr std::uint64_t random_bits(std::uint64_t key, std::uint64_t counter) {
  std::uint64_t bits = key + ((counter + 1) * 0x9e3779b97f4a7c15U);
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31U);
}

POSTA_HOST_DEVICE constexpr std::uint64_t fork_key(std::uint64_t key, std::uint64_t label) {
  return random_bits(random_bits(~key, label), 0);
}

POSTA_HOST_DEVICE constexpr double unit_interval(std::uint64_t bits) {
  return static_cast<double>(static_cast<std::int64_t>(bits >> 11U)) * 0x1p-53;
}

}  // namespace detail

/// A stream of random numbers that depends on its seed alone. Copies repeat the same draws.
class Random {
 public:
  explicit Random(std::uint64_t seed = 0) : key_(detail::random_bits(seed, 0)) {}

  /// An independent stream for each label, whatever has been drawn from this one.
  Random fork(std::uint64_t label) const { return Random(detail::fork_key(key_, label)); }

  std::uint64_t bits() { return detail::random_bits(key_, counter_++); }

  double uniform(double low = 0, double high = 1) {
    return low + ((high - low) * detail::unit_interval(bits()));
  }

  double normal(double mean = 0, double sigma = 1) {
    if (const auto spare = std::exchange(spare_normal_, std::nullopt)) return mean + (sigma * *spare);
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    const double angle = uniform(0, 2 * std::numbers::pi);
    spare_normal_ = radius * std::sin(angle);
    return mean + (sigma * radius * std::cos(angle));
  }

  /// One of 0 to `count` - 1.
  Index index(Index count) {
    if (count < 1) detail::fail("Random::index: nothing to choose from among ", count);
    return static_cast<Index>(bits() % static_cast<std::uint64_t>(count));
  }

  /// 0 to `count` - 1, shuffled.
  std::vector<Index> permutation(Index count) {
    std::vector<Index> order(detail::checked_size({count}));
    std::iota(order.begin(), order.end(), 0);
    for (Index last = count - 1; last > 0; --last) std::swap(order[last], order[index(last + 1)]);
    return order;
  }

 private:
  std::uint64_t key_;
  std::uint64_t counter_ = 0;
  std::optional<double> spare_normal_;
};

namespace detail {

/// What the library draws for. One seed gives each purpose an independent stream.
enum class Purpose : std::uint8_t { split, weights, shuffle, training_samples, fixed_samples, dropout };

inline Random stream_for(Purpose purpose, std::uint64_t seed) {
  // Counted down from the top, away from the small labels that users fork with.
  return Random(seed).fork(~static_cast<std::uint64_t>(purpose));
}

}  // namespace detail
}  // namespace posta
