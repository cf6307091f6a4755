#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <deque>
#include <filesystem>
#include <limits>
#include <mutex>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "posta/data/image_dataset.hpp"
#include "posta/io/file.hpp"

namespace posta::detail {

inline void require_window(const char* operation, const Window& window, const Shape& image) {
  if (window.top >= 0 && window.left >= 0 && window.height >= 0 && window.width >= 0 &&
      window.height <= image[0] - window.top && window.width <= image[1] - window.left)
    return;
  fail<ShapeError>(operation, ": a window of ", Shape{window.height, window.width}, " at ",
                   Shape{window.top, window.left}, " does not lie within an image of ", image);
}

/// A file with no name, so that it is deleted however the program ends. Safe from several threads.
class SpillFile {
 public:
  /// Returns where the bytes start.
  Index append(std::span<const char> bytes) {
    const std::lock_guard lock(mutex_);
    if (!file_) open();
    if (std::fseek(file_.get(), size_, SEEK_SET) != 0 ||
        std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size())
      give_up("write", last_system_error());
    const Index start = size_;
    size_ += std::ssize(bytes);
    return start;
  }

  void read(Index start, std::span<char> bytes) const {
    const std::lock_guard lock(mutex_);
    if (std::fseek(file_.get(), start, SEEK_SET) != 0 ||
        std::fread(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size())
      give_up("read", last_system_error());
  }

 private:
  // std::tmpfile ignores TMPDIR, and its folder may itself be in memory.
  void open() {
    std::error_code error;
    const Path folder = std::filesystem::temp_directory_path(error);
    if (error) give_up("create", error);
    const Path path = folder / text("posta-images-", process_id(), '-', std::random_device()());
    file_.reset(std::fopen(path.string().c_str(), "w+bx"));
    if (!file_) give_up("create", last_system_error());
    std::filesystem::remove(path, error);
    static_cast<void>(std::setvbuf(file_.get(), nullptr, _IONBF, 0));
  }

  [[noreturn]] static void give_up(const char* action, std::error_code error) {
    fail<FileError>("cannot ", action,
                    " the temporary file for images that do not fit in memory: ", error.message(),
                    "; TMPDIR chooses its folder");
  }

  OpenFile file_;
  Index size_ = 0;
  mutable std::mutex mutex_;
};

/// Keeps images [height, width, channels] in the fewest bytes that lose nothing: in memory up to a budget,
/// and past that in a temporary file. Safe from several threads.
class ImageStore {
 public:
  explicit ImageStore(Index budget_bytes = Index{2} << 30) : room_(budget_bytes) {}

  /// Returns the image's id. Ids count from 0.
  Index add(const Tensor<float>& image) {
    if (image.rank() != 3)
      fail<ShapeError>("ImageStore: an image is [height, width, channels], not ", image.shape());
    Entry entry = packed(image);
    if (!take_room(std::ssize(entry.bytes))) {
      entry.spilled_at = spill_.append(entry.bytes);
      entry.bytes = std::vector<char>();
    }
    const std::lock_guard lock(mutex_);
    entries_.push_back(std::move(entry));
    return std::ssize(entries_) - 1;
  }

  Index size() const {
    const std::lock_guard lock(mutex_);
    return std::ssize(entries_);
  }

  /// How many bytes are left of the budget for memory.
  Index room() const {
    const std::lock_guard lock(mutex_);
    return room_;
  }

  Shape shape(Index id) const { return entry_for(id).shape; }

  Tensor<double> crop(Index id, const Window& window) const {
    const Entry& entry = entry_for(id);
    require_window("crop", window, entry.shape);
    if (entry.value_bytes == 1) return unpacked<std::uint8_t>(entry, window);
    if (entry.value_bytes == 2) return unpacked<std::uint16_t>(entry, window);
    return unpacked<float>(entry, window);
  }

 private:
  struct Entry {
    Shape shape;
    Index value_bytes = 0;
    /// What a stored number is divided by.
    float divisor = 1;
    std::vector<char> bytes{};
    std::optional<Index> spilled_at{};
  };

  /// Empty unless each value is exactly some `Level` over `divisor`.
  template <class Level>
  static std::optional<Entry> as_levels(const Tensor<float>& image, float divisor) {
    const auto level_of = [divisor](float value) {
      constexpr float highest = std::numeric_limits<Level>::max();
      const float above = (value * divisor) + 0.5F;
      return static_cast<Level>(above > 0 ? std::min(above, highest) : 0);
    };
    const std::span<const float> values = image.values();
    if (!std::ranges::all_of(values, [&](float value) { return level_of(value) / divisor == value; }))
      return std::nullopt;
    Entry entry{image.shape(), sizeof(Level), divisor, std::vector<char>(values.size() * sizeof(Level))};
    char* bytes = entry.bytes.data();
    for (const float value : values) {
      const Level level = level_of(value);
      std::memcpy(bytes, &level, sizeof(Level));
      bytes += sizeof(Level);
    }
    return entry;
  }

  /// Tries two divisors: a picture's values are fractions of the highest level, and a scanner's are whole.
  static Entry packed(const Tensor<float>& image) {
    for (const float divisor : {255.0F, 1.0F}) {
      if (auto entry = as_levels<std::uint8_t>(image, divisor)) return std::move(*entry);
    }
    for (const float divisor : {65535.0F, 1.0F}) {
      if (auto entry = as_levels<std::uint16_t>(image, divisor)) return std::move(*entry);
    }
    const auto* bytes = reinterpret_cast<const char*>(image.data());
    return {image.shape(), sizeof(float), 1, std::vector<char>(bytes, bytes + image.values().size_bytes())};
  }

  template <class Level>
  Tensor<double> unpacked(const Entry& entry, const Window& window) const {
    const Index channels = entry.shape[2];
    const Index row_size = window.width * channels;
    const float divisor = entry.divisor;
    auto image = Tensor<double>::empty({window.height, window.width, channels});
    std::vector<char> from_file(entry.spilled_at ? row_size * sizeof(Level) : 0);
    for (Index y = 0; y < window.height; ++y) {
      const Index start = (((window.top + y) * entry.shape[1]) + window.left) * channels * sizeof(Level);
      if (entry.spilled_at) spill_.read(*entry.spilled_at + start, from_file);
      const char* bytes = entry.spilled_at ? from_file.data() : entry.bytes.data() + start;
      double* row = image.data() + (y * row_size);
      for (Index i = 0; i < row_size; ++i) {
        Level level{};
        std::memcpy(&level, bytes + (i * sizeof(Level)), sizeof(Level));
        row[i] = level / divisor;
      }
    }
    return image;
  }

  bool take_room(Index bytes) {
    const std::lock_guard lock(mutex_);
    if (bytes > room_) return false;
    room_ -= bytes;
    return true;
  }

  /// An entry never changes or moves, so it can be read without the lock.
  const Entry& entry_for(Index id) const {
    const std::lock_guard lock(mutex_);
    if (id < 0 || id >= std::ssize(entries_))
      fail<ShapeError>("ImageStore: no image ", id, " among ", entries_.size());
    return entries_[id];
  }

  Index room_;
  std::deque<Entry> entries_;
  SpillFile spill_;
  mutable std::mutex mutex_;
};

}  // namespace posta::detail
