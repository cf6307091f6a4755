#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstring>
#include <numbers>

#include "posta/core/eigen.hpp"
#include "posta/core/shape.hpp"
#include "posta/kernels/scalar_math.hpp"

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

namespace packets = Eigen::internal;

#if defined(EIGEN_VECTORIZE_AVX512) || defined(__aarch64__)
inline constexpr int vector_registers = 32;
#else
inline constexpr int vector_registers = 16;
#endif

// Under -ffast-math the compiler cancels a sum that is there for its rounding.
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__)
inline constexpr bool sums_are_rounded = false;
#else
inline constexpr bool sums_are_rounded = true;
#endif

template <int Count, class Visit>
[[gnu::always_inline]] inline void unrolled(const Visit& visit) {
#pragma GCC unroll 8
  for (int i = 0; i < Count; ++i) visit(i);
}

template <class Packet>
Packet exact_sqrt(Packet x) {
  return packets::psqrt(x);
}

// On x86, Eigen 3.4 estimates a float's root, and the estimate differs between makers of processors.
#if defined(EIGEN_VECTORIZE_AVX512)
inline __m512 exact_sqrt(__m512 x) { return _mm512_maskz_sqrt_ps(0xffff, x); }
#elif defined(EIGEN_VECTORIZE_AVX)
inline __m256 exact_sqrt(__m256 x) { return _mm256_sqrt_ps(x); }
#elif defined(EIGEN_VECTORIZE_SSE2)
inline __m128 exact_sqrt(__m128 x) { return _mm_sqrt_ps(x); }
#endif

// Declared only for `decltype`, since g++ warns wherever a vector type is written as a template's argument.
template <class Packet>
typename packets::unpacket_traits<Packet>::integer_packet integers_like(Packet packet);

// The first `count` lanes, fewer than all; a load leaves the others 0. Memory beyond them is not touched.
template <class Packet, class T>
Packet load_first(const T* source, Index count) {
  std::array<T, packets::unpacket_traits<Packet>::size> values{};
  for (Index lane = 0; lane < std::ssize(values); ++lane) values[lane] = lane < count ? source[lane] : T(0);
  return packets::ploadu<Packet>(values.data());
}

template <class Packet, class T>
void store_first(T* destination, Packet packet, Index count) {
  std::array<T, packets::unpacket_traits<Packet>::size> values{};
  packets::pstoreu(values.data(), packet);
  const T* source = values.data();
#pragma GCC unroll 4
  for (Index piece = std::ssize(values) / 2; piece > 0; piece /= 2) {
    if ((count & piece) == 0) continue;
    std::memcpy(destination, source, piece * sizeof(T));
    destination += piece;
    source += piece;
  }
}

#if defined(EIGEN_VECTORIZE_AVX512)
template <>
inline __m512 load_first(const float* source, Index count) {
  return _mm512_maskz_loadu_ps((1U << count) - 1, source);
}
inline void store_first(float* destination, __m512 packet, Index count) {
  _mm512_mask_storeu_ps(destination, (1U << count) - 1, packet);
}
#elif defined(EIGEN_VECTORIZE_AVX2)
// AVX2's masked store is slow on AMD processors, so only the load has a form of its own.
template <>
inline __m256 load_first(const float* source, Index count) {
  const __m256i lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
  return _mm256_maskload_ps(source, _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count)), lanes));
}
#endif

/// The widest vector of `T` that the build allows: the one wrapper of Eigen's packet layer.
template <class T>
class Simd {
  using Traits = packets::packet_traits<T>;
  using Packet = typename Traits::type;

 public:
  static constexpr Index lanes = Traits::size;

  /// The outcome of a comparison, lane by lane.
  struct Mask {
    Packet bits;
  };

  Simd() = default;
  explicit Simd(double value) : packet_(packets::pset1<Packet>(static_cast<T>(value))) {}

  static Simd broadcast(const T* source) { return wrap(packets::pset1<Packet>(*source)); }
  static Simd load(const T* source) { return wrap(packets::ploadu<Packet>(source)); }
  void store(T* destination) const { packets::pstoreu(destination, packet_); }

  /// The first `count` lanes; the rest are 0.
  static Simd load(const T* source, Index count) { return wrap(load_first<Packet>(source, count)); }
  void store(T* destination, Index count) const { store_first(destination, packet_, count); }

  std::array<T, lanes> to_array() const {
    std::array<T, lanes> values{};
    store(values.data());
    return values;
  }

  /// Transposes a square of `lanes` by `lanes`.
  [[gnu::flatten]] static void transpose(const T* source, Index source_stride, T* destination,
                                         Index destination_stride) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"  // About any vector type as a template argument.
    packets::PacketBlock<Packet, lanes> block;
#pragma GCC diagnostic pop
#pragma GCC unroll 16
    for (Index i = 0; i < lanes; ++i) block.packet[i] = load(source + (i * source_stride)).packet_;
    packets::ptranspose(block);
#pragma GCC unroll 16
    for (Index i = 0; i < lanes; ++i) wrap(block.packet[i]).store(destination + (i * destination_stride));
  }

  friend Simd operator+(Simd a, Simd b) { return wrap(packets::padd(a.packet_, b.packet_)); }
  friend Simd operator-(Simd a, Simd b) { return wrap(packets::psub(a.packet_, b.packet_)); }
  friend Simd operator*(Simd a, Simd b) { return wrap(packets::pmul(a.packet_, b.packet_)); }
  friend Simd operator/(Simd a, Simd b) { return wrap(packets::pdiv(a.packet_, b.packet_)); }
  friend Simd operator-(Simd a) { return wrap(packets::pnegate(a.packet_)); }
  friend Simd multiply_add(Simd a, Simd b, Simd c) {
    return wrap(packets::pmadd(a.packet_, b.packet_, c.packet_));
  }

  friend Mask operator<(Simd a, Simd b) { return {packets::pcmp_lt(a.packet_, b.packet_)}; }
  friend Mask operator<=(Simd a, Simd b) { return {packets::pcmp_le(a.packet_, b.packet_)}; }
  friend Mask operator==(Simd a, Simd b) { return {packets::pcmp_eq(a.packet_, b.packet_)}; }
  friend Mask operator>(Simd a, Simd b) { return b < a; }
  friend Mask is_nan(Simd a) { return {packets::pcmp_lt_or_nan(a.packet_, a.packet_)}; }
  friend Simd select(Mask mask, Simd a, Simd b) {
    return wrap(packets::pselect(mask.bits, a.packet_, b.packet_));
  }

  /// A NaN in `x` stays.
  friend Simd at_least(Simd floor, Simd x) { return wrap(packets::pmax(x.packet_, floor.packet_)); }

  friend T sum_of_lanes(Simd x) { return packets::predux(x.packet_); }

  friend Simd abs(Simd x) { return wrap(packets::pabs(x.packet_)); }
  friend Simd sqrt(Simd x) { return wrap(exact_sqrt(x.packet_)); }

  friend Simd exp(Simd x) {
    if constexpr (Traits::HasExp)
      return wrap(packets::pexp(x.packet_));
    else
      return x.each_lane([](T value) { return std::exp(value); });
  }

  /// Twice as fast as `exp`, but clamps x to the range where a float's exponential is finite and normal. For
  /// functions, such as the sigmoid, that have levelled off by then.
  friend Simd bounded_exp(Simd x) {
    if constexpr (std::same_as<T, float> && (lanes > 1) && sums_are_rounded) {
      using Integers = decltype(integers_like(Packet()));
      x = wrap(packets::pmin(packets::pmax(x.packet_, Simd(-87).packet_), Simd(88).packet_));
      // exp(x) = 2^n exp(r). Adding 1.5 * 2^23 rounds to a whole number, and leaves it in the lowest bits.
      const Simd shift(0x1.8p23 + 127);
      const Simd shifted = multiply_add(x, Simd(std::numbers::log2e), shift);
      const Simd n = shifted - shift;
      const Simd r =
          multiply_add(n, Simd(0.693359375 - std::numbers::ln2), multiply_add(n, Simd(-0.693359375), x));
      Simd series(1.0 / 720);
      unrolled<6>([&](int i) {
        series = multiply_add(series, r, Simd(std::array{1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1.0, 1.0}[i]));
      });
      const auto exponent =
          packets::plogical_shift_left<23>(packets::preinterpret<Integers>(shifted.packet_));
      return series * wrap(packets::preinterpret<Packet>(exponent));
    } else {
      return exp(x);
    }
  }

  friend Simd log(Simd x) {
    if constexpr (Traits::HasLog)
      return wrap(packets::plog(x.packet_));
    else
      return x.each_lane([](T value) { return std::log(value); });
  }

  friend Simd sin(Simd x) {
    return x.each_lane([](T value) { return std::sin(value); });
  }
  friend Simd cos(Simd x) {
    return x.each_lane([](T value) { return std::cos(value); });
  }

  friend Simd tanh(Simd x) {
    if constexpr (Traits::HasTanh) {
      return wrap(packets::ptanh(x.packet_));
    } else {
      // Near 0 the quotient loses its precision, and Taylor's series takes over.
      const Simd fall = exp(Simd(-2) * abs(x));
      const Simd size = (Simd(1) - fall) / (Simd(1) + fall);
      const Simd square = x * x;
      Simd series(62.0 / 2835);
      for (const double term : {-17.0 / 315, 2.0 / 15, -1.0 / 3, 1.0})
        series = multiply_add(series, square, Simd(term));
      return select(abs(x) < Simd(0.04), x * series, select(x < Simd(0), -size, size));
    }
  }

  // The quotient cancels the rounding of 1 + x.
  friend Simd log1p(Simd x) {
    const Simd rounded = Simd(1) + x;
    return select(rounded == Simd(1), x, log(rounded) * (x / (rounded - Simd(1))));
  }

  friend Simd pow(Simd base, Simd exponent) {
    const auto exponents = exponent.to_array();
    return base.each_lane(
        [&exponents, lane = 0](T value) mutable { return std::pow(value, exponents[lane++]); });
  }

  friend Simd normal_cdf(Simd x) {
    if constexpr (std::same_as<T, double>) {
      return x.each_lane([](T value) { return math::normal_cdf(value); });
    } else {
      // Abramowitz and Stegun's 26.2.17, whose error of 7.5e-8 is that of a float near 1.
      const Simd t = Simd(1) / multiply_add(Simd(0.2316419), abs(x), Simd(1));
      Simd series = multiply_add(t, Simd(1.330274429), Simd(-1.821255978));
      series = multiply_add(t, series, Simd(1.781477937));
      series = multiply_add(t, series, Simd(-0.356563782));
      series = multiply_add(t, series, Simd(0.319381530));
      const Simd tail = t * series * math::normal_density(x);
      return select(x < Simd(0), tail, Simd(1) - tail);
    }
  }

 private:
  static Simd wrap(Packet packet) {
    Simd vector;
    vector.packet_ = packet;
    return vector;
  }

  template <class Function>
  Simd each_lane(Function function) const {
    auto values = to_array();
    for (T& value : values) value = function(value);
    return load(values.data());
  }

  Packet packet_;
};

/// Calls `use(at)` for each whole vector of `length` values, and `use(at, count)` for any remainder.
template <class T, class Use>
[[gnu::always_inline]] inline void for_vectors(Index length, const Use& use) {
  Index at = 0;
  for (; at + Simd<T>::lanes <= length; at += Simd<T>::lanes) use(at);
  if (at < length) use(at, length - at);
}

/// For runs too short to be worth a call to memcpy.
template <class T>
[[gnu::always_inline]] inline void copy_values(const T* source, Index length, T* destination) {
  for_vectors<T>(length, [=](Index at, auto... count) {
    Simd<T>::load(source + at, count...).store(destination + at, count...);
  });
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu
