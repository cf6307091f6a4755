// Every method with every built-in network, through files and checkpoints; and what is refused.
#include "support/checks.hpp"
#include "support/files.hpp"
#include "support/tasks.hpp"

using namespace posta;
using test::gap_between;
using test::throws;

namespace {

/// It has no dropout, and does not pass the context to its head.
class Plain : public Network<float> {
 public:
  explicit Plain(Random random) : head_(add_module("head", GaussianHead<float>(3, 1, random))) {}
  Gaussian<float> forward(const Tensor<float>& x, const Context& /*context*/) const override {
    return head_(x);
  }

 private:
  const GaussianHead<float>& head_;
};

}  // namespace

TEST_CASE(
    "each method trains each network that suits it, alone and as an ensemble, and resumes and reloads "
    "exactly") {
  const test::Scratch scratch;
  for (const auto& task : test::five_tasks<float>()) {
    for (const std::string& name : method_names()) {
      for (const Index members : {1, 2}) {
        INFO(name, " with ", members, " on ", task.name);
        const bool has_quantiles = name == "quantile" || name == "collaborating";
        const Method<float> method = method_named(name);
        FitOptions options = test::brief_run(Device::cpu);
        options.members = members;
        if (members == 1 && name.ends_with("ensemble")) {
          CHECK(throws([&] { task.trained(options, method); }, {name, "members must be at least 2"}));
          continue;
        }
        if (has_quantiles && task.data.targets().rank() > 1) {
          CHECK(throws([&] { task.trained(options, method); }, {name, "one number a sample"}));
          continue;
        }
        const Prediction whole = task.trained(options, method).predict(task.data.inputs());
        CHECK(whole.quantiles.defined() == has_quantiles);
        CHECK(whole.novelty.shape() == whole.epistemic_sigma.shape());
        CHECK(whole.novelty.shape() == whole.mean.shape());

        std::atomic<bool> stop = false;
        options.checkpoint = scratch / "checkpoint";
        options.stop = &stop;
        options.on_epoch = [&](const Epoch& epoch) { stop = epoch.number == 1; };
        task.trained(options, method);
        stop = false;
        options.resume = true;
        task.trained(options, method).save(scratch / "model");
        const auto loaded = load(scratch / "model");
        CHECK(loaded.method() == name);
        CHECK(gap_between(loaded.predict(task.data.inputs()), whole) == 0);
      }
    }
  }
}

TEST_CASE("calibration spreads quantiles and both parts of sigma alike, for more rows than one chunk") {
  const auto task = test::five_tasks<double>().front();
  FitOptions options = test::brief_run(Device::cpu);
  options.members = 2;
  options.novelty = options.calibrate_shape = false;
  const auto scaled = task.trained(options, QuantileRegression{});
  options.calibrate = false;
  const auto raw = task.trained(options, QuantileRegression{});
  Random random(1);
  const auto rows = Tensor<double>::normal({1500, 3}, random);
  const Prediction a = scaled.predict(rows);
  const Prediction b = raw.predict(rows);
  const double factor = raw.history().result.sigma_scale;
  CHECK(std::abs(factor - 1) > 0.01);
  CHECK(test::gap(a.epistemic_sigma, b.epistemic_sigma * factor) < 1e-12);
  CHECK(test::gap(a.interval().upper - a.mean, (b.interval().upper - b.mean) * factor) < 1e-12);
}

TEST_CASE("ttda flips images and flips the outputs back, and tiles keep the epistemic part") {
  const auto task = test::five_tasks<double>()[3];
  const auto model =
      task.trained(test::brief_run(Device::cpu),
                   Ttda{.input_noise = 1e-30, .flip_horizontally = true, .flip_vertically = true});
  const Tensor<double> image = slice(task.data.inputs(), 0, 0, 1);
  const Prediction upright = model.predict(image);
  for (const int axis : {1, 2})
    CHECK(test::gap(detail::reversed(model.predict(detail::reversed(image, axis)).mean, axis), upright.mean) <
          1e-12);
  const Prediction tiled = predict_tiled(model, reshape(image, {4, 5, 3}), {.size = 2});
  CHECK(test::gap(reshape(tiled.epistemic_sigma, upright.mean.shape()), upright.epistemic_sigma) < 1e-6);
  CHECK(mean(upright.epistemic_sigma).item() > 1e-3);
}

TEST_CASE("what does not suit is refused before training, with the reason") {
  const test::Scratch scratch;
  const TensorDataset data = test::five_tasks<float>().front().data;
  const FitOptions options{.checkpoint = scratch / "checkpoint"};
  const auto refused = [&](auto network, const Method<float>& method,
                           std::initializer_list<std::string> words) {
    return throws([&] { fit(std::move(network), data, data, options, method); }, words);
  };
  CHECK(refused(Plain(Random()), McDropout{}, {"dropout", "no random layer"}));
  CHECK(refused(Plain(Random()), ConcreteDropout{}, {"concrete-dropout", "no random layer"}));
  CHECK(refused(Plain(Random()), Faithful{}, {"faithful", "pass the context"}));
  CHECK(refused(Plain(Random()), DeepEnsemble{}, {"a network for each member"}));
  CHECK(
      refused([](const NetworkSpec& /*spec*/) { return Plain(Random()); }, DeepEnsemble{}, {"same weights"}));
  CHECK(refused(Plain(Random()), Ttda{.flip_vertically = true}, {"only images"}));
  CHECK(refused(Plain(Random()), Ttda{.passes = 1}, {"passes must be at least 2"}));
  CHECK_FALSE(std::filesystem::exists(options.checkpoint));

  CHECK(throws([] { method_named("bayes"); }, {"no method 'bayes'", "posta, nll", "collaborating"}));
  CHECK(throws([] { method_named("dropout", {{"rate", "0.1"}}); }, {"no setting 'rate'", "probability"}));
  CHECK(throws([] { method_named("dropout", {{"passes", "many"}}); }, {"passes", "'many'"}));
  auto model = fit(Plain(Random()), data, data, {.epochs = 1}, CollaboratingNetworks{});
  CHECK(throws([&] { model.input_gradients(data.inputs()); }, {"'collaborating' has none"}));
  CHECK(throws([&] { model.fit(data, data, {.members = 3}); }, {"1 members"}));
}

TEST_CASE("for every method, the targets' offset moves only the mean, and their scale every part") {
  const auto task = test::five_tasks<double>().front();
  const TensorDataset other(task.data.inputs(), (10 * task.data.targets()) - 100);
  for (const std::string& name : method_names()) {
    CAPTURE(name);
    const auto method = method_named<double>(name);
    Prediction expected = task.trained(test::brief_run(Device::cpu), method).predict(other.inputs());
    expected = detail::map_parts(expected, [&](auto part) {
      if (part == &Prediction::novelty || part == &Prediction::parameters) return expected.*part;
      return (10 * (expected.*part)) -
             (part == &Prediction::mean || part == &Prediction::quantiles ? 100 : 0);
    });
    CHECK(gap_between(task.fit(other, other, test::brief_run(Device::cpu), method).predict(other.inputs()),
                      expected) < 1e-4);
  }
}

TEST_CASE("quantiles that a network crosses come out in order") {
  const test::Scratch scratch;
  SafeTensors file = SafeTensors::load(test::fixture("format/models/quantile.safetensors"));
  // One of the two signs makes the head fall somewhere.
  for (const double factor : {1000, -1}) {
    const std::string name = "posta.method.quantile.last.weight";
    file.put(name, file.get<float>(name) * factor);
    file.save(scratch / "model");
    Random random;
    const Prediction prediction = load(scratch / "model").predict(Tensor<double>::normal({20, 3}, random));
    const auto quantiles = as_matrix(prediction.quantiles);
    for (const auto& row : quantiles.rowwise()) CHECK(std::is_sorted(row.begin(), row.end()));
    const auto [lower, upper] = prediction.interval(0.5);
    CHECK(amin(upper - lower).item() >= 0);
  }
}
