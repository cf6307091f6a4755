#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "posta/data/image_dataset.hpp"
#include "posta/imaging/image_store.hpp"
#include "posta/imaging/pair_reading.hpp"

// Needs zlib and stb_image.

namespace posta {
namespace detail {

/// The ids of a sample's images in a store.
struct StoredPair {
  Index input = 0;
  Index target = 0;
  std::optional<Index> mask{};

  static StoredPair add(ImageStore& store, const Tensor<float>& input, const Tensor<float>& target,
                        const Tensor<float>& mask) {
    StoredPair pair{.input = store.add(input), .target = store.add(target)};
    if (mask.defined()) pair.mask = store.add(mask);
    return pair;
  }

  Sample crop(const ImageStore& store, const Window& window) const {
    const Index scale = store.shape(target)[0] / store.shape(input)[0];
    const Window scaled{window.top * scale, window.left * scale, window.height * scale, window.width * scale};
    return {.input = store.crop(input, window),
            .target = store.crop(target, scaled),
            .mask = mask ? store.crop(*mask, scaled) : Tensor<double>()};
  }
};

}  // namespace detail

/// A folder's input/, target/ and optional mask/, matched by name: pictures, .npy, or NIfTI with a row for
/// each axial slice. Values keep their own units. Safe from several threads; copies share what is loaded.
class PairedImages : public ImageDataset {
 public:
  /// Reads only headers. A file's pixels are read when they are first used.
  explicit PairedImages(const std::filesystem::path& folder) {
    detail::PairChecker checker;
    std::vector<detail::PairedFiles> pairs = detail::find_pairs(folder);
    for (detail::PairedFiles& files : pairs) checker.check(files);
    detail::tell_unused(folder, detail::files_of(pairs));
    for (detail::PairedFiles& files : pairs) {
      files.has_holes = checker.has_holes();
      const auto source = std::make_shared<Source>();
      source->files = files;
      for (Index slice = 0; slice < files.shape[0]; ++slice) rows_.push_back({source, slice});
    }
  }

  Index size() const override { return std::ssize(rows_); }
  bool is_thread_safe() const override { return true; }

  /// The files' name without its extension; for a volume, then a colon and the slice.
  std::string name(Index row) const override { return at(row).source->files.slice_name(at(row).slice); }

  Index group(Index row) const override { return row - at(row).slice; }
  Shape extent(Index row) const override { return detail::axes_of(at(row).source->files.shape, 1, 3); }

  Sample crop(Index row, const Window& window) const override {
    return stored(*at(row).source)[at(row).slice].crop(*store_, window);
  }

 private:
  struct Source {
    detail::PairedFiles files;
    /// Empty until the files are first used, and constant afterwards.
    std::vector<detail::StoredPair> slices;
    std::mutex loading;
  };

  struct Row {
    std::shared_ptr<Source> source;
    Index slice;
  };

  const Row& at(Index row) const {
    if (row < 0 || row >= size()) detail::fail<ShapeError>("PairedImages: no row ", row, " among ", size());
    return rows_[row];
  }

  const std::vector<detail::StoredPair>& stored(Source& source) const {
    const std::lock_guard lock(source.loading);
    if (source.slices.empty()) source.slices = load(source.files);
    return source.slices;
  }

  std::vector<detail::StoredPair> load(const detail::PairedFiles& files) const {
    const auto [inputs, targets, masks] = detail::read_pair(files);
    std::vector<detail::StoredPair> slices(files.shape[0]);
    for (Index i = 0; i < std::ssize(slices); ++i) {
      slices[i] = detail::StoredPair::add(*store_, detail::slice_of(inputs, i), detail::slice_of(targets, i),
                                          detail::slice_of(masks, i));
    }
    return slices;
  }

  std::vector<Row> rows_;
  std::shared_ptr<detail::ImageStore> store_ = std::make_shared<detail::ImageStore>();
};

}  // namespace posta
