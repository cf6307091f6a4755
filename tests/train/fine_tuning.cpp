// Starting from weights that were trained elsewhere.

#include <posta/posta.hpp>

#include "support/checks.hpp"
#include "support/files.hpp"

using namespace posta;

namespace {

Sequential<> normed_trunk(Random& random) {
  return Sequential{Linear(2, 6, random), BatchNorm(6), Activation::tanh};
}

TrunkAndHead<> normed_network(NetworkSpec spec) {
  Sequential trunk = normed_trunk(spec.random);
  return {std::move(trunk), GaussianHead(6, 1, spec.random)};
}

TensorDataset plane(std::uint64_t seed = 0) {
  Random random(seed);
  const auto inputs = Tensor<double>::normal({70, 2}, random, 5, 2);
  return {inputs, sum(inputs, 1, true) + Tensor<double>::normal({70, 1}, random)};
}

/// The names of the tensors that differ.
std::string changes(const std::vector<NamedTensor<float>>& before, const Module<float>& module) {
  std::vector<std::string> names;
  for (std::size_t i = 0; const auto& now : module.state_dict()) {
    if (test::gap(now.tensor, before[i++].tensor) != 0) names.push_back(now.name);
  }
  return detail::join(names, " ");
}

}  // namespace

TEST_CASE("frozen parts keep their weights and statistics, by any method, for that run only") {
  for (const std::string name : {"posta", "faithful", "anchored-ensemble", "quantile"}) {
    CAPTURE(name);
    auto model = fit(normed_network, plane(), {.epochs = 1}, method_named(name));
    const auto before = detail::clone_all(model.network().state_dict());
    model.fit(plane(1), plane(2), {.epochs = 2, .freeze = {"trunk", "head.bias"}});
    CHECK(changes(before, model.network()) == "head.weight");
    model.fit(plane(1), plane(2), {.epochs = 2, .freeze = {"trunk.0"}});
    CHECK(changes(before, model.network()) ==
          "trunk.1.weight trunk.1.bias trunk.1.running_mean trunk.1.running_var head.weight head.bias");
    CHECK(test::throws([&] { model.fit(plane(), plane(2), {.freeze = {"trunk", "hea"}}); },
                       {"no 'hea'", "head.weight"}));
    CHECK(model.network().parameters().size() == 6);
  }
  CHECK(test::throws([] { fit(normed_network, plane(), {.freeze = {"trunk", "head"}}); }, {"no parameters"}));
}

TEST_CASE("a checkpoint resumes only with the same parts frozen") {
  const test::Scratch scratch;
  FitOptions options{.epochs = 1, .freeze = {"trunk"}, .checkpoint = scratch / "checkpoint"};
  const auto model = fit(normed_network, plane(), options);
  options.resume = true;
  CHECK(changes(model.network().state_dict(), fit(normed_network, plane(), options).network()).empty());
  options.freeze = {"head"};
  CHECK(test::throws<FileError>([&] { fit(normed_network, plane(), options); }, {"freeze is trunk"}));
}

TEST_CASE("a network trained for the mean, in its own units, gives the same means with a calibrated sigma") {
  Random random(3);
  Sequential trunk = normed_trunk(random);
  const Linear last(6, 1, random);
  const Units of_inputs{.offset = {1, 2}, .scale = {3, 4}};
  const Units of_targets{.offset = {10}, .scale = {5}};
  const TensorDataset data = plane();
  const auto means =
      of_targets.restore(last(trunk(of_inputs.standardize(data.inputs().to<float>()), Context())));

  auto model = fit(TrunkAndHead(std::move(trunk), GaussianHead<>::with_mean(last)), plane(1), data,
                   {.epochs = 0,
                    .input_units = of_inputs,
                    .target_units = of_targets,
                    .novelty = false,
                    .calibrate_shape = false});
  const Prediction prediction = model.predict(data.inputs());
  CHECK(test::gap(prediction.mean, means) < 1e-5);
  const double rmse = evaluate(prediction, data.targets()).rmse;
  CHECK(test::gap(prediction.sigma, Tensor<double>::full({70, 1}, rmse)) < 1e-5);
  CHECK(model.sigma_scale() == doctest::Approx(rmse / 5));

  model.fit(data, data, {.epochs = 30, .lr = 0.05, .input_units = model.input_units()});
  CHECK(evaluate(model, data).rmse < rmse / 2);
  CHECK(model.target_units().scale == of_targets.scale);
  CHECK(test::throws([&] { model.fit(data, data, {.standardize_inputs = false}); }, {"keeps its units"}));
  CHECK(test::throws([&] { model.fit(data, data, {.target_units = {{0}, {1}}}); }, {"keeps its units"}));
}

TEST_CASE("units that cannot be used are named") {
  const auto refused = [](const FitOptions& options, const std::string& cause) {
    return test::throws([&] { fit(Mlp{}, plane(), options); }, {cause});
  };
  CHECK(refused({.input_units = {{0}, {1}}}, "1 scales for 2 channels"));
  CHECK(refused({.target_units = {{0}, {0}}}, "positive scale"));
  CHECK(refused({.standardize_targets = false, .target_units = {{0}, {1}}}, "standardize_targets is false"));
}

TEST_CASE("a part of a file loads into a part of a network") {
  const test::Scratch scratch;
  const auto saved = normed_network({.random = Random(1)});
  save_state(scratch / "state", saved);
  Random random(2);
  Sequential trunk = normed_trunk(random);
  CHECK(test::throws<FileError>([&] { load_state(scratch / "state", trunk); },
                                {"'0.weight' is missing", "such as 'head.bias'"}));
  load_state(scratch / "state", trunk, {.prefix = "trunk"});
  CHECK(changes(saved.state_dict(), trunk).empty());

  CHECK(test::throws<FileError>(
      [&] { load_state(scratch / "state", trunk, {.prefix = "trunk", .ignore = {"trunk.0"}}); },
      {"no 'trunk.trunk.0' to ignore"}));

  TrunkAndHead wider(normed_trunk(random), GaussianHead(6, 3, random));
  load_state(scratch / "state", wider, {.ignore = {"head"}});
  CHECK(changes(saved.state_dict(), wider) == "head.weight head.bias");

  const auto ensemble = fit(normed_network, plane(), {.epochs = 1}, AnchoredEnsemble{});
  ensemble.save(scratch / "ensemble");
  auto member = normed_network({});
  load_state(scratch / "ensemble", member, {.prefix = "members.0"});
  CHECK(changes(ensemble.network().state_dict(), member).empty());
}

TEST_CASE("a data set is scored as its predictions are, without what its mask hides") {
  const TensorDataset data = plane();
  const auto model = fit(Mlp{}, data, {.epochs = 1});
  const Tensor<double> mask = data.targets() > 10;
  MetricAccumulator expected;
  expected.add(model.predict(data.inputs()), data.targets(), mask);
  const Metrics found = evaluate(model, TensorDataset(data.inputs(), data.targets(), mask));
  CHECK(found.count == sum(mask).item());
  CHECK(found.crps == doctest::Approx(expected.result().crps));
  CHECK(evaluate(model, TensorDataset(data.inputs(), reshape(data.targets(), {70}))).mae ==
        evaluate(model, data).mae);
  CHECK(test::throws<ShapeError>([&] { model.predict(Eigen::Vector2d(1, 2)); }, {"transpose()"}));
}
