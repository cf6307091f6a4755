// What is refused, and the graphs that tests/python/test_onnx.py runs: it sets POSTA_ONNX_DIR to keep them,
// each with some inputs and what posta predicts for those.
#include "networks.hpp"
#include "posta/onnx.hpp"
#include "support/checks.hpp"
#include "support/saved_models.hpp"
#include "support/told.hpp"

using namespace posta;
using test::Floats;

namespace {

template <class T>
void keep(const std::string& name, const Model<T>& model, const std::vector<Tensor<double>>& batches) {
  const test::Scratch scratch;
  const char* wanted = std::getenv("POSTA_ONNX_DIR");  // NOLINT(concurrency-mt-unsafe): nothing writes it
  const std::filesystem::path folder = wanted != nullptr ? wanted : scratch.folder();
  REQUIRE_NOTHROW(export_onnx(model, folder / (name + ".onnx"), {.level = 0.9}));
  SafeTensors answers;
  for (int i = 0; const Tensor<double>& batch : batches) {
    const std::string key = std::to_string(i++) + '.';
    const Prediction prediction = model.predict(batch);
    answers.put(key + "input", batch);
    answers.put(key + "mean", prediction.mean);
    answers.put(key + "sigma", prediction.sigma);
    answers.put(key + "lower", prediction.interval(0.9).lower);
    answers.put(key + "upper", prediction.interval(0.9).upper);
  }
  answers.save(folder / (name + ".safetensors"));
}

/// Floats hold these exactly.
Tensor<double> draws(const Shape& shape, double sigma = 1) {
  Random random(shape.size());
  return Tensor<float>::normal(shape, random, 1, sigma).to<double>();
}

/// Some of each shape are like the training data, and some far from it.
std::vector<Tensor<double>> near_and_far(std::initializer_list<Shape> shapes) {
  std::vector<Tensor<double>> batches;
  for (const Shape& shape : shapes) batches.insert(batches.end(), {draws(shape), draws(shape, 4)});
  return batches;
}

template <class T = float>
auto briefly(auto network, const Shape& input, const Shape& target, std::optional<Index> members = {}) {
  const TensorDataset data(draws(Shape{24} + input), exp(draws(Shape{24} + target, 0.5)));
  return fit<T>(std::move(network), data, data,
                {.epochs = 2, .batch_size = 8, .optimizer = OptimizerKind::adamw, .members = members});
}

Model<> wrapping(const std::function<Floats(const Floats&)>& function, const Shape& sample = {3}) {
  return briefly([&](const NetworkSpec& spec) { return test::Wrapped(function, spec); }, sample, sample);
}

bool is_refused(const Model<>& model, const std::string& cause) {
  const test::Scratch scratch;
  return test::throws([&] { export_onnx(model, scratch / "model.onnx"); }, {"export_onnx", cause}) &&
         std::filesystem::is_empty(scratch.folder());
}

}  // namespace

TEST_CASE("each built-in network, at other sizes than it was trained on") {
  keep("mlp", briefly(Mlp{.hidden = {8}}, {3}, {2}, 3), near_and_far({{1, 3}, {40, 3}}));
  keep("mlp_of_numbers", briefly<double>(Mlp{.hidden = {8}}, {}, {}), near_and_far({{1}, {9}}));
  keep("mlp_of_images", briefly(Mlp{.hidden = {8}}, {4, 3, 2}, {2, 2}), near_and_far({{7, 4, 3, 2}}));
  keep("dilated_cnn", briefly(DilatedCnn{.channels = 4, .add_input = true}, {12, 2}, {12, 2}),
       near_and_far({{1, 1, 2}, {3, 77, 2}}));
  keep("upscaler",
       briefly(Upscaler{.channels = 4, .blocks = 1, .attention = true, .self_ensemble = true}, {4, 5, 3},
               {12, 15, 3}),
       near_and_far({{1, 1, 2, 3}, {2, 23, 9, 3}}));
  keep("unet",
       briefly(UNet{.channels = {3, 4, 5}, .mirror = UNet::Mirror::horizontal}, {8, 8, 2}, {8, 8, 1}, 2),
       near_and_far({{1, 1, 3, 2}, {2, 16, 29, 2}}));
  keep("unet_of_volumes", briefly(UNet{.channels = {2, 3}}, {4, 4, 4, 1}, {4, 4, 4, 2}),
       near_and_far({{2, 3, 6, 9, 1}}));
}

TEST_CASE("molecules, with each readout") {
  const auto molecules = [](Index rows, Index atoms, double size) {
    Tensor<double> all = draws({rows, atoms, 4}, size);
    for (Index atom = 0; atom < rows * atoms; ++atom)
      all.data()[4 * atom] = atom % atoms == 0 ? 6 : std::array{1, 6, 0, 8, 1, 7, 0}.at(atom % 7);
    return all;
  };
  using enum MessagePassing::Readout;
  for (const auto& [name, readout] : {std::pair("dipole", dipole), {"sum", sum}, {"mean", mean}}) {
    MessagePassing network{
        .readout = readout, .channels = 6, .layers = 2, .basis = 4, .self_interaction = readout == sum};
    if (readout == sum) network.references = {-0.5, 1, 2, 3, 4};
    const TensorDataset data(molecules(24, 5, 1), abs(draws({24})));
    keep(std::string("molecules_") + name, fit(network, data, data, {.epochs = 2}),
         {molecules(1, 1, 1), molecules(4, 11, 1), molecules(9, 3, 4)});
  }
}

TEST_CASE("outputs with bounds, piles at them, skew and units of their own") {
  const auto x = draws({1500, 2});
  const auto y = Tensor<double>::empty({1500, 5});
  Random random(1);
  for (Index row = 0; row < 1500; ++row) {
    const double signal = x(row, 0) + (0.5 * random.normal());
    std::ranges::copy(std::array{std::max(signal - 1, 0.0), std::clamp(50 * signal, 0.0, 100.0),
                                 1 / (1 + std::exp(-2 * signal)), std::exp(signal / 2),
                                 1e9 + x(row, 1) - std::exp(random.normal())},
                      &y(row, 0));
  }
  keep("bounds",
       fit(Mlp{.hidden = {16}}, x, y, {.epochs = 8, .optimizer = OptimizerKind::adamw, .validation = 0.5}),
       near_and_far({{300, 2}}));
}

TEST_CASE("a model of gradients gives its values") {
  const auto data = TensorDataset(draws({24, 3}), draws({24, 2})).set_gradients(draws({24, 2, 3}));
  keep("gradients", fit(Mlp{.hidden = {8}}, data, data, {.epochs = 2}), near_and_far({{5, 3}}));
}

TEST_CASE("a user's own networks") {
  keep("functions", wrapping(test::every_function, {6, 2}), near_and_far({{1, 2, 2}, {3, 19, 2}}));
  keep("sequences", briefly([](const NetworkSpec& spec) { return test::Sequences(spec); }, {9, 2}, {}),
       near_and_far({{1, 3, 2}, {4, 30, 2}}));
  keep("classifier", briefly([](const NetworkSpec& spec) { return test::Classifier(spec); }, {8, 9, 2}, {}),
       near_and_far({{1, 3, 4, 2}, {3, 21, 14, 2}}));
  const auto even_sides = [](const Floats& x) {
    return x + upsample(x.rank() == 4 ? max_pool2d(x, 2) : avg_pool3d(x, 2), 2, Interpolation::bilinear);
  };
  keep("even_sides", wrapping(even_sides, {4, 6, 1}), near_and_far({{2, 2, 10, 1}}));
  keep("even_volumes", wrapping(even_sides, {2, 4, 2, 1}), near_and_far({{2, 4, 2, 6, 1}}));
}

TEST_CASE("release 1.0's files are exported, but for the methods that draw or give quantiles") {
  for (const auto& [name, model, inputs, expected] : test::saved_models()) {
    CAPTURE(name);
    if (name.ends_with("dropout") || name == "ttda" || name == "quantile" || name == "collaborating") {
      CHECK(is_refused(model, "the method '" + name + '\''));
    } else {
      keep("released_" + name, model, {inputs.to<float>().to<double>()});
    }
  }
}

TEST_CASE("what no graph can hold is refused by name") {
  CHECK(is_refused(wrapping([](const Floats& x) {
                     return custom_op(x.clone(), {x},
                                      [](const Floats& gradient) { return std::vector{gradient}; });
                   }),
                   "'custom_op'"));
  CHECK(is_refused(wrapping([](const Floats& x) { return amax(x).item() > 100 ? x / 2 : x; }),
                   "reads a tensor's values"));
  CHECK(is_refused(wrapping([](const Floats& x) { return x * x.data()[0]; }), "changes with the input"));
  CHECK(is_refused(wrapping([](const Floats& x) {
                     return Floats(x.shape(), {x.data(), static_cast<std::size_t>(x.size())});
                   }),
                   "not made by posta's ops"));
  CHECK(is_refused(wrapping([](const Floats& x) {
                     Floats y = x + 1;
                     y.data()[0] = 0;
                     return y;
                   }),
                   "'a write in place'"));
  CHECK(is_refused(wrapping([](const Floats& x) { return x.shape(0) > 3 ? sin(x) : cos(x); }),
                   "other ops for other inputs"));
}

TEST_CASE("sides that a trace cannot follow are fixed, with a warning") {
  const auto model =
      wrapping([](const Floats& x) { return x / std::sqrt(static_cast<double>(x.shape(1))); }, {6, 2});
  const test::Told told;
  keep("fixed_length", model, near_and_far({{4, 6, 2}}));
  CHECK(told.says("takes only samples of shape [6, 2]"));
}
