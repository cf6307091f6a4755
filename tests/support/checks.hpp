#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <limits>
#include <string>
#include <vector>

#include "posta/core/parallel.hpp"
#include "posta/tensor/tensor.hpp"

namespace test {

inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double infinity = std::numeric_limits<double>::infinity();

template <class T>
std::vector<T> to_vector(const posta::Tensor<T>& tensor) {
  const auto host = tensor.to(posta::Device::cpu);
  return {host.values().begin(), host.values().end()};
}

/// The largest difference, relative to the largest expected magnitude or to 1. Infinite if the shapes differ
/// or a value is NaN.
template <class A, class B>
double gap(const posta::Tensor<A>& actual, const posta::Tensor<B>& expected) {
  if (actual.shape() != expected.shape()) return infinity;
  const auto found = to_vector(actual);
  const auto wanted = to_vector(expected);
  double scale = 1;
  double largest = 0;
  for (std::size_t i = 0; i < found.size(); ++i) {
    const double difference = std::abs(static_cast<double>(found[i]) - static_cast<double>(wanted[i]));
    if (std::isnan(difference)) return infinity;
    largest = std::max(largest, difference);
    scale = std::max(scale, std::abs(static_cast<double>(wanted[i])));
  }
  return largest / scale;
}

/// The `gap` that rounding explains in a short computation.
template <class T>
inline constexpr double rounding = sizeof(T) == sizeof(float) ? 1e-5 : 1e-12;

/// Whether `action` throws an `Exception` whose message holds each of `words`. For CHECK.
template <class Exception = posta::Error>
bool throws(const auto& action, std::initializer_list<std::string> words) {
  try {
    action();
  } catch (const Exception& error) {
    const std::string message = error.what();
    const bool complete = std::ranges::all_of(
        words, [&](const std::string& word) { return message.find(word) != std::string::npos; });
    if (!complete) MESSAGE("the message was: ", message);
    return complete;
  }
  return false;
}

/// Sets posta's thread count while it lives.
class Threads {
 public:
  explicit Threads(int count) { posta::set_num_threads(count); }
  ~Threads() { posta::detail::requested_threads = 0; }
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
};

}  // namespace test
