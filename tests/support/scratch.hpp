#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "posta/io/file.hpp"

namespace test {

/// A folder that is removed, with all in it, when this goes.
class Scratch {
 public:
  Scratch() {
    static int made = 0;
    folder_ = std::filesystem::temp_directory_path() /
              posta::detail::text("posta-test-", posta::detail::process_id(), '-', made++);
    std::filesystem::create_directories(folder_);
  }
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path operator/(const std::string& name) const { return folder_ / name; }

  /// Returns the file's path.
  std::filesystem::path write(const std::string& name, std::string_view bytes) const {
    std::filesystem::path path = folder_ / name;
    std::filesystem::create_directories(path.parent_path());
    posta::detail::write_file(path, bytes);
    return path;
  }

 private:
  std::filesystem::path folder_;
};

}  // namespace test
