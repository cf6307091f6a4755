#include "posta/io/file.hpp"

#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <iterator>
#include <string>

#include "support/checks.hpp"
#include "support/files.hpp"

namespace {

namespace fs = std::filesystem;
using posta::FileError;
using posta::detail::read_file;
using posta::detail::write_file;

auto count_files(const test::Scratch& scratch) {
  return std::distance(fs::directory_iterator(scratch.folder()), fs::directory_iterator());
}

/// Makes writes fail part of the way, as on a full disk, while it lives.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &usual_);
    const rlimit lowered{.rlim_cur = bytes, .rlim_max = usual_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &lowered);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &usual_);
    static_cast<void>(std::signal(SIGXFSZ, handler_));
  }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;

 private:
  rlimit usual_{};
  void (*handler_)(int);
};

}  // namespace

TEST_CASE("a write replaces the whole file and leaves no other") {
  const test::Scratch scratch;
  std::string bytes;
  for (int i = 0; i < 40000; ++i) bytes += static_cast<char>(i % 251);
  const fs::path path = scratch.write("model", bytes);
  CHECK(read_file(path) == bytes);
  write_file(path, "short");
  CHECK(read_file(path) == "short");
  CHECK(count_files(scratch) == 1);
}

TEST_CASE("a write that fails leaves the old file and no other") {
  const test::Scratch scratch;
  const fs::path path = scratch.write("model", "old");
  // The smaller stays in the stream's buffer, and fails only when flushed.
  for (const std::size_t size : {100, 100000}) {
    const auto write_past_limit = [&] {
      const FileSizeLimit limit(10);
      write_file(path, std::string(size, 'x'));
    };
    CHECK(test::throws<FileError>(write_past_limit, {path.string(), "cannot write: File too large"}));
    CHECK(read_file(path) == "old");
    CHECK(count_files(scratch) == 1);
  }
}

TEST_CASE("a replaced file keeps its permissions") {
  const test::Scratch scratch;
  const fs::path path = scratch.write("model", "old");
  const fs::perms only_owner = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(path, only_owner);
  write_file(path, "new");
  CHECK(fs::status(path).permissions() == only_owner);
}

TEST_CASE("a write goes through a link, whether or not its target exists") {
  const test::Scratch scratch;
  fs::create_symlink("model", scratch / "latest");
  for (const std::string bytes : {"first", "second"}) {
    write_file(scratch / "latest", bytes);
    CHECK(fs::is_symlink(scratch / "latest"));
    CHECK(read_file(scratch / "model") == bytes);
  }
}

TEST_CASE("a path that cannot be used is named with the cause") {
  const test::Scratch scratch;
  const fs::path lost = scratch / "absent/model";
  fs::create_symlink("loop", scratch / "loop");
  CHECK(test::throws<FileError>([&] { read_file(lost); }, {lost.string(), "cannot open: No such file"}));
  CHECK(test::throws<FileError>([&] { write_file(lost, "x"); }, {lost.string(), "cannot write: No such"}));
  CHECK(test::throws<FileError>([&] { read_file(scratch.folder()); }, {"Is a directory"}));
  CHECK(test::throws<FileError>([&] { write_file(scratch.folder(), "x"); }, {"not a regular file"}));
  CHECK(test::throws<FileError>([&] { write_file(scratch / "loop", "x"); }, {"links form a loop"}));
  CHECK(count_files(scratch) == 1);
}
