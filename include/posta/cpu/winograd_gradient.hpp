#pragma once

#include <algorithm>

#include "posta/cpu/winograd.hpp"

namespace posta::detail::inline POSTA_FLAVOUR::cpu::winograd {

/// A weight's gradient: at each point, the transposed inputs times the output's gradients.
template <int Axes, class T>
class WeightGradient {
 public:
  explicit WeightGradient(const ConvBackwardWeight<T>& conv)
      : conv_(conv), input_(conv.geometry, false, conv.input), reader_(input_, std::max(in_, out_)) {}

  void run() const {
    cpu::run(conv_.prologue_pass());
    const Index tiles = reader_.tiling.count();
    if (weights_dominate(tiles, in_, out_)) return by_pieces_of_weight();
    const Index parts =
        part_count(tiles, std::max<Index>(grain_for(product_grain, point_count * in_ * out_), 8));
    const PartialSums<T> sums(conv_.weight_gradient, places<Axes>(3) * in_ * out_, parts);
    for_parts(tiles, parts,
              [&](Index part, Index begin, Index end) { sum_blocks_of_tiles(begin, end, sums[part]); });
    sums.add_up();
  }

 private:
  static constexpr int point_count = places<Axes>(points);

  void sum_blocks_of_tiles(Index begin, Index end, T* sum) const {
    constexpr Index block = block_rows;
    const MatrixStack<T> inputs(point_count, block * in_);
    const MatrixStack<T> gradients(point_count, block * padded_);
    const MatrixStack<T> sums(point_count, in_ * padded_);
    for (Index first = begin; first < end; first += block) {
      const Index count = std::min(block, end - first);
      read_tiles(first, first + count, inputs.from(), gradients.from());
      Lookahead ahead = look_ahead(first + count, count);
      for (int point = 0; point < point_count; ++point) {
        multiply_rows<T>({inputs.from()[point], in_, count, 1, in_},
                         {gradients.from()[point], padded_, padded_},
                         summing_into(sums.from()[point], padded_, first == begin), ahead);
      }
    }
    write_taps(sums.from(), in_, sum);
  }

  void by_pieces_of_weight() const {
    constexpr Index piece_rows = 2 * tile_rows;
    const Index tiles = reader_.tiling.count();
    const MatrixStack<T> inputs(point_count, tiles * in_);
    const MatrixStack<T> gradients(point_count, tiles * padded_);
    for_ranges(tiles, grain_for(element_grain, point_count * (in_ + out_)), [&](Index begin, Index end) {
      read_tiles(begin, end, inputs.from() + (begin * in_), gradients.from() + (begin * padded_));
    });
    for_ranges(in_, grain_for(product_grain, point_count * tiles * out_), [&](Index begin, Index end) {
      const MatrixStack<T> sums(point_count, piece_rows * padded_);
      Lookahead no_lookahead;
      for (Index row = begin; row < end; row += piece_rows) {
        const Index rows = std::min(piece_rows, end - row);
        for (int point = 0; point < point_count; ++point) {
          multiply_rows<T>({inputs.from()[point] + row, rows, tiles, 1, in_},
                           {gradients.from()[point], padded_, padded_}, {sums.from()[point], padded_},
                           no_lookahead);
        }
        write_taps(sums.from(), rows, conv_.weight_gradient + (row * out_));
      }
    });
  }

  void read_tiles(Index begin, Index end, Strided<T> inputs, Strided<T> gradients) const {
    reader_.read_sources(conv_.input, in_, begin, end, inputs, in_);
    reader_.read_results(gradient_, out_, begin, end, gradients, padded_);
  }

  Lookahead look_ahead(Index first, Index count) const {
    Lookahead ahead(point_count * tile_count<T>(in_, padded_));
    const auto add = [&](const T* images, Index size) {
      ahead.add(images, reader_.tiling.reach(first, size), reader_.tiling.reach(first + count, size));
    };
    add(conv_.input, input_.size());
    add(gradient_, input_.result_pixels() * out_);
    return ahead;
  }

  void write_taps(Strided<T> sums, Index rows, T* first_tap) const {
    for (Index row = 0; row < rows; ++row)
      transform_tile<PointsToTaps, Axes, T>(sums + (row * padded_),
                                            Strided<T>{first_tap + (row * out_), in_ * out_}, out_);
  }

  const ConvBackwardWeight<T>& conv_;
  const T* gradient_ = conv_.prologue_pass().result();
  Index in_ = conv_.geometry.in_channels;
  Index out_ = conv_.geometry.out_channels;
  Index padded_ = whole_vectors<T>(out_);
  Source<T> input_;
  TileReader<Axes, T> reader_;
};

}  // namespace posta::detail::inline POSTA_FLAVOUR::cpu::winograd
