// Model files and checkpoints. Those in fixtures/format/ were written by format version 1 and are never
// remade: whatever reads that version must go on reading them.

#include <atomic>
#include <posta/posta.hpp>

#include "support/checks.hpp"
#include "support/files.hpp"

namespace {

using posta::FitOptions, posta::Index, posta::Mlp, posta::SafeTensors, posta::TensorDataset, test::to_vector;
using posta::detail::read_file;
using Doubles = posta::Tensor<double>;
using Path = std::filesystem::path;

/// Rows of shape [4, 2], from a formula so that the fixtures depend on no random stream.
TensorDataset waves(Index rows = 24, double phase = 0) {
  const auto inputs = Doubles::empty({rows, 4, 2});
  const auto targets = Doubles::empty({rows, 4, 2});
  for (Index i = 0; i < inputs.size(); ++i) {
    const double t = static_cast<double>(i) + phase;
    inputs.data()[i] = 3 + (2 * std::sin(t));
    targets.data()[i] = 100 + (10 * std::sin(t)) + std::cos(7 * t);
  }
  return {inputs, targets};
}

TensorDataset held_out() { return waves(6, 0.5); }

/// Raises the stop flag in the given step of a run with batches of 8.
class Interrupting : public TensorDataset {
 public:
  explicit Interrupting(Index step) : TensorDataset(waves()), batches_left_(step + batches_in_survey) {}

  posta::Batch batch(std::span<const Index> rows, const posta::Random& random) const override {
    if (--batches_left_ == 0) stop = true;
    return TensorDataset::batch(rows, random);
  }

  mutable std::atomic<bool> stop{false};

 private:
  static constexpr Index batches_in_survey = 3;
  mutable Index batches_left_;
};

Mlp tiny_mlp() { return {.hidden = {3}, .activation = posta::Activation::silu, .dropout = 0.1}; }
posta::DilatedCnn tiny_cnn() { return {.channels = 2, .dilations = {1, 2}, .add_input = true}; }

posta::TrunkAndHead<float> own_network(posta::NetworkSpec spec) {
  posta::Sequential trunk(posta::Conv1d(2, 5, 3, spec.random, {.padding = 1}), posta::BatchNorm(5),
                          posta::Activation::gelu, posta::Dropout(0.2), posta::Linear(5, 4, spec.random),
                          posta::LayerNorm(4));
  return {std::move(trunk), posta::GaussianHead(4, 2, spec.random)};
}

FitOptions ten_epochs(const Path& checkpoint = {}, bool resume = false) {
  return {.epochs = 10, .batch_size = 8, .lr = 0.05, .checkpoint = checkpoint, .resume = resume};
}

template <class Source>
posta::Model<> interrupted_at(Index step, const Source& network, const Path& checkpoint) {
  const Interrupting data(step);
  FitOptions options = ten_epochs(checkpoint);
  options.stop = &data.stop;
  return posta::fit(network, data, held_out(), options);
}

/// Means, then sigmas.
Doubles answers(const posta::Model<>& model) {
  const auto [mean, sigma] = model.predict(held_out().inputs());
  return posta::concat({mean, sigma}, 0);
}

/// Two means and two sigmas, from both ends and both channels.
Doubles probe(const posta::Model<>& model) {
  const auto [mean, sigma] = model.predict(held_out().inputs());
  return {{4}, {mean(0, 0, 0), mean(5, 3, 1), sigma(0, 0, 0), sigma(5, 3, 1)}};
}

std::string step_of(const Path& checkpoint) {
  return SafeTensors::load(checkpoint).metadata.at("posta.run.step");
}

}  // namespace

TEST_CASE("a built-in architecture loads without being restated, and trains on") {
  const test::Scratch scratch;
  const auto round_trip = [&](const auto& network, const posta::Method<>& method) {
    auto model = posta::fit(network, waves(), held_out(), ten_epochs(), method);
    model.save(scratch / "model");
    auto loaded = posta::load(scratch / "model");
    CHECK(test::gap(answers(loaded), answers(model)) == 0);
    CHECK(test::gap(answers(posta::load(scratch / "model", network)), answers(model)) == 0);
    for (auto* each : {&model, &loaded}) each->fit(waves(), held_out(), ten_epochs());
    CHECK(test::gap(answers(loaded), answers(model)) == 0);
  };
  round_trip(tiny_mlp(), posta::Nll{posta::Prior::laplace(2)});
  round_trip(Mlp{.hidden = {}}, {});
  round_trip(tiny_cnn(), posta::Annealing{.t3 = {.start = 3, .end = 0.1}, .detach_residual = true});
}

TEST_CASE("a user's network loads into a differently seeded one") {
  const test::Scratch scratch;
  const auto model = posta::fit(own_network, waves(), held_out(), ten_epochs());
  model.save(scratch / "model");
  const auto loaded = posta::load(scratch / "model", own_network({.random = posta::Random(99)}));
  CHECK(test::gap(answers(loaded), answers(model)) == 0);
  CHECK(test::throws<posta::FileError>([&] { posta::load(scratch / "model"); }, {"load(path, network)"}));
}

TEST_CASE("a restated architecture must be the saved one") {
  const auto refused = [](const auto& network, const std::string& cause) {
    return test::throws<posta::FileError>(
        [&] { posta::load(test::fixture("format/mlp.safetensors"), network); }, {cause});
  };
  CHECK(refused(Mlp{.hidden = {3}, .dropout = 0.1}, "activation is silu and the given network's is gelu"));
  CHECK(refused(tiny_cnn(), "architecture is mlp"));
  CHECK(refused(own_network, "is missing"));
}

TEST_CASE("a damaged model file is named, with the damage") {
  const test::Scratch scratch;
  const Path good = test::fixture("format/mlp.safetensors");
  const Path bad = scratch / "bad";
  const auto refused = [&](const std::string& cause) {
    return test::throws<posta::FileError>([&] { posta::load(bad); }, {bad.string(), cause});
  };
  const auto refused_after = [&](const auto& damage, const std::string& cause) {
    SafeTensors file = SafeTensors::load(good);
    damage(file);
    file.save(bad);
    return refused(cause);
  };
  const auto setting = [](const char* key, const char* value) {
    return [=](SafeTensors& file) { file.metadata[key] = value; };
  };
  const auto tensor = [](const char* name, const Doubles& value) {
    return [=](SafeTensors& file) { file.put(name, value); };
  };
  CHECK(refused("cannot open"));
  scratch.write("bad", read_file(good).substr(0, std::filesystem::file_size(good) - 1));
  CHECK(refused("truncated"));
  CHECK(refused_after([](SafeTensors& file) { file.metadata.clear(); }, "not a posta model"));
  CHECK(refused_after([](SafeTensors& file) { file.metadata.erase("posta.input.shape"); },
                      "posta.input.shape"));
  CHECK(refused_after(setting("posta.format_version", "3"), "format version 3"));
  CHECK(refused_after(setting("posta.architecture", "transformer"), "transformer"));
  CHECK(refused_after(setting("posta.method", "guess"), "guess"));
  CHECK(refused_after(setting("posta.architecture.hidden", "3,3"), "'trunk.3.weight' is missing"));
  CHECK(refused_after(setting("posta.architecture.hidden", "-3"), "-3"));
  CHECK(refused_after(setting("posta.architecture.hidden", "90000,90000"), "far more weights than it holds"));
  CHECK(refused_after(tensor("head.bias", Doubles::ones({5})), "'head.bias' has shape [5]"));
  CHECK(refused_after(tensor("stray", Doubles::ones({1})), "stray"));
  CHECK(refused_after(tensor("posta.target.scale", Doubles::zeros({2})), "posta.target.scale"));
}

TEST_CASE("a resumed run ends exactly as an uninterrupted one") {
  const test::Scratch scratch;
  const auto outcome = [&](const posta::Model<>& model) {
    model.save(scratch / "model");
    model.history().save(scratch / "history");
    return read_file(scratch / "model") + read_file(scratch / "history") + read_file(scratch / "checkpoint");
  };
  const Path checkpoint = scratch / "checkpoint";
  const std::string expected = outcome(posta::fit(own_network, waves(), held_out(), ten_epochs(checkpoint)));
  // An epoch has three steps: within the first, at the fifth's end, within the sixth, and at the run's end.
  for (const Index step : {1, 15, 17, 30}) {
    CAPTURE(step);
    CHECK(interrupted_at(step, &own_network, checkpoint).history().interrupted == (step < 30));
    CHECK(step_of(checkpoint) == std::to_string(step));
    Index epochs_run = 0;
    FitOptions options = ten_epochs(checkpoint, true);
    options.on_epoch = [&](const posta::Epoch& /*epoch*/) { ++epochs_run; };
    const bool same = outcome(posta::fit(own_network, waves(), held_out(), options)) == expected;
    CHECK(same);
    CHECK(epochs_run == 10 - (step / 3));
  }
}

TEST_CASE("a new run sets an earlier checkpoint aside") {
  const test::Scratch scratch;
  interrupted_at(13, tiny_mlp(), scratch / "checkpoint");
  interrupted_at(4, tiny_mlp(), scratch / "checkpoint");
  CHECK(step_of(scratch / "checkpoint.previous") == "13");
}

TEST_CASE("a run that dies resumes from its last periodic checkpoint") {
  const test::Scratch scratch;
  FitOptions options = ten_epochs(scratch / "checkpoint");
  options.checkpoint_every = 4;
  options.on_epoch = [](const posta::Epoch& epoch) {
    if (epoch.number == 7) throw std::logic_error("the callback failed");
  };
  CHECK_THROWS_AS(posta::fit(tiny_mlp(), waves(), held_out(), options), std::logic_error);
  CHECK(step_of(options.checkpoint) == "12");
  CHECK(test::gap(answers(posta::fit(tiny_mlp(), waves(), held_out(), ten_epochs(options.checkpoint, true))),
                  answers(posta::fit(tiny_mlp(), waves(), held_out(), ten_epochs()))) == 0);
}

TEST_CASE("a checkpoint of another run is refused and left as it is") {
  const test::Scratch scratch;
  FitOptions same = ten_epochs(scratch / "checkpoint");
  // Without scalers to compare, other data must still be noticed.
  same.standardize_inputs = same.standardize_targets = false;
  posta::fit(tiny_mlp(), waves(), held_out(), same).save(scratch / "model");
  const std::string before = read_file(same.checkpoint);
  same.resume = true;

  const auto refused = [](const std::string& cause, const auto&... arguments) {
    return test::throws<posta::FileError>([&] { posta::fit(arguments...); }, {cause});
  };
  const auto changed = [&](auto FitOptions::* field, const auto& value) {
    FitOptions options = same;
    options.*field = value;
    return options;
  };
  CHECK(refused("epochs is 10", tiny_mlp(), waves(), held_out(), changed(&FitOptions::epochs, 11)));
  CHECK(refused("seed is 0", tiny_mlp(), waves(), held_out(), changed(&FitOptions::seed, 1)));
  CHECK(refused("lr is 0.05", tiny_mlp(), waves(), held_out(), changed(&FitOptions::lr, 0.1)));
  CHECK(refused("method is posta", tiny_mlp(), waves(), held_out(), same, posta::Nll()));
  CHECK(refused("t2.start is 100", tiny_mlp(), waves(), held_out(), same,
                posta::Annealing{.t2 = {.start = 1, .end = 30, .cap = 0.3}}));
  CHECK(refused("activation is silu", Mlp{.activation = posta::Activation::relu}, waves(), held_out(), same));
  CHECK(refused("architecture is mlp", tiny_cnn(), waves(), held_out(), same));
  CHECK(refused("members is 1", tiny_mlp(), waves(), held_out(), changed(&FitOptions::members, 2)));
  CHECK(refused("training_rows is 24", tiny_mlp(), waves(23), held_out(), same));
  CHECK(refused("other data", tiny_mlp(), waves(24, 1), held_out(), same));
  CHECK(refused("other data", tiny_mlp(), waves(), waves(6, 1), same));
  CHECK(refused("not a checkpoint", tiny_mlp(), waves(), held_out(),
                changed(&FitOptions::checkpoint, scratch / "model")));
  CHECK(refused("cannot open", tiny_mlp(), waves(), held_out(),
                changed(&FitOptions::checkpoint, scratch / "none")));
  const bool untouched = read_file(same.checkpoint) == before;
  CHECK(untouched);
}

TEST_CASE("a resumed run takes from its checkpoint every option that is not given") {
  const test::Scratch scratch;
  const posta::Annealing method{.t2 = {.start = 3, .end = 0.5}, .divide_loss = false};
  FitOptions options{.epochs = 6,
                     .batch_size = 5,
                     .lr = 0.02,
                     .optimizer = posta::OptimizerKind::adam,
                     .seed = 4,
                     .members = 2,
                     .freeze = {"trunk"},
                     .input_units = {{1, 2}, {3, 4}},
                     .validation = 0.3,
                     .keep_best = false,
                     .patience = 50,
                     .calibrate = false,
                     .metadata = {{"note", "first"}}};
  const auto whole = posta::fit(tiny_mlp(), waves(), options, method);

  std::atomic<bool> stop = false;
  options.checkpoint = scratch / "checkpoint";
  options.stop = &stop;
  options.on_epoch = [&](const posta::Epoch& /*epoch*/) { stop = true; };
  REQUIRE(posta::fit(tiny_mlp(), waves(), options, method).history().interrupted);
  const auto resumed = posta::fit(Mlp{}, waves(), {.checkpoint = options.checkpoint, .resume = true});
  CHECK(test::gap(answers(resumed), answers(whole)) == 0);
  CHECK(resumed.sigma_scale() == 1);
  CHECK(resumed.metadata().at("note") == "first");
  CHECK(SafeTensors::load(options.checkpoint).metadata.at("posta.run.patience") == "50");
}

TEST_CASE("a model keeps the names of a table's columns, through splits and files") {
  const test::Scratch scratch;
  using Names = std::vector<std::string>;
  const TensorDataset houses = posta::read_table(POSTA_DATA_DIR "/boston.csv").dataset("MEDV", {"rm", "age"});
  posta::fit(tiny_mlp(), posta::split(houses).train, {.epochs = 1}).save(scratch / "model");
  const auto loaded = posta::load<float, Mlp>(scratch / "model");
  CHECK(loaded.input_names() == Names{"rm", "age"});
  CHECK(loaded.target_names() == Names{"medv"});
  CHECK(loaded.input_shape() == posta::Shape{2});
  CHECK(posta::load(test::fixture("format/mlp.safetensors")).input_names().empty());
  CHECK(test::throws<posta::ShapeError>([] { waves().set_names({"x"}, {}); },
                                        {"1 names for 2 input channels"}));
}

TEST_CASE("divergence names its step and leaves the last good checkpoint") {
  const test::Scratch scratch;
  const TensorDataset data = waves();
  FitOptions options = ten_epochs(scratch / "checkpoint");
  // Finite, so that it passes for data, but its square overflows a float. Every batch gets it.
  options.on_epoch = [&](const posta::Epoch& epoch) {
    if (epoch.number == 4) data.targets().fill(1e30);
  };
  CHECK(test::throws<posta::DivergenceError>([&] { posta::fit(tiny_mlp(), data, held_out(), options); },
                                             {"at step 13 of 30", options.checkpoint.string()}));
  CHECK(step_of(options.checkpoint) == "12");
  CHECK(test::gap(answers(posta::fit(tiny_mlp(), waves(), held_out(), ten_epochs(options.checkpoint, true))),
                  answers(posta::fit(tiny_mlp(), waves(), held_out(), ten_epochs()))) == 0);
}

TEST_CASE("files of format version 1 predict what they did") {
  const auto from = [](const std::string& name) {
    return probe(posta::load(test::fixture("format/" + name)));
  };
  CHECK(test::gap(from("mlp.safetensors"), Doubles({4}, {105.82459, 99.33183, 2.06558, 3.59110})) < 1e-6);
  CHECK(test::gap(from("dilated_cnn.safetensors"), Doubles({4}, {104.72064, 96.34558, 0.71406, 0.73678})) <
        1e-6);
  CHECK(test::gap(from("checkpoint.safetensors"), Doubles({4}, {106.20354, 99.47152, 2.62557, 4.19262})) <
        1e-6);
}

TEST_CASE("a checkpoint of format version 1 resumes to the model that its run made") {
  const test::Scratch scratch;
  const Path checkpoint =
      scratch.write("checkpoint", read_file(test::fixture("format/checkpoint.safetensors")));
  REQUIRE(step_of(checkpoint) == "17");
  const auto model = posta::fit(tiny_mlp(), waves(), held_out(), ten_epochs(checkpoint, true));
  CHECK(test::gap(answers(model), answers(posta::load(test::fixture("format/mlp.safetensors")))) < 1e-4);
}
