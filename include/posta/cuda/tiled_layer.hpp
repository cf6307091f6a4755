#pragma once

#include <concepts>

#include "posta/cuda/tiles.hpp"

// A convolution in tiles: one launch forward, and one for all its gradients. A linear layer is one with one
// tap.

namespace posta::detail::cuda {

/// Whether to use the tiles rather than cuBLAS or cuDNN. Those are likely to win on large products, and
/// sooner with tensor cores, but need more launches for the epilogue and prologue.
template <class T>
bool suits_tiles(const ConvGeometry& geometry, bool any_size = false) {
  const auto& [batch, in, out, y, x] = geometry;
  const Index largest = std::max({geometry.input_size(), geometry.output_size(), geometry.weight_size(),
                                  y.input + (2 * y.padding), x.input + (2 * x.padding)});
  if (gpu().is_plain || geometry.input_size() == 0 || geometry.output_size() == 0 || largest > (1 << 30))
    return false;
  const Index products = batch * y.output * x.output * geometry.weight_size();
  if (std::same_as<T, float> && tf32_allowed) return products < (Index{1} << 27);
  return any_size || products < (Index{1} << 31);
}

inline Patches input_patches(const ConvGeometry& geometry) {
  return {geometry.batch, geometry.y, geometry.x, geometry.in_channels};
}

template <class T>
void forward_in_tiles(const ConvForward<T>& conv) {
  const Patches patches = input_patches(conv.geometry);
  TiledProduct<T, Operand<T, true>, Operand<T, false>> product{
      {patches, conv.input},
      {Patches::matrix(patches.width(), conv.geometry.out_channels), conv.weight},
      conv.output,
      conv.epilogue};
  const auto room = product.plan();
  for_each_block(product.blocks, tile_threads, product);
}

/// The two products run side by side, which fills the GPU better than either. One that is not wanted has no
/// blocks.
template <class T>
struct TiledGradients {
  using Shared = Slabs<T>;
  static constexpr int most_threads = tile_threads;

  TiledProduct<T, Operand<T, false>, Operand<T, false, true>> of_weight{};
  TiledProduct<T, Operand<T, true, true>, Operand<T, true>> of_input{};

  __device__ void operator()(Index block, Index blocks, Shared& shared) const {
    if (block < of_weight.blocks) return of_weight(block, blocks, shared);
    of_input(block - of_weight.blocks, blocks, shared);
  }
};

/// With a stride, most of the tiles' products would be of zeros.
inline bool has_stride(const ConvGeometry& geometry) {
  return geometry.y.stride > 1 || geometry.x.stride > 1;
}

/// The prologue is applied as the gradient is read, so its `of_product` is not written. Either kernel may be
/// null.
template <class T>
void backward_in_tiles(const ConvBackwardWeight<T>* weight, const ConvBackwardInput<T>* input) {
  const ConvGeometry& geometry = weight != nullptr ? weight->geometry : input->geometry;
  const auto& [batch, in, out, y, x] = geometry;
  const T* gradient = weight != nullptr ? weight->output_gradient : input->output_gradient;
  const Prologue<T> prologue = weight != nullptr ? weight->prologue : Prologue<T>{};
  const ThroughActivation activation{prologue.saved_relu};
  TiledGradients<T> both;
  std::array<std::shared_ptr<Pack<T>>, 2> rooms;
  if (weight != nullptr) {
    auto& product = both.of_weight;
    product.left = Operand<T, false>{input_patches(geometry), weight->input};
    product.left.has_ones = prologue.bias_gradient != nullptr;
    product.right = Operand<T, false, true>{Patches::matrix(batch * y.output * x.output, out), gradient,
                                            prologue.saved, activation};
    product.output = weight->weight_gradient;
    product.last_row = prologue.bias_gradient;
    rooms[0] = product.plan();
  }
  if (input != nullptr) {
    const auto reversed = [](const ConvAxis& axis) {
      return ConvAxis{axis.output, axis.input, axis.taps, 1, -axis.padding, -axis.dilation};
    };
    // The weight is a series [taps × in, out], in which an input channel finds its taps `in` apart.
    const ConvAxis by_channel{
        .input = y.taps * x.taps * in, .output = in, .taps = y.taps * x.taps, .dilation = in};
    auto& product = both.of_input;
    product.left = Operand<T, true, true>{Patches(batch, reversed(y), reversed(x), out), gradient,
                                          prologue.saved, activation};
    product.right = Operand<T, true>{Patches(1, ConvAxis(), by_channel, out), input->weight};
    product.output = input->input_gradient;
    product.epilogue.residual = input->addend;
    rooms[1] = product.plan(true);
  }
  for_each_block(both.of_weight.blocks + both.of_input.blocks, tile_threads, both);
}

}  // namespace posta::detail::cuda
