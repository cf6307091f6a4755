#pragma once

#include <array>

#include "posta/cuda/epilogue.hpp"
#include "posta/cuda/meeting.hpp"
#include "posta/cuda/patches.hpp"

// A matrix product in tiles, with a layer's prologue and epilogue inside it. A block brings a slab of each
// factor into shared memory, and fetches the next while it multiplies.

namespace posta::detail::cuda {

inline constexpr int tile_threads = 128;
inline constexpr int slab_depth = 16;

/// A factor of a product. Its lines either run along the sum, or across it.
template <class T, bool AlongSum, bool IsGradient = false>
struct Operand {
  Patches patches{};
  const T* values = nullptr;
  /// Only for a gradient, as in a `Prologue`.
  const T* saved = nullptr;
  ThroughActivation activation{};
  /// Only across the sum: a last row of ones, whose product is the other factor's sum.
  bool has_ones = false;

  POSTA_HOST_DEVICE int depth() const { return AlongSum ? patches.width() : patches.lines(); }
  POSTA_HOST_DEVICE int side() const { return AlongSum ? patches.lines() : patches.width(); }
};

/// A slab in shared memory is [depth, side]. One more pack in each line spreads a column over the banks.
template <int Side>
inline constexpr int slab_line = (Side / lanes) + 1;

/// A thread's share of a slab, on its way from global to shared memory.
template <class T, bool AlongSum, bool IsGradient, int Side>
class Fetched {
  using Source = Operand<T, AlongSum, IsGradient>;

 public:
  /// Uses nothing that it loads, so that the thread need not wait.
  __device__ void fetch(const Source& from, int first_side, int first_depth) {
    each([&](int turn, int side, int depth) {
      const int line = AlongSum ? first_side + side : first_depth + depth;
      const int at = AlongSum ? first_depth + depth : first_side + side;
      values_[turn] = from.patches.load(from.values, line, at);
      if (IsGradient && from.saved != nullptr) saved_[turn] = from.patches.load(from.saved, line, at);
    });
  }

  __device__ void stash(const Source& from, int first_side, Pack<T>* slab) const {
    each([&](int turn, int side, int depth) {
      Pack<T> values = values_[turn];
      if (IsGradient && from.saved != nullptr)
        values = Run{0, lanes}.map(from.activation, values, saved_[turn]);
      Pack<T>* place = slab + (depth * slab_line<Side>)+(side / lanes);
      Run{0, lanes}.each([&](int lane) {
        if (AlongSum) place[lane * slab_line<Side>][side % lanes] = values[lane];
        if (!AlongSum && from.has_ones && first_side + side + lane == from.side()) values[lane] = 1;
      });
      if (!AlongSum) *place = values;
    });
  }

 private:
  static constexpr int packs = Side * slab_depth / lanes;
  static constexpr int turns = (packs + tile_threads - 1) / tile_threads;

  template <class Use>
  __device__ static void each(const Use& use) {
    constexpr int in_line = (AlongSum ? slab_depth : Side) / lanes;
    POSTA_UNROLL
    for (int turn = 0; turn < turns; ++turn) {
      const int pack = (turn * tile_threads) + static_cast<int>(threadIdx.x % tile_threads);
      const int line = pack / in_line;
      const int at = pack % in_line * lanes;
      if (pack < packs) use(turn, AlongSum ? line : at, AlongSum ? at : line);
    }
  }

  std::array<Pack<T>, turns> values_{};
  std::array<Pack<T>, turns> saved_{};
};

template <int Side, class T, bool AlongSum, bool IsGradient>
__device__ Fetched<T, AlongSum, IsGradient, Side> fetched_from(
    const Operand<T, AlongSum, IsGradient>& /*source*/) {
  return {};
}

POSTA_HOST_DEVICE constexpr int tile_rows(int columns) { return columns == 16 ? 128 : 64; }

template <class T>
struct Slabs {
  std::array<Pack<T>, slab_depth * slab_line<128>> left;
  std::array<Pack<T>, slab_depth * slab_line<64>> right;
  bool is_last;
};

/// output [left's side, right's side], after the epilogue.
template <class T, class Left, class Right>
struct TiledProduct {
  using Shared = Slabs<T>;
  static constexpr int most_threads = tile_threads;

  Left left{};
  Right right{};
  T* output = nullptr;
  Epilogue<T> epilogue{};
  /// Receives the product of the left factor's ones.
  T* last_row = nullptr;

  // Set by `plan`.
  int tile_columns = 0;
  int depth_of_part = 0;
  Index blocks = 0;
  Meeting<T> meeting{};

  POSTA_HOST_DEVICE int rows() const { return left.side() + (left.has_ones ? 1 : 0); }

  /// Returns memory that must be kept until the launch. The plan depends on the shape alone, as the result
  /// then does.
  [[nodiscard]] std::shared_ptr<Pack<T>> plan(bool is_second = false) {
    constexpr Index enough_blocks = 256;
    const auto count_tiles = [&] {
      return ceil_div(rows(), tile_rows(tile_columns)) * ceil_div(right.side(), tile_columns);
    };
    // A meeting costs about as much as eight slabs.
    const Index slabs = ceil_div(left.depth(), slab_depth);
    const Index most_parts = std::max<Index>(slabs / 8, 1);
    tile_columns = right.side() <= 16 ? 16 : 64;
    const bool wastes_half = (right.side() - 1) % 64 < 32 && right.side() < 256;
    if (tile_columns == 64 && (wastes_half || 2 * count_tiles() * most_parts < enough_blocks))
      tile_columns = 32;
    const Index tiles = count_tiles();
    depth_of_part = static_cast<int>(
        slab_depth * ceil_div(slabs, std::clamp<Index>(enough_blocks / tiles, 1, most_parts)));
    meeting = {static_cast<int>(ceil_div(left.depth(), depth_of_part)), tile_threads};
    blocks = tiles * meeting.parts;
    return meeting.prepare(tiles, tile_rows(tile_columns) * tile_columns / lanes / tile_threads, is_second);
  }

  __device__ void operator()(Index block, Index /*blocks*/, Shared& shared) const {
    if (tile_columns == 16) return compute<16>(static_cast<int>(block), shared);
    if (tile_columns == 32) return compute<32>(static_cast<int>(block), shared);
    compute<64>(static_cast<int>(block), shared);
  }

 private:
  /// A thread's part of a tile is a few rows of one pack each.
  template <int Columns>
  __device__ void compute(int block, Shared& shared) const {
    constexpr int rows_in_tile = tile_rows(Columns);
    constexpr int own_rows = rows_in_tile * Columns / lanes / tile_threads;
    const int tile = block / meeting.parts;
    const int part = block % meeting.parts;
    const int tiles_across = (right.side() + Columns - 1) / Columns;
    const int first_row = tile / tiles_across * rows_in_tile;
    const int first_column = tile % tiles_across * Columns;
    const int row = static_cast<int>(threadIdx.x / (Columns / lanes)) * own_rows;
    const int column = static_cast<int>(threadIdx.x % (Columns / lanes)) * lanes;
    const bool has_part = first_row + row < rows() && first_column + column < right.side();

    std::array<Pack<T>, own_rows> sums{};
    auto of_left = fetched_from<rows_in_tile>(left);
    auto of_right = fetched_from<Columns>(right);
    const int begin = part * depth_of_part;
    const int end = std::min(begin + depth_of_part, left.depth());
    for (int next = begin;; next += slab_depth) {
      if (next < end) {
        of_left.fetch(left, first_row, next);
        of_right.fetch(right, first_column, next);
      }
      if (next > begin && has_part)
        multiply<rows_in_tile, Columns>(&shared.left[row / lanes], &shared.right[column / lanes], sums);
      if (next >= end) break;
      __syncthreads();
      of_left.stash(left, first_row, shared.left.data());
      of_right.stash(right, first_column, shared.right.data());
      __syncthreads();
    }
    if (meeting.template fold<math::Add>(tile, part, has_part, sums, shared.is_last) && has_part)
      store(sums, first_row + row, first_column + column);
  }

  template <int Rows, int Columns, std::size_t OwnRows>
  __device__ static void multiply(const Pack<T>* of_left, const Pack<T>* of_right,
                                  std::array<Pack<T>, OwnRows>& sums) {
    POSTA_UNROLL
    for (int depth = 0; depth < slab_depth; ++depth) {
      const Pack<T> across = of_right[depth * slab_line<Columns>];
      POSTA_UNROLL
      for (std::size_t pack = 0; pack < OwnRows / lanes; ++pack) {
        const Pack<T> down = of_left[(depth * slab_line<Rows>)+pack];
        POSTA_UNROLL
        for (int row = 0; row < lanes; ++row) {
          POSTA_UNROLL
          for (int lane = 0; lane < lanes; ++lane)
            sums[(pack * lanes) + row][lane] += down[row] * across[lane];
        }
      }
    }
  }

  template <std::size_t OwnRows>
  __device__ void store(const std::array<Pack<T>, OwnRows>& sums, int first_row, int column) const {
    const int count = std::min(right.side() - column, +lanes);
    POSTA_UNROLL
    for (int own = 0; own < static_cast<int>(OwnRows); ++own) {
      const Index row = first_row + own;
      const Run run{(row * right.side()) + column, count};
      if (row < left.side()) store_finished(epilogue, sums[own], run, column, output);
      if (row == left.side() && left.has_ones) run.store(last_row + column, sums[own]);
    }
  }
};

}  // namespace posta::detail::cuda
