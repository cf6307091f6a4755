#pragma once

#ifdef __CUDACC__
// Marks the element functors that the CPU and a GPU share.
#define POSTA_HOST_DEVICE __host__ __device__
// Before a loop of fixed length, keeps the arrays that it indexes in a GPU's registers.
#define POSTA_UNROLL _Pragma("unroll")
#else
#define POSTA_HOST_DEVICE
#define POSTA_UNROLL
#endif

#ifdef __GNUC__
// After a lambda's parameters, where [[gnu::...]] would mean its type.
#define POSTA_FLATTEN __attribute__((flatten))
#define POSTA_ALWAYS_INLINE __attribute__((always_inline))
// Into the second level of cache.
#define POSTA_PREFETCH(address) __builtin_prefetch(address, 0, 2)
#else
#define POSTA_FLATTEN
#define POSTA_ALWAYS_INLINE
#define POSTA_PREFETCH(address) static_cast<void>(address)
#endif

// In place of `inline`, on an internal function that takes long to compile. As a template, posta::compiled
// can hold its only copy.
#define POSTA_COMPILED_ONCE \
  template <class = void>   \
  [[gnu::noinline]]

#if defined(__SANITIZE_ADDRESS__)
#define POSTA_ADDRESS_SANITIZER
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define POSTA_ADDRESS_SANITIZER
#endif
#endif

#ifdef _OPENMP
#define POSTA_WITH_THREADING(instruction_set) instruction_set##_openmp
#else
#define POSTA_WITH_THREADING(instruction_set) instruction_set##_serial
#endif

// The inline namespace of the code that compiler flags change. Its callers are shared among files, so a
// program must still be built with one set of flags; cpu/build_advice.hpp reports a mix.
#if defined(EIGEN_DONT_VECTORIZE)
#define POSTA_FLAVOUR POSTA_WITH_THREADING(scalar)
#elif defined(__AVX512F__)
#define POSTA_FLAVOUR POSTA_WITH_THREADING(avx512)
#elif defined(__AVX2__) && (defined(__FMA__) || defined(_MSC_VER))
#define POSTA_FLAVOUR POSTA_WITH_THREADING(avx2)
#elif defined(__AVX__)
#define POSTA_FLAVOUR POSTA_WITH_THREADING(avx)
#else
#define POSTA_FLAVOUR POSTA_WITH_THREADING(baseline)
#endif
