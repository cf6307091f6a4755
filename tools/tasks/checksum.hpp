#pragma once

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <posta/train/agreement.hpp>
#include <string>
#include <vector>

namespace task {

/// Of a file, or of those in a folder, whatever their names. It reads only the ends of a large file, which is
/// quick, and where compressed formats keep their own checksums.
inline std::string checksum_of(const std::filesystem::path& path) {
  namespace fs = std::filesystem;
  constexpr std::uintmax_t end_size = 1U << 18U;
  std::vector<fs::path> files{path};
  std::error_code error;
  for (fs::recursive_directory_iterator entry(path, error), end; entry != end; entry.increment(error)) {
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else {
      files.push_back(entry->path());
    }
  }
  std::ranges::sort(files);
  posta::detail::Fingerprint fingerprint;
  for (const fs::path& file : files) {
    const std::uintmax_t size = fs::file_size(file, error);
    if (error) continue;
    fingerprint.add(size);
    std::ifstream stream(file, std::ios::binary);
    std::string bytes(std::min(size, end_size), '\0');
    for (const std::uintmax_t start : {std::uintmax_t{0}, size - bytes.size()}) {
      stream.seekg(static_cast<std::streamoff>(start)).read(bytes.data(), std::ssize(bytes));
      for (const unsigned char byte : bytes) fingerprint.add(byte);
    }
  }
  return fingerprint.hex();
}

}  // namespace task
