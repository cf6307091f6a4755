#pragma once

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

#include "posta/core/error.hpp"
#include "posta/core/platform.hpp"

namespace posta::detail {

using Path = std::filesystem::path;

template <class... Parts>
[[noreturn]] void fail_in(const Path& path, const Parts&... parts) {
  fail<FileError>(path.string(), ": ", parts...);
}

struct CloseFile {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using OpenFile = std::unique_ptr<std::FILE, CloseFile>;

inline std::error_code last_system_error() { return {errno, std::generic_category()}; }

inline std::string read_file(const Path& path) {
  const OpenFile file(std::fopen(path.string().c_str(), "rb"));
  if (!file) fail_in(path, "cannot open: ", last_system_error().message());
  std::string bytes;
  std::array<char, 1 << 14> chunk{};
  while (std::feof(file.get()) == 0) {
    const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get());
    if (std::ferror(file.get()) != 0) fail_in(path, "cannot read: ", last_system_error().message());
    bytes.append(chunk.data(), count);
  }
  return bytes;
}

/// Where a chain of links ends, whether or not a file is there yet.
inline Path link_target(const Path& path) {
  constexpr int most_links = 40;
  Path target = path;
  for (int followed = 0; followed <= most_links; ++followed) {
    std::error_code not_a_link;
    const Path next = std::filesystem::read_symlink(target, not_a_link);
    if (not_a_link) return target;
    target = target.parent_path() / next;
  }
  fail_in(path, "cannot write: its links form a loop");
}

inline std::error_code write_and_sync(const Path& path, std::string_view bytes,
                                      const std::filesystem::file_status& replaced) {
  const OpenFile file(std::fopen(path.string().c_str(), "wb"));
  // Some file systems have no permissions to set.
  std::error_code ignored;
  if (file && std::filesystem::exists(replaced))
    std::filesystem::permissions(path, replaced.permissions(), ignored);
  const bool written = file && std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() &&
                       std::fflush(file.get()) == 0 && sync_to_disk(file.get());
  return written ? std::error_code() : last_system_error();
}

/// Writes aside, syncs and renames, so that a crash or a full disk leaves the old file whole.
inline void write_file(const Path& path, std::string_view bytes) {
  namespace fs = std::filesystem;
  static std::atomic<unsigned> writes{0};
  std::error_code error;
  // Renaming would replace a link, or a device, instead of writing to it.
  const Path target = link_target(path);
  const fs::file_status replaced = fs::status(path, error);
  if (fs::exists(replaced) && !fs::is_regular_file(replaced))
    fail_in(path, "cannot write: not a regular file");
  const Path aside = text(target.string(), '.', process_id(), '-', writes++, ".partial");
  error = write_and_sync(aside, bytes, replaced);
  if (!error) fs::rename(aside, target, error);
  if (!error) return;
  std::error_code ignored;
  fs::remove(aside, ignored);
  fail_in(path, "cannot write: ", error.message());
}

}  // namespace posta::detail
