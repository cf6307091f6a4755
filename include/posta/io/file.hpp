#pragma once

#include <algorithm>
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

inline OpenFile open_to_read(const Path& path) {
  OpenFile file(std::fopen(path.string().c_str(), "rb"));
  if (!file) fail_in(path, "cannot open: ", last_system_error().message());
  return file;
}

/// The next `most` bytes, or fewer at the end.
inline std::string read_bytes(std::FILE* file, const Path& path, std::size_t most) {
  std::string bytes;
  std::array<char, 1 << 14> chunk{};
  while (bytes.size() < most && std::feof(file) == 0) {
    const std::size_t count = std::fread(chunk.data(), 1, std::min(chunk.size(), most - bytes.size()), file);
    if (std::ferror(file) != 0) fail_in(path, "cannot read: ", last_system_error().message());
    bytes.append(chunk.data(), count);
  }
  return bytes;
}

POSTA_COMPILED_ONCE std::string read_file(const Path& path) {
  return read_bytes(open_to_read(path).get(), path, std::string::npos);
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

/// Taken before long work, so that two runs do not end by writing one file.
class Claim {
 public:
  explicit Claim(const Path& path) : Claim(path, std::filesystem::absolute(link_target(path))) {}

 private:
  Claim(const Path& path, const Path& target)
      : mark_(target.parent_path().string().c_str(),
              static_cast<int>(std::hash<std::string>()(target.filename().string()) % 0x7fff'ffff)) {
    if (mark_.is_shared())
      fail_in(path, "another run is about to write this file; let it end, or choose another name");
  }

  FolderMark mark_;
};

/// The temporary files that are being written, where a signal handler can find them.
inline std::array<std::atomic<const char*>, 16> partial_files{};

/// For a program that a signal is about to end. The library itself handles none.
inline void remove_partial_files() {
  for (auto& slot : partial_files) {
    if (const char* name = slot.exchange(nullptr)) static_cast<void>(std::remove(name));
  }
}

/// Writes, syncs and renames a temporary file, so that a crash or a full disk leaves the old file whole.
class ReplacingFile {
 public:
  // Renaming would replace a link, or a device, instead of writing to it.
  explicit ReplacingFile(const Path& path) : path_(path), target_(link_target(path)) {
    namespace fs = std::filesystem;
    static std::atomic<unsigned> writes{0};
    std::error_code ignored;
    const fs::file_status replaced = fs::status(path, ignored);
    if (fs::exists(replaced) && !fs::is_regular_file(replaced))
      fail_in(path, "cannot write: not a regular file");
    temporary_ = text(target_.string(), '.', process_id(), '-', writes++, ".partial");
    file_.reset(std::fopen(temporary_.c_str(), "wb"));
    require(file_ != nullptr);
    exchange_in_list(nullptr, temporary_.c_str());
    // Some file systems have no permissions to set.
    if (fs::exists(replaced)) fs::permissions(temporary_, replaced.permissions(), ignored);
  }
  ReplacingFile(const ReplacingFile&) = delete;
  ReplacingFile& operator=(const ReplacingFile&) = delete;

  ~ReplacingFile() {
    file_.reset();
    std::error_code ignored;
    std::filesystem::remove(temporary_, ignored);
    exchange_in_list(temporary_.c_str(), nullptr);
  }

  void write(std::string_view bytes) {
    require(std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
  }

  void finish() {
    require(std::fflush(file_.get()) == 0 && sync_to_disk(file_.get()));
    file_.reset();
    std::error_code error;
    std::filesystem::rename(temporary_, target_, error);
    if (error) fail_in(path_, "cannot write: ", error.message());
  }

 private:
  static void exchange_in_list(const char* old, const char* name) {
    for (auto& slot : partial_files) {
      if (const char* expected = old; slot.compare_exchange_strong(expected, name)) return;
    }
  }

  void require(bool succeeded) const {
    if (!succeeded) fail_in(path_, "cannot write: ", last_system_error().message());
  }

  Path path_;
  Path target_;
  std::string temporary_;
  OpenFile file_;
};

POSTA_COMPILED_ONCE void write_file(const Path& path, std::string_view bytes) {
  ReplacingFile file(path);
  file.write(bytes);
  file.finish();
}

}  // namespace posta::detail
