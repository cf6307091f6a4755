#pragma once

// The only calls in posta that standard C++ cannot make.

#include <cstdio>

#ifdef _WIN32
#include <io.h>
#include <process.h>
#else
#include <unistd.h>
#endif

namespace posta::detail {

#ifdef _WIN32
inline bool sync_to_disk(std::FILE* file) { return _commit(_fileno(file)) == 0; }
inline bool is_terminal(std::FILE* file) { return _isatty(_fileno(file)) != 0; }
inline int process_id() { return _getpid(); }
#else
inline bool sync_to_disk(std::FILE* file) { return fsync(fileno(file)) == 0; }
inline bool is_terminal(std::FILE* file) { return isatty(fileno(file)) != 0; }
inline int process_id() { return getpid(); }
#endif

}  // namespace posta::detail
