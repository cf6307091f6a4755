#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "posta/io/safetensors.hpp"
#include "posta/ops/arithmetic.hpp"
#include "posta/ops/attention.hpp"
#include "posta/ops/batch_norm.hpp"
#include "posta/ops/conv.hpp"
#include "posta/ops/graph.hpp"
#include "posta/ops/indexing.hpp"
#include "posta/ops/matmul.hpp"
#include "posta/ops/recurrent.hpp"
#include "posta/ops/reduce.hpp"
#include "posta/ops/resample.hpp"
#include "posta/ops/shape.hpp"
#include "posta/ops/volume.hpp"
#include "posta/uncertainty/loss.hpp"
#include "support/checks.hpp"
#include "support/files.hpp"

// Every op, under the name that fixtures/make_pytorch.py gives its twin.
namespace test {

template <class T>
using Inputs = std::vector<posta::Tensor<T>>;
template <class T>
using Op = std::function<posta::Tensor<T>(const Inputs<T>&)>;
template <class T>
using Ops = std::map<std::string, Op<T>>;

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define OP(name, ...) ops[name] = [=](const Inputs<T>& x) { return __VA_ARGS__; }

template <class T>
void add_elementwise_ops(Ops<T>& ops) {
  OP("relu", relu(x[0]));
  OP("leaky_relu", leaky_relu(x[0]));
  OP("elu", elu(x[0]));
  OP("gelu", gelu(x[0]));
  OP("silu", silu(x[0]));
  OP("tanh", tanh(x[0]));
  OP("sigmoid", sigmoid(x[0]));
  OP("softplus", softplus(x[0]));
  OP("exp", exp(x[0]));
  OP("square", square(x[0]));
  OP("abs", abs(x[0]));
  OP("sin", sin(x[0]));
  OP("cos", cos(x[0]));
  OP("log", log(x[0]));
  OP("sqrt", sqrt(x[0]));
  OP("negate", -x[0]);
  OP("clamp", clamp(x[0], -0.5, 0.7));
  OP("leaky_relu_0.2", leaky_relu(x[0], 0.2));
  OP("elu_2", elu(x[0], 2));
  OP("with_numbers", (2 - x[0]) * 3 + 1 / (x[0] + 4) - x[0] / 5);
  OP("cube", pow(x[0], 3));
  OP("power_of_two", pow(2, x[0]));
  OP("used_twice", x[0] * x[0] + x[0]);
  OP("add", x[0] + x[1]);
  OP("subtract", x[0] - x[1]);
  OP("multiply", x[0] * x[1]);
  OP("divide", x[0] / x[1]);
  OP("pow", pow(x[0], x[1]));
  OP("maximum", maximum(x[0], x[1]));
  OP("minimum", minimum(x[0], x[1]));
  OP("where", where(x[0] > x[1], x[0] * 2, x[1]));
}

template <class T>
void add_structural_ops(Ops<T>& ops) {
  const posta::Tensor<posta::Index> indices({4}, {2, 0, 2, 1});
  OP("sum", sum(x[0]));
  OP("sum_middle", sum(x[0], 1));
  OP("sum_ends_kept", sum(x[0], {0, -1}, true));
  OP("mean", mean(x[0]));
  OP("mean_middle", mean(x[0], 1));
  OP("mean_ends_kept", mean(x[0], {0, -1}, true));
  OP("amax", amax(x[0]));
  OP("amax_middle", amax(x[0], 1));
  OP("amax_ends_kept", amax(x[0], {0, -1}, true));
  OP("amin", amin(x[0], 1));
  OP("softmax", softmax(x[0], 1));
  OP("softmax_last", softmax(x[0], -1));
  ops["split_in_many"] = [](const Inputs<T>& x) {
    const Inputs<T> parts = split(x[0], 1, {1, 1, 1, 1});
    return (parts[0] * parts[1]) + (parts[2] * parts[3]);
  };
  OP("var", var(x[0]));
  OP("var_middle", var(x[0], 1));
  OP("var_ends_kept", var(x[0], {0, -1}, true));
  OP("var_biased", var(x[0], -1, false, 0));
  OP("reshape", reshape(x[0], {6, -1}));
  OP("permute", permute(x[0], {2, 0, 1}));
  OP("slice_first", slice(x[0], 0, 1, 3));
  OP("slice_last", slice(x[0], -1, 1, -1));
  OP("split", split(x[0], 1, {1, 3})[0] * split(x[0], 1, {1, 3})[1]);
  OP("concat", posta::concat({x[0], x[1], x[0]}, 1));
  OP("pad", pad(x[0], 1, 2, 1, 0.5));
  OP("broadcast_to", broadcast_to(x[0], {2, 3, 5}));
  OP("index_select", index_select(x[0], 1, indices.to(x[0].device())));
  OP("index_sum", index_sum(x[0], 1, indices.to(x[0].device()), 5));
}

template <class T>
void add_product_ops(Ops<T>& ops) {
  using posta::Activation;
  OP("matmul", matmul(x[0], x[1]));
  OP("linear", linear(x[0], x[1], x[2]));
  const auto& names = posta::detail::enum_names<Activation>;
  for (std::size_t i = 1; i < names.size(); ++i) {
    const auto activation = static_cast<Activation>(i);
    const std::string name = std::string("linear_") + names[i];
    OP(name, linear(x[0], x[1], {}, {.activation = activation}));
    OP(name + "_residual", linear(x[0], x[1], x[2], {.activation = activation, .residual = x[3]}));
  }
  OP("conv1d", conv1d(x[0], x[1], x[2]));
  OP("conv1d_strided", conv1d(x[0], x[1], x[2], {.stride = 3, .padding = 2}));
  OP("conv1d_dilated", conv1d(x[0], x[1], x[2], {.stride = 2, .padding = 5, .dilation = 3}));
  OP("conv1d_block",
     conv1d(x[0], x[1], {}, {.padding = 1}, {.activation = Activation::relu, .residual = x[0]}));
}

template <class T>
void add_image_ops(Ops<T>& ops) {
  using posta::Interpolation;
  OP("conv2d", conv2d(x[0], x[1], x[2]));
  OP("conv2d_uneven", conv2d(x[0], x[1], x[2], {.stride = {2, 1}, .padding = {2, 1}, .dilation = {1, 2}}));
  OP("conv_transpose2d_blocks", conv_transpose2d(x[0], x[1], x[2], {.stride = {3, 2}}));
  OP("conv_transpose2d",
     conv_transpose2d(x[0], x[1], x[2],
                      {.stride = 2, .padding = 1, .output_padding = {1, 0}, .dilation = {1, 2}}));
  const posta::PoolOptions overlapping{.stride = posta::Sides(2, 1), .padding = 1};
  OP("max_pool2d", max_pool2d(x[0], 2));
  OP("max_pool2d_overlapping", max_pool2d(x[0], 3, overlapping));
  OP("avg_pool2d", avg_pool2d(x[0], 2));
  OP("avg_pool2d_overlapping", avg_pool2d(x[0], 3, overlapping));
  OP("upsample_nearest", upsample(x[0], 3));
  OP("upsample_bilinear", upsample(x[0], 3, Interpolation::bilinear));
  OP("upsample_bicubic", upsample(x[0], 3, Interpolation::bicubic));
  OP("pixel_shuffle", pixel_shuffle(x[0], 2));
}

template <class T>
void add_grouped_ops(Ops<T>& ops) {
  for (const posta::Index groups : {9, 3, 4, 2}) {
    const std::string name = std::to_string(groups) + "_groups";
    OP("conv1d_" + name,
       conv1d(x[0], x[1], x[2], {.padding = 1, .groups = groups}, {.activation = posta::Activation::tanh}));
    OP("conv2d_" + name,
       conv2d(x[0], x[1], x[2], {.stride = 2, .padding = {2, 1}, .dilation = {1, 2}, .groups = groups}));
  }
}

template <class T>
void add_volume_ops(Ops<T>& ops) {
  OP("conv3d", conv3d(x[0], x[1], x[2], {.stride = {2, 1, 2}, .padding = {2, 0, 1}, .dilation = {2, 1, 1}}));
  OP("conv3d_grouped", conv3d(x[0], x[1], x[2], {.groups = 2}));
  OP("conv_transpose3d",
     conv_transpose3d(
         x[0], x[1], x[2],
         {.stride = {2, 1, 2}, .padding = {2, 0, 1}, .output_padding = {1, 0, 1}, .dilation = {2, 1, 1}}));
  const posta::Pool3dOptions overlapping{.stride = posta::Sides3d(1, 2, 1), .padding = {1, 1, 0}};
  OP("max_pool3d", max_pool3d(x[0], {3, 2, 2}, overlapping));
  OP("avg_pool3d", avg_pool3d(x[0], {3, 2, 2}, overlapping));
  OP("upsample_trilinear", upsample(x[0], 2, posta::Interpolation::bilinear));
}

template <class T>
void add_sequence_ops(Ops<T>& ops) {
  using posta::detail::recur;
  const auto hidden = [](const posta::Tensor<T>& states) {
    return reshape(slice(slice(states, 0, 0, 1), 1, 1, 4), {3, 2, 3});
  };
  OP("gru", hidden(recur<posta::detail::GruCell>(x[0], x[1], x[2], x[3])));
  OP("lstm", hidden(recur<posta::detail::LstmCell>(x[0], x[1], x[2], x[3])));
  OP("attention",
     scaled_dot_product_attention(x[0], x[1], x[2], {.attn_bias = x.size() > 3 ? x[3] : posta::Tensor<T>()}));
  const posta::Tensor<T> padding({2, 4}, {0, 0, 0, 0, 0, 1, 0, 1});
  OP("attention_masked",
     scaled_dot_product_attention(x[0], x[1], x[2],
                                  {.key_padding_mask = padding.to(x[0].device()), .is_causal = true}));
}

template <class T>
void add_norms(Ops<T>& ops) {
  OP("standardize", posta::detail::standardize("LayerNorm", x[0], {3, 1}, 1e-5));
  const auto running = [](posta::Device device, bool training) {
    return posta::detail::RunningStatistics<T>{posta::Tensor<T>::full({3}, 0.5, device),
                                               posta::Tensor<T>::full({3}, 2, device),
                                               1e-5,
                                               0.1,
                                               training,
                                               6,
                                               {}};
  };
  OP("batch_norm", posta::detail::batch_norm(x[0], x[1], x[2], running(x[0].device(), true), true));
  OP("batch_norm_predicting",
     posta::detail::batch_norm(x[0], x[1], x[2], running(x[0].device(), false), true));
}

template <class T>
void add_graph_ops(Ops<T>& ops) {
  const posta::Graph directed{{{4}, {2, 0, 2, 1}}, {{4}, {0, 3, 1, 0}}, {{5}, {0, 0, 1, 1, 1}}, 2};
  posta::Graph undirected = directed;
  undirected.undirected = true;
  OP("propagate", propagate(x[0], x[1], directed.to(x[0].device())));
  OP("propagate_undirected", propagate(x[0], x[1], undirected.to(x[0].device())));
  OP("segment_sum", segment_sum(x[0], directed.to(x[0].device())));
  OP("segment_mean", segment_mean(x[0], directed.to(x[0].device())));
}

template <class T>
void add_losses(Ops<T>& ops) {
  const posta::Temperatures warm{.t2 = 3, .t3 = 0.5};
  OP("annealed_loss", annealed_loss(x[0], x[1], x[2], warm));
  OP("annealed_loss_masked", annealed_loss(x[0], x[1], x[2], warm, {.mask = x[2] > 0}));
  OP("annealed_loss_masked_rows", annealed_loss(x[0], x[1], x[2], warm, {.mask = slice(x[2], 1, 0, 1) > 0}));
}

#undef OP

template <class T>
Ops<T> all_ops() {
  Ops<T> ops;
  add_elementwise_ops(ops);
  add_structural_ops(ops);
  add_product_ops(ops);
  add_image_ops(ops);
  add_grouped_ops(ops);
  add_volume_ops(ops);
  add_sequence_ops(ops);
  add_norms(ops);
  add_graph_ops(ops);
  add_losses(ops);
  return ops;
}

/// A scalar of the op's gradients in all its inputs; with a `depth` of 2, of that scalar's in turn. Squares
/// keep a linear op's from being constant.
template <class T>
posta::Tensor<T> scalar_of_gradients(const Op<T>& op, const Inputs<T>& inputs, int depth) {
  const posta::SecondOrderGuard second_order;
  posta::Random random(7);
  const auto weighted_squares = [&](const posta::Tensor<T>& x) {
    return mean(square(x + 1) * posta::Tensor<T>::uniform(x.shape(), random, 0.5, 1).to(x.device()));
  };
  posta::Tensor<T> scalar = weighted_squares(op(inputs));
  for (int level = 0; level < depth; ++level) {
    const Inputs<T> gradients = grad(scalar, inputs);
    scalar = weighted_squares(gradients[0]);
    for (std::size_t i = 1; i < gradients.size(); ++i) scalar = scalar + weighted_squares(gradients[i]);
  }
  return scalar;
}

inline const posta::SafeTensors& fixtures() {
  static const auto file = posta::SafeTensors::load(fixture("pytorch/ops.safetensors"));
  return file;
}

/// Calls `check(op, key, inputs)` for each set of inputs that the fixtures have for each op.
template <class T>
void for_each_case(const auto& check) {
  using posta::detail::text;
  for (const auto& [name, op] : all_ops<T>()) {
    for (int variant = 0; fixtures().contains(text(name, '/', variant, "/output")); ++variant) {
      const std::string key = text(name, '/', variant, '/');
      CAPTURE(key);
      Inputs<T> inputs;
      while (fixtures().contains(text(key, "input", inputs.size())))
        inputs.push_back(fixtures().get<T>(text(key, "input", inputs.size())).set_requires_grad());
      check(op, key, inputs);
    }
  }
}

}  // namespace test
