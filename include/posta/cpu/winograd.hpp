#pragma once

#include <algorithm>
#include <array>
#include <limits>

#include "posta/cpu/gemm.hpp"
#include "posta/cpu/winograd_tiles.hpp"

// Convolution with 3 or 3×3 taps by Winograd's method, with a half or a quarter of the multiplications: tiles
// and weights are transformed to points, multiplied at each point, and transformed back.
namespace posta::detail::inline POSTA_FLAVOUR::cpu::winograd {

/// The destination of a tile's last transform: its pixels, through an epilogue with at most a ReLU.
template <class T, class Offsets>
struct Ending {
  using V = Simd<T>;

  const Epilogue<T>& epilogue;
  T* result;
  const Offsets& offsets;

  auto at(Index channel) const {
    const V bias = epilogue.bias == nullptr ? V(0) : V::load(epilogue.bias + channel);
    const V floor(epilogue.activation == Activation::relu ? 0 : -std::numeric_limits<double>::infinity());
    return [=, &grid = offsets, to = result, slope = epilogue.slope, residual = epilogue.residual,
            place = 0](V product) mutable {
      const Index offset = grid[place++] + channel;
      if (offset < 0) return;
      V y = at_least(floor, product + bias);
      if (slope != nullptr) math::Relu{}.slope(y).store(slope + offset);
      if (residual != nullptr) y = y + V::load(residual + offset);
      y.store(to + offset);
    };
  }
};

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
  static constexpr int lines = point_count / points;
  static constexpr Index width = panel_width<T>;
  /// The rows of a panel of weights that are transformed together.
  static constexpr Index piece_rows = 1024 / width;

  /// A block is transformed, multiplied and transformed back while it stays in cache.
  void by_blocks_of_tiles() const {
    // Few channels leave room for more tiles, which spread the cost of starting each product.
    const Index block = Axes == 2 && depth_ + padded_ > 64 ? 3 * tile_rows : block_rows;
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
                   reader_.read_sources(pass_.source.data, depth_, first, first + count, work.from(1));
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
      reader_.read_sources(pass_.source.data, depth_, begin, end, inputs.from() + (begin * depth_));
    });
    for_ranges(panels_ * lines, grain_for(product_grain, points * tiles * depth_ * width),
               [&](Index begin, Index end) { multiply_lines(begin, end, inputs.from(), products.from()); });
    for_ranges(tiles, grain_for(element_grain, point_count * columns_), [&](Index begin, Index end) {
      write_results(begin, end, products.from() + (begin * padded_));
    });
  }

  /// Each item is one line of points for one panel, so that its transformed weights stay in cache.
  void multiply_lines(Index begin, Index end, Strided<T> inputs, Strided<T> products) const {
    const Index tiles = reader_.tiling.count();
    const MatrixStack<T> of_taps(taps, depth_ * width);
    const Index piece = std::min<Index>(depth_, 128);
    const MatrixStack<T> weights(points, piece * width);
    for (Index item = begin; item < end; ++item) {
      const Index column = item / lines * width;
      const int line = static_cast<int>(item % lines);
      if (item == begin || line == 0) pack_taps(column, 0, depth_, of_taps.from());
      Lookahead ahead(points * step_count<T>(tiles, depth_, width));
      const int next = (line + 1) % lines * points;
      ahead.add(inputs[next], 0, points * inputs.stride);
      for (Index row = 0; row < depth_; row += piece) {
        const Index rows = std::min(piece, depth_ - row);
        transform_line<Axes>(line, of_taps.from() + (row * width), rows * width, weights.from());
        for (int point = line * points; point < (line + 1) * points; ++point) {
          multiply_rows<T>({inputs[point] + row, tiles, rows, depth_},
                           {weights.from()[point % points], std::min(width, padded_ - column), width},
                           summing_into(products[point] + column, padded_, row == 0), ahead);
        }
      }
    }
  }

  void pack_taps(Index column, Index row, Index rows, Strided<T> to) const {
    for (int tap = 0; tap < taps; ++tap) {
      if (columns_ - column < width) std::fill_n(to[tap], rows * width, T(0));
      pass_.weights.copy_panel(tap, row, rows, column, to[tap]);
    }
  }

  void transform_weights(Index panel, Index row, Strided<T> to) const {
    const Index rows = std::min(piece_rows, depth_ - row);
    alignas(cache_line) std::array<T, taps * piece_rows * width> packed;
    const Strided<T> of_taps{packed.data(), piece_rows * width};
    pack_taps(panel * width, row, rows, of_taps);
    transform_tile<TapsToPoints, Axes, T>(of_taps, rows * width, to);
  }

  /// Fetches this block's results, and the next block's sources.
  Lookahead look_ahead(Index first, Index count) const {
    const Tiling<Axes>& tiling = reader_.tiling;
    const Index sources = pass_.source.size();
    const Index results = pass_.source.result_pixels() * columns_;
    Lookahead ahead(point_count * step_count<T>(count, depth_, padded_));
    ahead.add(pass_.source.data, tiling.reach(first + count, sources),
              tiling.reach(first + (2 * count), sources));
    look_ahead_to_output(ahead, pass_.epilogue, pass_.result, tiling.reach(first, results),
                         tiling.reach(first + count, results));
    return ahead;
  }

  void write_results(Index begin, Index end, Strided<T> products) const {
    const Epilogue<T>& epilogue = pass_.epilogue;
    const bool is_simple = epilogue.activation == Activation::none || epilogue.activation == Activation::relu;
    const auto scratch = allocate<T>(places<Axes>(4) * columns_);
    reader_.tiling.for_results(begin, end, columns_, [&]<class Offsets>(Index tile, const Offsets& offsets) {
      const Strided<T> own = products + (tile * padded_);
      if (is_simple) {
        transform_tile<PointsToOutput, Axes, T>(own, columns_,
                                                Ending<T, Offsets>{epilogue, pass_.result, offsets});
      } else {
        Offsets packed;
        for (Index i = 0; i < std::ssize(packed.down); ++i) packed.down[i] = 4 * i * columns_;
        for (Index i = 0; i < 4; ++i) packed.across[i] = i * columns_;
        transform_tile<PointsToOutput, Axes, T>(own, columns_,
                                                Ending<T, Offsets>{{epilogue.bias}, scratch.get(), packed});
        std::array<Index, Offsets::size> listed;
        for (int i = 0; i < Offsets::size; ++i) listed[i] = std::max(offsets[i], nowhere);
        finish<T>(epilogue, scratch.get(), pass_.result, listed, columns_);
      }
    });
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
  if (std::min(in, out) < 16 || pixels < (y.taps == 3 ? 64 : 128) || x.taps != 3 || x.stride != 1 ||
      y.stride != 1)
    return 0;
  // Tiles that hang far over the edges waste what the method saves.
  if (y.taps == 3) return 8 * Tiling<2>(batch, {y, false}, {x, false}).count() <= pixels ? 2 : 0;
  return y.taps == 1 && 3 * Tiling<1>(batch, {y, false}, {x, false}).count() <= pixels ? 1 : 0;
}

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu::winograd
