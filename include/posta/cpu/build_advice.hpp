#pragma once

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "posta/core/config.hpp"

namespace posta::detail {

/// Prints a note about how the program was built, unless POSTA_QUIET is set.
inline bool print_build_note(const char* note) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): posta never writes the environment
  return std::getenv("POSTA_QUIET") == nullptr &&
         std::fprintf(stderr, "posta: this program was built %s. POSTA_QUIET=1 hides this note.\n", note) > 0;
}

/// Each flavour in the program calls this at start-up. The linker keeps one copy of each function that calls
/// kernels, so with several flavours the order of the files decides which kernels run.
inline bool register_flavour(const char* name) noexcept {
  static const char* first = nullptr;
  static bool reported = false;
  if (first == nullptr) first = name;
  if (reported || std::strcmp(first, name) == 0) return true;
  std::array<char, 256> note{};
  static_cast<void>(
      std::snprintf(note.data(), note.size(),
                    "with different instruction sets or threading in its files (%s and %s), so the link "
                    "order decides which run; give every file the same -march and -fopenmp",
                    first, name));
  print_build_note(note.data());
  return reported = true;
}

}  // namespace posta::detail

namespace posta::detail::inline POSTA_FLAVOUR::cpu {

#define POSTA_QUOTE(name) #name
#define POSTA_QUOTE_EXPANDED(name) POSTA_QUOTE(name)
inline const bool is_registered = register_flavour(POSTA_QUOTE_EXPANDED(POSTA_FLAVOUR));
#undef POSTA_QUOTE_EXPANDED
#undef POSTA_QUOTE

/// What makes this build slow on this machine, or null.
inline const char* build_fault() {
#if defined(__GNUC__) && !defined(__OPTIMIZE__)
  return "without optimisation, which is about 30 times slower; compile it with -O2 -march=native";
#elif defined(__GNUC__) && defined(__x86_64__)
#if !defined(__AVX2__) || !defined(__FMA__) || defined(EIGEN_DONT_VECTORIZE)
  const bool unused = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#elif !defined(__AVX512F__)
  const bool unused = __builtin_cpu_supports("avx512f");
#else
  const bool unused = false;
#endif
  return unused ? "without this machine's vector instructions, which is up to 5 times slower; compile it "
                  "with -march=native"
                : nullptr;
#else
  return nullptr;
#endif
}

/// Prints the fault the first time it is called.
inline void advise_on_build() {
  [[maybe_unused]] static const bool printed = build_fault() != nullptr && print_build_note(build_fault());
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu
