#pragma once

#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <memory>
#include <span>
#include <string>

#include "posta/io/file.hpp"

namespace posta::detail {

/// An open TIFF file. libtiff's errors become exceptions, and its warnings, of unknown tags, are dropped.
class TiffFile {
 public:
  explicit TiffFile(const Path& path) : path_(path), file_(nullptr, TIFFClose) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                               TIFFOpenOptionsFree);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep_message, &error_);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), keep_message, nullptr);
    file_.reset(TIFFOpenExt(path.string().c_str(), "rm", options.get()));
    require(file_ != nullptr);
  }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return file_.get(); }
  const Path& path() const { return path_; }

  void require(bool succeeded) const {
    if (!succeeded) fail_in(path_, "cannot read the TIFF file: ", error_.empty() ? "it is corrupt" : error_);
  }

  /// False after the last.
  bool next_page() const {
    if (TIFFLastDirectory(get()) != 0) return false;
    require(TIFFReadDirectory(get()) != 0);
    return true;
  }

  /// A tag of the current page that is one `Number`.
  template <class Number>
  Number number(std::uint32_t tag, Number otherwise) const {
    TIFFGetField(get(), tag, &otherwise);
    return otherwise;
  }

  /// A tag that is a list, or text. Empty if the page lacks it.
  template <class Item>
  std::span<const Item> list(std::uint32_t tag) const {
    const TIFFField* field = TIFFFindField(get(), tag, TIFF_ANY);
    const Item* items = nullptr;
    std::uint32_t count = 0;
    std::uint16_t short_count = 0;
    if (field == nullptr || TIFFDataWidth(TIFFFieldDataType(field)) != sizeof(Item)) return {};
    if (TIFFFieldPassCount(field) == 0) {
      if (TIFFFieldDataType(field) == TIFF_ASCII && TIFFGetField(get(), tag, &items) != 0 && items != nullptr)
        count = std::strlen(reinterpret_cast<const char*>(items));
    } else if (TIFFFieldSetGetCountSize(field) == 2) {
      TIFFGetField(get(), tag, &short_count, &items);
    } else {
      TIFFGetField(get(), tag, &count, &items);
    }
    return {items, items == nullptr ? 0 : count + short_count};
  }

  std::string words(std::uint32_t tag) const {
    const std::span<const char> letters = list<char>(tag);
    return {letters.begin(), std::ranges::find(letters, '\0')};
  }

 private:
  [[gnu::format(printf, 4, 0)]] static int keep_message(TIFF* /*file*/, void* kept, const char* /*module*/,
                                                        const char* format, va_list values) {
    std::array<char, 200> message{};
    if (kept != nullptr && std::vsnprintf(message.data(), message.size(), format, values) > 0)
      *static_cast<std::string*>(kept) = message.data();
    return 1;
  }

  Path path_;
  std::string error_;
  std::unique_ptr<TIFF, void (*)(TIFF*)> file_;
};

}  // namespace posta::detail
