#pragma once

#include <algorithm>
#include <atomic>
#include <exception>
#include <functional>

#ifdef _OPENMP
#include <omp.h>
#endif

#include "posta/core/config.hpp"
#include "posta/core/function_ref.hpp"
#include "posta/core/recycling.hpp"
#include "posta/core/shape.hpp"

namespace posta {
namespace detail {
inline std::atomic<int> requested_threads{0};
/// How many MPI ranks may run on this process's cores.
inline std::atomic<int> ranks_on_same_cores{1};
}  // namespace detail

/// Limits posta's own threads and leaves the host's OpenMP settings alone. 0 restores OpenMP's default.
inline void set_num_threads(int count) {
  if (count < 0 || count > 1024) detail::fail("set_num_threads: ", count, " is not between 0 and 1024");
  detail::requested_threads = count;
}

inline namespace POSTA_FLAVOUR {

/// The threads that a kernel called from here may use: 1 without OpenMP and inside a parallel region.
inline int num_threads() {
#ifdef _OPENMP
  if (omp_in_parallel() != 0) return 1;
  const int requested = detail::requested_threads;
  return requested > 0 ? requested : std::max(omp_get_max_threads() / detail::ranks_on_same_cores, 1);
#else
  return 1;
#endif
}

}  // namespace POSTA_FLAVOUR

namespace detail::inline POSTA_FLAVOUR {

/// Into how many parts `count` items divide, when a thread is worth waking for `grain` of them.
inline Index part_count(Index count, Index grain) {
  return count < 2 * grain ? 1 : std::min<Index>(count / std::max<Index>(grain, 1), num_threads());
}

inline void run_parts(Index count, Index parts, FunctionRef<void(Index, Index)> body) {
  Scratch<std::exception_ptr> errors(parts);
#ifdef _OPENMP
  // A smaller team would have OpenMP end the spare threads, and start them again for the next.
  const int team = num_threads();
#pragma omp parallel for num_threads(team) schedule(static, 1)
#endif
  for (Index part = 0; part < parts; ++part) {
    try {
      body(count * part / parts, count * (part + 1) / parts);
    } catch (...) {
      errors[part] = std::current_exception();
    }
  }
  for (const auto& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

/// Calls `body(begin, end)` on ranges that together cover 0 to `count`, and carries exceptions out.
template <class Body>
void parallel_for(Index count, Index grain, const Body& body) {
  if (count <= 0) return;
  const Index parts = part_count(count, grain);
  if (parts > 1) {
    run_parts(count, parts, body);
  } else {
    body(Index{0}, count);
  }
}

}  // namespace detail::inline POSTA_FLAVOUR
}  // namespace posta
