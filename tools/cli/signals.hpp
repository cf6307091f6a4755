#pragma once

#include <csignal>
#include <posta/io/file.hpp>

// How the project's programs end when they are told to.
namespace cli {

/// Ends the program as the signal would have, but leaves no unfinished file.
inline void end_by(int signal) {
  posta::detail::remove_partial_files();
  static_cast<void>(std::signal(signal, SIG_DFL));
  static_cast<void>(std::raise(signal));
}

/// A signal that is ignored, as under nohup, stays so.
inline void handle(int signal, void (*handler)(int)) {
  if (std::signal(signal, handler) == SIG_IGN) static_cast<void>(std::signal(signal, SIG_IGN));
}

/// Messages are not worth the work, so a closed pipe ends no program.
inline void set_usual_signals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ})
    handle(signal, end_by);
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
}

}  // namespace cli
