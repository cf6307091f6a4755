#pragma once

#include <cmath>
#include <limits>
#include <stdexcept>

#include "posta/core/config.hpp"
#include "posta/core/text.hpp"

namespace posta {

/// The base of everything posta throws. A message starts with the operation or the file.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Shapes, axes or indices that do not fit the operation.
struct ShapeError : Error {
  using Error::Error;
};

/// A file that is missing, malformed or cannot be written.
struct FileError : Error {
  using Error::Error;
};

/// Values that cannot be used: NaN, an empty split, a sigma that is not positive.
struct DataError : Error {
  using Error::Error;
};

/// Training reached a loss, gradient or prediction that is not finite.
struct DivergenceError : Error {
  using Error::Error;
};

namespace detail {

template <class Exception>
[[noreturn, gnu::cold, gnu::noinline]] void throw_printed(std::initializer_list<Printable> parts) {
  throw Exception(printed(parts));
}

template <class Exception = Error, class... Parts>
[[noreturn, gnu::cold]] void fail(const Parts&... parts) {
  throw_printed<Exception>({Printable(parts)...});
}

/// Throws unless low <= value < high.
inline void require_within(const char* owner, const char* name, double value, double low,
                           double high = std::numeric_limits<double>::infinity()) {
  if (value >= low && value < high) return;
  fail(owner, ": ", name, " must be at least ", low, std::isinf(high) ? "" : text(" and below ", high),
       ", not ", value);
}

}  // namespace detail
}  // namespace posta
