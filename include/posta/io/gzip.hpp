#pragma once

#include <zlib.h>

#include <algorithm>
#include <array>
#include <limits>
#include <memory>
#include <string>
#include <string_view>

#include "posta/io/file.hpp"

namespace posta::detail {

/// Reads a file that may be gzipped, a piece at a time, so that a false size in a header cannot cause a
/// huge allocation.
class GzipReader {
 public:
  explicit GzipReader(const Path& path) : GzipReader(path, gzopen(path.string().c_str(), "rb")) {}

  static GzipReader of_standard_input() { return {"standard input", gzdopen(0, "rb")}; }

  const Path& path() const { return path_; }

  /// The next `most` bytes, or fewer at the end.
  std::string read(std::size_t most = std::numeric_limits<std::size_t>::max()) {
    std::string bytes;
    std::array<char, 1 << 16> chunk{};
    while (bytes.size() < most) {
      const auto wanted = static_cast<unsigned>(std::min(chunk.size(), most - bytes.size()));
      const int count = gzread(file_.get(), chunk.data(), wanted);
      require_good();
      if (count <= 0) break;
      bytes.append(chunk.data(), count);
    }
    return bytes;
  }

 private:
  GzipReader(const Path& path, gzFile file) : path_(path), file_(file, gzclose) {
    if (!file_) fail_in(path, "cannot open: ", last_system_error().message());
  }

  void require_good() const {
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO) fail_in(path_, "cannot read: ", last_system_error().message());
    if (status == Z_BUF_ERROR) fail_in(path_, "the gzip file is truncated");
    if (status != Z_OK) fail_in(path_, "the gzip file is corrupt");
  }

  Path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

}  // namespace posta::detail
