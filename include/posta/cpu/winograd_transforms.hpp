#pragma once

#include <array>
#include <numbers>
#include <type_traits>

#include "posta/cpu/simd.hpp"

// Winograd's F(4, 3): four outputs of a three-tap filter from six products, by evaluating polynomials at
// 0, ±a, ±b and infinity. With a = 1/√2 and b = √2 it rounds less than with the usual 1 and 2.
namespace posta::detail::inline POSTA_FLAVOUR::cpu::winograd {

inline constexpr int points = 6;
inline constexpr double b = std::numbers::sqrt2;
inline constexpr double a = 1 / b;

struct InputToPoints {
  static constexpr int from = 6;
  static constexpr int to = points;

  template <class V>
  static std::array<V, to> apply(const std::array<V, from>& d) {
    const V even_a = d[4] - (V(2) * d[2]);
    const V odd_a = d[3] - (V(2) * d[1]);
    const V even_b = d[4] - (V(0.5) * d[2]);
    const V odd_b = d[3] - (V(0.5) * d[1]);
    return {d[0] + d[4] - (V(2.5) * d[2]), even_a + (V(a) * odd_a), even_a - (V(a) * odd_a),
            even_b + (V(b) * odd_b),       even_b - (V(b) * odd_b), d[1] + d[5] - (V(2.5) * d[3])};
  }
};

/// This transform also divides by the product of each point's distances to the others.
struct TapsToPoints {
  static constexpr int from = 3;
  static constexpr int to = points;

  template <class V>
  static std::array<V, to> apply(const std::array<V, from>& g) {
    const V even_a = V(-2.0 / 3) * (g[0] + (V(0.5) * g[2]));
    const V odd_a = V(-2 * a / 3) * g[1];
    const V even_b = V(1.0 / 6) * (g[0] + (V(2) * g[2]));
    const V odd_b = V(b / 6) * g[1];
    return {g[0], even_a + odd_a, even_a - odd_a, even_b + odd_b, even_b - odd_b, g[2]};
  }
};

struct PointsToOutput {
  static constexpr int from = points;
  static constexpr int to = 4;

  template <class V>
  static std::array<V, to> apply(const std::array<V, from>& m) {
    const V even_a = m[1] + m[2];
    const V odd_a = V(a) * (m[1] - m[2]);
    const V even_b = m[3] + m[4];
    const V odd_b = V(b) * (m[3] - m[4]);
    return {m[0] + even_a + even_b, odd_a + odd_b, (V(0.5) * even_a) + (V(2) * even_b),
            m[5] + (V(0.5) * odd_a) + (V(2) * odd_b)};
  }
};

// The transposes of `PointsToOutput` and `TapsToPoints`, for a weight's gradient.

struct OutputToPoints {
  static constexpr int from = 4;
  static constexpr int to = points;

  template <class V>
  static std::array<V, to> apply(const std::array<V, from>& y) {
    const V even_a = y[0] + (V(0.5) * y[2]);
    const V odd_a = y[1] + (V(0.5) * y[3]);
    const V even_b = y[0] + (V(2) * y[2]);
    const V odd_b = y[1] + (V(2) * y[3]);
    return {y[0],
            even_a + (V(a) * odd_a),
            even_a - (V(a) * odd_a),
            even_b + (V(b) * odd_b),
            even_b - (V(b) * odd_b),
            y[3]};
  }
};

struct PointsToTaps {
  static constexpr int from = points;
  static constexpr int to = 3;

  template <class V>
  static std::array<V, to> apply(const std::array<V, from>& u) {
    const V even_a = V(-2.0 / 3) * (u[1] + u[2]);
    const V even_b = V(1.0 / 6) * (u[3] + u[4]);
    return {u[0] + even_a + even_b, (V(-2 * a / 3) * (u[1] - u[2])) + (V(b / 6) * (u[3] - u[4])),
            u[5] + (V(0.5) * even_a) + (V(2) * even_b)};
  }
};

/// The places in a tile with `side` along each of its one or two axes.
template <int Axes>
constexpr int places(int side) {
  return Axes == 2 ? side * side : side;
}

/// Transforms a tile along each axis. `from[place]` points at `channels` values, at least a vector's worth.
/// `store.at(channel)` gives a function that takes each result in turn.
template <class Transform, int Axes, class T, class From, class Store>
[[gnu::flatten, gnu::noinline]] void transform_tile(const From& from, Index channels, const Store& store) {
  using V = Simd<T>;
  constexpr int rows = Axes == 2 ? Transform::to : 1;
  for (Index next = 0; next < channels; next += V::lanes) {
    // The last vector overlaps the one before instead of running short.
    const Index channel = std::min(next, channels - V::lanes);
    std::array<std::array<V, Transform::from>, rows> half;
    unrolled<Transform::from>([&](int x) {
      if constexpr (Axes == 2) {
        std::array<V, Transform::from> column;
        unrolled<Transform::from>(
            [&](int y) { column[y] = V::load(from[(y * Transform::from) + x] + channel); });
        const auto done = Transform::apply(column);
        unrolled<rows>([&](int y) { half[y][x] = done[y]; });
      } else {
        half[0][x] = V::load(from[x] + channel);
      }
    });
    auto put = store.at(channel);
    unrolled<rows>([&](int y) {
      const auto done = Transform::apply(half[y]);
      unrolled<Transform::to>([&](int x) { put(done[x]); });
    });
  }
}

/// One line of the points that `TapsToPoints` gives, for `count` values in whole vectors.
template <int Axes, class Matrices>
[[gnu::flatten, gnu::noinline]] void transform_line(int line, const Matrices taps, Index count,
                                                    const Matrices to) {
  using V = Simd<std::remove_pointer_t<decltype(taps[0])>>;
  std::array<V, 3> shares;
  for (int y = 0; y < 3; ++y)
    shares[y] = TapsToPoints::apply<V>({V(y == 0 ? 1 : 0), V(y == 1 ? 1 : 0), V(y == 2 ? 1 : 0)})[line];
  for (Index at = 0; at < count; at += V::lanes) {
    std::array<V, 3> across;
    unrolled<3>([&](int x) {
      const auto tap = [&](int y) { return V::load(taps[(3 * y) + x] + at); };
      across[x] = Axes == 2
                      ? multiply_add(shares[2], tap(2), multiply_add(shares[1], tap(1), shares[0] * tap(0)))
                      : tap(0);
    });
    const auto done = TapsToPoints::apply(across);
    unrolled<points>([&](int x) { done[x].store(to[x] + at); });
  }
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu::winograd
