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
    const Index tiles = reader_.tiling.count();
    if (weights_dominate(tiles, in_, out_)) return by_pieces_of_weight();
    const Index parts =
        part_count(tiles, std::max<Index>(grain_for(product_grain, point_count * in_ * out_), 8));
    const PartialSums<T> sums(conv_.weight_gradient, places<Axes>(3) * in_ * out_, parts);
    const PartialSums<T> of_bias(conv_.prologue.bias_gradient, out_, parts);
    for_parts(tiles, parts, [&](Index part, Index begin, Index end) {
      sum_blocks_of_tiles(begin, end, sums[part], of_bias[part]);
    });
    sums.add_up();
    of_bias.add_up();
  }

 private:
  static constexpr int point_count = places<Axes>(points);

  void sum_blocks_of_tiles(Index begin, Index end, T* sum, T* bias_sum) const {
    const Index block = Axes == 2 && in_ + padded_ > 64 ? block_rows / 2 : block_rows;
    if (bias_sum != nullptr) std::fill_n(bias_sum, out_, T(0));
    const MatrixStack<T> inputs(point_count, block * in_);
    const MatrixStack<T> gradients(point_count, block * padded_);
    const MatrixStack<T> sums(point_count, in_ * padded_);
    for (Index first = begin; first < end; first += block) {
      const Index count = std::min(block, end - first);
      read_tiles(first, first + count, inputs.from(), gradients.from(), conv_.prologue_pass(), bias_sum);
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
    cpu::run(conv_.prologue_pass());
    const Index tiles = reader_.tiling.count();
    const MatrixStack<T> inputs(point_count, tiles * in_);
    const MatrixStack<T> gradients(point_count, tiles * padded_);
    for_ranges(tiles, grain_for(element_grain, point_count * (in_ + out_)), [&](Index begin, Index end) {
      read_tiles(begin, end, inputs.from() + (begin * in_), gradients.from() + (begin * padded_),
                 {{}, gradient_, 0, out_}, nullptr);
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

  /// Each pixel of the gradient lies in one tile, and goes through the prologue with it.
  void read_tiles(Index begin, Index end, Strided<T> inputs, Strided<T> gradients,
                  const ProloguePass<T>& pass, T* bias_sum) const {
    reader_.read_sources(conv_.input, in_, begin, end, inputs);
    reader_.tiling.for_results(begin, end, out_, [&](Index i, const auto& offsets) {
      if (pass.prologue.saved != nullptr || bias_sum != nullptr) apply_prologue_at(pass, offsets, bias_sum);
      reader_.template read<OutputToPoints>(gradient_, offsets, out_, gradients + (i * padded_));
    });
  }

  Lookahead look_ahead(Index first, Index count) const {
    Lookahead ahead(point_count * step_count<T>(in_, count, padded_));
    const Tiling<Axes>& tiling = reader_.tiling;
    ahead.add(conv_.input, tiling.reach(first, input_.size()), tiling.reach(first + count, input_.size()));
    const Index rows = input_.result_pixels();
    look_ahead_to_rows(ahead, conv_.prologue_pass(), tiling.reach(first, rows),
                       tiling.reach(first + count, rows));
    return ahead;
  }

  void write_taps(Strided<T> sums, Index rows, T* first_tap) const {
    for (Index row = 0; row < rows; ++row)
      transform_tile<PointsToTaps, Axes, T>(sums + (row * padded_), out_,
                                            Strided<T>{first_tap + (row * out_), in_ * out_});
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
