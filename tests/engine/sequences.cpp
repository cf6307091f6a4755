// Recurrent layers, attention, and grouped and 3D convolution, with PyTorch's weights.
#include "posta/io/state.hpp"
#include "posta/nn/attention.hpp"
#include "posta/nn/conv.hpp"
#include "posta/nn/recurrent.hpp"
#include "posta/nn/resample.hpp"
#include "posta/nn/sequential.hpp"
#include "posta/nn/volume.hpp"
#include "support/checks.hpp"
#include "support/files.hpp"

using namespace posta;

namespace {

/// The twin of sequence_layer_fixtures in fixtures/make_pytorch.py.
template <class T>
struct SequenceLayers : Module<T> {
  explicit SequenceLayers(Random random = Random())
      : gru(this->add_module("gru", Gru<T>(6, 5, random, {.num_layers = 2, .bidirectional = true}))),
        lstm(this->add_module("lstm", Lstm<T>(6, 17, random, {.num_layers = 2, .bias = false}))),
        attention(this->add_module("attention", MultiheadAttention<T>(6, 2, random))),
        grouped(this->add_module("grouped", Conv1d<T>(6, 4, 3, random, {.groups = 2}))),
        volume(this->add_module(
            "volume", Sequential<T>(Conv3d<T>(2, 4, {3, 2, 1}, random, {.padding = 1, .groups = 2}),
                                    MaxPool3d<T>(2), ConvTranspose3d<T>(4, 3, 2, random, {.stride = 2}),
                                    AvgPool3d<T>({2, 1, 2}), Upsample<T>(2)))) {}

  const Gru<T>& gru;
  const Lstm<T>& lstm;
  const MultiheadAttention<T>& attention;
  const Conv1d<T>& grouped;
  const Sequential<T>& volume;
};

}  // namespace

TEST_CASE_TEMPLATE("with PyTorch's state_dict, sequence and volume layers give its outputs and gradients", T,
                   float, double) {
  const auto path = test::fixture("pytorch/sequence_layers.safetensors");
  const auto file = SafeTensors::load(path);
  const auto given = [&](const std::string& name) { return file.get<T>("posta." + name); };
  SequenceLayers<T> layers;
  load_state(path, layers);
  auto squares = Tensor<T>::zeros({});
  const auto check = [&](const std::string& name, const Tensor<T>& found) {
    CAPTURE(name);
    CHECK(test::gap(found, given(name)) < test::rounding<T>);
    squares = squares + sum(square(found));
  };
  const Tensor<T> x = given("x");
  RecurrentState<T> state;
  check("gru", layers.gru(x, state));
  check("gru_h", state.h);
  state = {given("first_h"), given("first_c")};
  check("lstm", layers.lstm(x, state));
  check("lstm_h", state.h);
  check("lstm_c", state.c);
  check("self_attention", layers.attention(x, Context()));
  check("cross_attention",
        layers.attention(x, given("memory"), 2 * given("memory"), {.key_padding_mask = given("padding")}));
  check("grouped", layers.grouped(x));
  check("volume", layers.volume(given("volumes"), Context()));
  squares.backward();
  for (const auto& [name, tensor, file_axes] : layers.parameters()) {
    const std::string key = "gradient." + name;
    CAPTURE(key);
    CHECK(test::gap(detail::permuted(tensor.grad(), file_axes), given(key)) < 1e-5);
  }
}

TEST_CASE("a query whose keys are all hidden gives no NaN") {
  const auto x = Tensor<float>::ones({1, 1, 2, 3});
  const auto hidden = Tensor<float>::full({2}, -std::numeric_limits<float>::infinity());
  CHECK(test::gap(scaled_dot_product_attention(x, x, x, {.attn_bias = hidden}), x) < 1e-6);
  const Tensor<float> rising({1, 1, 2, 1}, {1, 10});
  const AttentionMask<float> padded_first{.key_padding_mask = Tensor<float>({1, 2}, {1, 0}),
                                          .is_causal = true};
  CHECK(test::gap(scaled_dot_product_attention(x, x, rising, padded_first), rising) == 0);
}

TEST_CASE("sequence and volume layers refuse what does not fit, by name") {
  using test::throws;
  Random random;
  const SequenceLayers<float> layers;
  const auto x = Tensor<float>::zeros({2, 4, 6});
  CHECK(
      throws<ShapeError>([&] { layers.gru(slice(x, 2, 0, 5)); }, {"Gru", "[2, 4, 5]", "[batch, length, 6]"}));
  RecurrentState<float> state{.h = x};
  CHECK(throws<ShapeError>([&] { layers.lstm(x, state); }, {"Lstm", "a state", "[2, 2, 17]"}));
  CHECK(throws<ShapeError>([&] { MultiheadAttention(6, 4, random); }, {"6 channels", "4 heads"}));
  CHECK(throws<ShapeError>([&] { layers.attention(x, x, slice(x, 1, 0, 3)); },
                           {"MultiheadAttention", "[2, 3, 6]"}));
  CHECK(throws<ShapeError>([&] { layers.attention(x, x, x, {.key_padding_mask = x}); },
                           {"key_padding_mask", "[2, 4]"}));
  CHECK(throws<ShapeError>([&] { Conv1d(6, 4, 3, random, {.groups = 3}); }, {"Conv1d", "3 groups"}));
  CHECK(throws<ShapeError>([&] { layers.volume(x, Context()); }, {"conv3d", "depth"}));
  CHECK(throws<ShapeError>([&] { max_pool3d(x, 2); }, {"max_pool3d", "depth"}));
}
