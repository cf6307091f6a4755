#pragma once

#include <cstdio>
#include <filesystem>
#include <posta/io/file.hpp>
#include <string>
#include <vector>

#include "input.hpp"

namespace command {

/// Finds before any work what would stop the result from being written, or would cost the user a file.
inline void require_writable(const std::string& path, const Names& other_files) {
  namespace fs = std::filesystem;
  if (path.empty()) return;
  std::error_code ignored;
  for (const std::string& other : other_files) {
    if (other == path || fs::equivalent(path, other, ignored))
      throw cli::UsageError(path + " is named twice, and would be overwritten");
  }
  const posta::detail::ReplacingFile never_finished(path);
}

/// Standard output, or a file that appears only once it is whole.
class Output {
 public:
  explicit Output(const std::string& path) {
    if (!path.empty() && path != "-") file_.emplace(path);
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
