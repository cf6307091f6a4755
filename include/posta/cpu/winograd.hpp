#pragma once

#include <algorithm>
#include <array>

#include "posta/cpu/gemm.hpp"
#include "posta/cpu/winograd_tiles.hpp"

// Convolution with 3 or 3×3 taps by Winograd's method, with a half or a quarter of the multiplications: tiles
// and weights are transformed to points, multiplied at each point, and transformed back.
namespace posta::detail::inline POSTA_FLAVOUR::cpu::winograd {

template <int Axes, class T>
class Convolution {
 public:
  explicit Convolution(const ConvPass<T>& pass)
      : pass_(pass),
        depth_(pass.weights.depth),
        columns_(pass.weights.columns),
        reader_(pass.source, depth_) {}

  void run() const {
    if (weights_dominate(reader_.tiling.count(), depth_, columns_)) return by_panels();
    by_blocks_of_tiles();
  }

 private:
  static constexpr int point_count = places<Axes>(points);
  static constexpr int taps = places<Axes>(3);
  static constexpr Index width = panel_width<T>;
  /// The rows of a panel of weights that are transformed together.
  static constexpr Index piece_rows = 1024 / width;

  /// A block is transformed, multiplied and transformed back while it stays in cache.
  void by_blocks_of_tiles() const {
    // Few channels leave room for more tiles, which spread the cost of starting each product.
    const Index block = Axes == 2 && depth_ + padded_ > 64 ? block_rows / 2 : block_rows;
    const MatrixStack<T> weights(point_count, panels_ * depth_ * width);
    for_ranges(panels_, grain_for(element_grain, taps * depth_ * width), [&](Index begin, Index end) {
      for (Index panel = begin; panel < end; ++panel) {
        for (Index row = 0; row < depth_; row += piece_rows)
          transform_weights(panel, row, weights.from() + (((panel * depth_) + row) * width));
      }
    });
    for_ranges(reader_.tiling.count(), grain_for(product_grain, point_count * depth_ * columns_),
               [&](Index begin, Index end) {
                 // Each point's product overwrites the factor of the point before.
                 const MatrixStack<T> work(point_count + 1, block * std::max(depth_, padded_));
                 for (Index first = begin; first < end; first += block) {
                   const Index count = std::min(block, end - first);
                   reader_.read_sources(pass_.source.data, depth_, first, first + count, work.from(1),
                                        depth_);
                   Lookahead ahead = look_ahead(first, count);
                   for (int point = 0; point < point_count; ++point) {
                     multiply_rows<T>({work.from(1)[point], count, depth_, depth_},
                                      {weights.from()[point], padded_, width, depth_ * width},
                                      {work.from()[point], padded_}, ahead);
                   }
                   write_results(first, first + count, work.from());
                 }
               });
  }

  void by_panels() const {
    const Index tiles = reader_.tiling.count();
    const MatrixStack<T> inputs(point_count, tiles * depth_);
    const MatrixStack<T> products(point_count, tiles * padded_);
    for_ranges(tiles, grain_for(element_grain, point_count * depth_), [&](Index begin, Index end) {
      reader_.read_sources(pass_.source.data, depth_, begin, end, inputs.from() + (begin * depth_), depth_);
    });
    for_ranges(
        panels_, grain_for(product_grain, point_count * tiles * depth_ * width), [&](Index begin, Index end) {
          const MatrixStack<T> piece(point_count, piece_rows * width);
          Lookahead no_lookahead;
          for (Index panel = begin; panel < end; ++panel) {
            for (Index row = 0; row < depth_; row += piece_rows) {
              transform_weights(panel, row, piece.from());
              for (int point = 0; point < point_count; ++point) {
                multiply_rows<T>(
                    {inputs.from()[point] + row, tiles, std::min(piece_rows, depth_ - row), depth_},
                    {piece.from()[point], std::min(width, padded_ - (panel * width)), width},
                    summing_into(products.from()[point] + (panel * width), padded_, row == 0), no_lookahead);
              }
            }
          }
        });
    for_ranges(tiles, grain_for(element_grain, point_count * columns_), [&](Index begin, Index end) {
      write_results(begin, end, products.from() + (begin * padded_));
    });
  }

  void transform_weights(Index panel, Index row, Strided<T> to) const {
    const Index rows = std::min(piece_rows, depth_ - row);
    alignas(cache_line) std::array<T, taps * piece_rows * width> packed;
    if (columns_ - (panel * width) < width) packed.fill(0);
    const Strided<T> of_taps{packed.data(), piece_rows * width};
    for (int tap = 0; tap < taps; ++tap)
      pass_.weights.copy_panel(tap, row, rows, panel * width, of_taps[tap]);
    transform_tile<TapsToPoints, Axes, T>(of_taps, to, rows * width);
  }

  /// Fetches this block's results, and the next block's sources.
  Lookahead look_ahead(Index first, Index count) const {
    const Tiling<Axes>& tiling = reader_.tiling;
    const Index sources = pass_.source.size();
    const Index results = pass_.source.result_pixels() * columns_;
    Lookahead ahead(point_count * tile_count<T>(count, padded_));
    ahead.add(pass_.source.data, tiling.reach(first + count, sources),
              tiling.reach(first + (2 * count), sources));
    look_ahead_to_output(ahead, pass_.epilogue, pass_.result, tiling.reach(first, results),
                         tiling.reach(first + count, results));
    return ahead;
  }

  void write_results(Index begin, Index end, Strided<T> products) const {
    constexpr int pixel_count = places<Axes>(4);
    const bool finishing = needs_finishing(pass_.epilogue);
    const auto scratch = allocate<T>(pixel_count * columns_);
    std::array<T*, pixel_count> pixels;
    for (int i = 0; i < pixel_count; ++i) pixels[i] = scratch.get() + (i * columns_);
    for (Index tile = begin; tile < end; ++tile, products = products + padded_) {
      const auto offsets = reader_.tiling.results(tile, columns_);
      if (!finishing) pixels = point_at(offsets, pass_.result, scratch.get());
      transform_tile<PointsToOutput, Axes, T>(products, pixels, columns_, pass_.epilogue.bias);
      if (finishing) finish<T>(pass_.epilogue, scratch.get(), pass_.result, offsets, columns_);
    }
  }

  const ConvPass<T>& pass_;
  Index depth_;
  Index columns_;
  Index padded_ = whole_vectors<T>(columns_);
  Index panels_ = ceil_div(columns_, width);
  TileReader<Axes, T> reader_;
};

/// The axes along which the method pays for this convolution: 2, 1 for a series, or 0 if it does not.
inline int useful_axes(const ConvGeometry& geometry) {
  const auto& [batch, in, out, y, x] = geometry;
  const Index pixels = batch * y.output * x.output;
  if (std::min(in, out) < 16 || pixels < 128 || x.taps != 3 || x.stride != 1 || y.stride != 1) return 0;
  // Tiles that hang far over the edges waste what the method saves.
  if (y.taps == 3) return 8 * Tiling<2>(batch, {y, false}, {x, false}).count() <= pixels ? 2 : 0;
  return y.taps == 1 && 3 * Tiling<1>(batch, {y, false}, {x, false}).count() <= pixels ? 1 : 0;
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu::winograd
