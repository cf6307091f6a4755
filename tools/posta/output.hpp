#pragma once

#include <csignal>
#include <cstdio>
#include <optional>
#include <posta/io/file.hpp>
#include <string>

#include "input.hpp"

namespace command {

/// Standard output, or a file that appears only once it is whole.
class Output {
 public:
  explicit Output(const std::string& path) {
    if (!path.empty() && path != "-") {
      file_.emplace(path);
    } else {
      // Nobody reads on after `head` has ended.
      static_cast<void>(std::signal(SIGPIPE, cli::end_by));
    }
  }

  void write(std::string_view bytes) {
    if (file_) return file_->write(bytes);
    if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size() || std::fflush(stdout) != 0)
      posta::detail::fail_in("standard output",
                             "cannot write: ", posta::detail::last_system_error().message());
  }

  void finish() {
    if (file_) file_->finish();
  }

 private:
  std::optional<posta::detail::ReplacingFile> file_;
};

}  // namespace command
