// For each method, the property that defines it, on data whose noise is known.
#include "posta/posta.hpp"
#include "support/checks.hpp"
#include "support/files.hpp"

using namespace posta;
using doctest::Approx;

namespace {

using Doubles = Tensor<double>;

const Mlp small{.hidden = {16, 16}};
const Mlp linear_model{.hidden = {}};

/// tanh(2x) on [-1, 1], with noise of sigma 0.2 + 0.1x.
TensorDataset curve(Index rows, std::uint64_t seed) {
  Random random(seed);
  const auto x = Doubles::uniform({rows, 1}, random, -1, 1);
  return {x, tanh(2 * x) + ((0.2 + (0.1 * x)) * Doubles::normal({rows, 1}, random))};
}

/// 3a + 4b, with noise of sigma 0.5.
TensorDataset plane(Index rows, std::uint64_t seed) {
  Random random(seed);
  const auto x = Doubles::normal({rows, 2}, random);
  return {x, matmul(x, Doubles({2, 1}, {3, 4})) + Doubles::normal({rows, 1}, random, 0, 0.5)};
}

Model<double> train(const Mlp& network, TensorDataset (*data)(Index, std::uint64_t),
                    const Method<double>& method, FitOptions options = {}, Index rows = 2000) {
  options.epochs = options.epochs.value_or(30);
  options.calibrate = false;
  return fit<double>(network, data(rows, 1), data(500, 2), options, method);
}

const Doubles probes({3, 1}, {-0.7, 0, 0.7});

void check_finds_the_curve(const Prediction& prediction) {
  CHECK(test::gap(prediction.mean, tanh(2 * probes)) < 0.06);
  CHECK(test::gap(prediction.aleatoric_sigma() / (0.2 + (0.1 * probes)), Doubles::ones({3, 1})) < 0.15);
}

SafeTensors file_of(const Model<double>& model) {
  const test::Scratch scratch;
  model.save(scratch / "model");
  return SafeTensors::load(scratch / "model");
}

/// The means of a network trained by squared error alone. Clipping would couple it to sigma, as would SOAP's
/// bases.
const FitOptions uncoupled{
    .epochs = 3, .optimizer = OptimizerKind::adamw, .max_grad_norm = 0, .keep_best = false};
Doubles least_squares_means(const Mlp& network) {
  return train(network, curve, Ttda{.input_noise = 1e-30}, uncoupled).predict(probes).mean;
}

/// x, with noise that is exponential, less its mean, times 0.3.
TensorDataset skewed(Index rows, std::uint64_t seed) {
  Random random(seed);
  const auto x = Doubles::uniform({rows, 1}, random, -1, 1);
  return {x, x - (0.3 * (log(Doubles::uniform({rows, 1}, random)) + 1))};
}

}  // namespace

TEST_CASE("beta-nll runs from the NLL to a mean that learns by squared error") {
  check_finds_the_curve(train(small, curve, BetaNll{}).predict(probes));
  const auto means = [](const Mlp& network, const Method<double>& method) {
    return train(network, curve, method, uncoupled).predict(probes).mean;
  };
  CHECK(test::gap(means(small, BetaNll{.beta = 0}), means(small, Nll{})) < 1e-9);
  CHECK(test::gap(means(linear_model, BetaNll{.beta = 1}), least_squares_means(linear_model)) < 1e-9);
  CHECK(test::gap(means(linear_model, BetaNll{}), least_squares_means(linear_model)) > 1e-4);
}

TEST_CASE("faithful's mean is that of a network with no sigma") {
  check_finds_the_curve(train(small, curve, Faithful{}).predict(probes));
  CHECK(test::gap(train(small, curve, Faithful{}, uncoupled).predict(probes).mean,
                  least_squares_means(small)) < 1e-9);
}

TEST_CASE("dropout's spread is that of its masks, and its noise is what validation data asks for") {
  const Mlp network{.hidden = {4}, .activation = Activation::none};
  const FitOptions raw{.epochs = 5, .standardize_inputs = false, .standardize_targets = false};
  const auto model = train(network, plane, McDropout{.probability = 0.2, .passes = 4000, .noise = 0.3}, raw);
  const SafeTensors file = file_of(model);
  const Doubles row({1, 2}, {1, -2});
  const Doubles hidden = sum(file.get<double>("trunk.0.weight") * row, 1) + file.get<double>("trunk.0.bias");
  const Doubles terms = slice(file.get<double>("head.weight"), 0, 0, 1) * hidden;
  const Prediction prediction = model.predict(row);
  CHECK(prediction.epistemic_sigma.item() ==
        Approx(std::sqrt(0.2 / 0.8 * sum(square(terms)).item())).epsilon(0.03).scale(0));
  CHECK(prediction.aleatoric_sigma().item() == Approx(0.3).epsilon(1e-4));

  const auto chosen = train(network, plane, McDropout{.probability = 1e-4}, {.epochs = 10, .lr = 0.02});
  CHECK(chosen.predict(row).aleatoric_sigma().item() == Approx(0.5).epsilon(0.08).scale(0));
}

TEST_CASE("concrete dropout learns to drop less from more data") {
  const auto scarce =
      fit<double>(small, curve(20, 1), curve(20, 2), {.epochs = 1000, .keep_best = false, .calibrate = false},
                  ConcreteDropout{});
  const auto plenty = train(small, curve, ConcreteDropout{}, {.epochs = 40, .keep_best = false});
  const auto probability = [](const Model<double>& model) {
    return mean(sigmoid(slice(file_of(model).get<double>("posta.method.logits"), 0, 0, 2))).item();
  };
  CHECK(probability(scarce) > 0.15);
  CHECK(probability(plenty) < 0.07);
  CHECK(sum(scarce.predict(probes).epistemic_sigma).item() >
        2 * sum(plenty.predict(probes).epistemic_sigma).item());
  CHECK(test::gap(plenty.predict(probes).sigma / (0.2 + (0.1 * probes)), Doubles::ones({3, 1})) < 0.2);
}

TEST_CASE("an ensemble is the mixture of its members") {
  const FitOptions brief{
      .epochs = 1, .lr = 1e-3, .members = 3, .standardize_inputs = false, .standardize_targets = false};
  const auto model = train(linear_model, curve, Annealing{}, brief);
  const SafeTensors file = file_of(model);
  std::vector<Doubles> outputs;
  for (const std::string head : {"members.0.head.", "members.1.head.", "members.2.head."})
    outputs.push_back(reshape(
        (0.7 * reshape(file.get<double>(head + "weight"), {2})) + file.get<double>(head + "bias"), {1, 2}));
  const auto [means, sigmas] = to_gaussian(concat(outputs, 0));
  const Prediction prediction = model.predict(Doubles({1, 1}, {0.7}));
  CHECK(prediction.mean.item() == Approx(mean(means).item()));
  CHECK(std::pow(prediction.epistemic_sigma.item(), 2) == Approx(var(means, {}, false, 0).item()));
  CHECK(std::pow(prediction.aleatoric_sigma().item(), 2) == Approx(mean(square(sigmas)).item()));
  CHECK(prediction.epistemic_sigma.item() > 0.05);
}

TEST_CASE("a deep ensemble's members agree on the noise, and disagree away from the data") {
  const auto model = train(small, curve, DeepEnsemble{}, {.epochs = 15});
  CHECK(model.members() == 5);
  check_finds_the_curve(model.predict(probes));
  CHECK(model.predict(Doubles({1, 1}, {4})).epistemic_sigma.item() >
        10 * amax(model.predict(probes).epistemic_sigma).item());

  const Prediction spread_alone =
      train(small, curve, DeepEnsemble{.deterministic = true}, {.epochs = 3}).predict(probes);
  CHECK(amax(spread_alone.aleatoric_sigma()).item() < 1e-3);
  CHECK(test::gap(spread_alone.mean, tanh(2 * probes)) < 0.15);
}

TEST_CASE(
    "an anchored ensemble keeps the prior's spread where the data says nothing, and loses it elsewhere") {
  const auto second_input_unseen = [](Index rows, std::uint64_t seed) {
    const TensorDataset data = plane(rows, seed);
    return TensorDataset(data.inputs() * Doubles({2}, {1, 0}),
                         data.targets() - (4 * slice(data.inputs(), 1, 1, 2)));
  };
  const FitOptions options{.epochs = 40,
                           .batch_size = 25,
                           .lr = 0.1,
                           .weight_decay = 0,
                           .members = 100,
                           .standardize_inputs = false,
                           .standardize_targets = false,
                           .keep_best = false};
  const auto model =
      train(linear_model, second_input_unseen, AnchoredEnsemble{.prior_scale = 3}, options, 100);
  const Prediction prediction = model.predict(Doubles({2, 2}, {1, 0, 0, 1}));
  // A weight starts uniform within 1 / sqrt(2).
  CHECK(prediction.epistemic_sigma(1, 0) == Approx(3 / std::sqrt(6.0)).epsilon(0.15).scale(0));
  CHECK(prediction.epistemic_sigma(0, 0) < 0.05);
  CHECK(prediction.mean(0, 0) == Approx(3).epsilon(0.05).scale(0));
  CHECK(prediction.aleatoric_sigma()(0, 0) == Approx(0.5).epsilon(0.1).scale(0));
}

TEST_CASE("ttda's sigma is the inputs' noise as the network passes it on, chosen to match the errors") {
  const Doubles row({1, 2}, {0.5, 0.5});
  const FitOptions options{.epochs = 10, .lr = 0.05, .standardize_inputs = false};
  CHECK(train(linear_model, plane, Ttda{.input_noise = 0.02, .passes = 3000}, options)
            .predict(row)
            .sigma.item() == Approx(0.02 * 5).epsilon(0.04).scale(0));
  CHECK(train(linear_model, plane, Ttda{.passes = 300}, options).predict(row).sigma.item() ==
        Approx(0.5).epsilon(0.15).scale(0));
}

TEST_CASE("ttda keeps the epoch that fits best without noise") {
  const History open = train(small, curve, Ttda{}, {.epochs = 4}).history();
  const History noiseless = train(small, curve, Ttda{.input_noise = 1e-30}, {.epochs = 4}).history();
  CHECK(open.best_epoch == noiseless.best_epoch);
  for (std::size_t i = 0; i < 4; ++i)
    CHECK(open.epochs[i].validation_mae == Approx(noiseless.epochs[i].validation_mae));
}

TEST_CASE("the quantile methods find a skewed noise's quantiles, and are scored on them" *
          doctest::test_suite("long")) {
  const TensorDataset unseen = skewed(4000, 3);
  const Metrics gaussian = evaluate(train(small, skewed, Nll{}).predict(unseen.inputs()), unseen.targets());
  for (const Method<float>& method :
       std::array<Method<float>, 2>{QuantileRegression{}, CollaboratingNetworks{}}) {
    CAPTURE(method.name());
    const auto model = fit(small, skewed(2000, 1), skewed(20, 2),
                           {.epochs = 60, .batch_size = 64, .keep_best = false, .calibrate = false}, method);
    const auto [lower, upper] = model.predict(probes).interval(0.8);
    CHECK(test::gap(lower, probes - (0.3 * (std::log(0.9) + 1))) < 0.05);
    CHECK(test::gap(upper, probes - (0.3 * (std::log(0.1) + 1))) < 0.08);
    const Metrics own = evaluate(model.predict(unseen.inputs()), unseen.targets());
    CHECK(own.ece < gaussian.ece / 2);
    CHECK(own.crps < gaussian.crps);
    CHECK(own.log_likelihood > gaussian.log_likelihood + 0.1);
  }
}

TEST_CASE("quantile regression's sharpness narrows its intervals" * doctest::test_suite("long")) {
  const auto width = [](double sharpness) {
    return mean(train(small, curve, QuantileRegression{.sharpness_weight = sharpness},
                      {.epochs = 5, .keep_best = false})
                    .predict(probes)
                    .sigma)
        .item();
  };
  CHECK(width(0.5) < 0.8 * width(0));
}

TEST_CASE("a Gaussian's quantiles score as that Gaussian") {
  Random random(5);
  Prediction prediction{Doubles::normal({300}, random), Doubles::uniform({300}, random, 0.5, 2)};
  const Doubles targets = Doubles::normal({300}, random, 0, 2);
  const Metrics expected = evaluate(prediction, targets);
  const Interval wide = prediction.interval(0.9999);
  prediction.quantiles = reshape(prediction.mean, {300, 1}) +
                         (reshape(prediction.sigma, {300, 1}) * Doubles({199}, detail::normal_quantiles()));
  const Metrics found = evaluate(prediction, targets);
  CHECK(found.log_likelihood == Approx(expected.log_likelihood));
  CHECK(found.ece == Approx(expected.ece));
  CHECK(found.coverage == expected.coverage);
  CHECK(found.crps == Approx(expected.crps).epsilon(0.005));
  CHECK(test::gap(prediction.interval(0.9999).lower, wide.lower) < 1e-12);
  prediction.quantiles(7, 0) = 100;
  CHECK(test::throws<DataError>([&] { evaluate(prediction, targets); }, {"element 7", "in order"}));
}

TEST_CASE("evidential: the loss and the variances are a normal-inverse-gamma's") {
  const TensorDataset data = curve(1, 1);
  const auto network = small.build<double>({.input_shape = {1}, .target_shape = {1}});
  const detail::EvidentialMethod<double> method({.penalty = 0.3}, {.input_shape = {1}, .target_shape = {1}});
  const auto own = method.state_dict();
  const Gaussian<double> output = network(data.inputs(), {});
  const double beta = std::pow(output.sigma.item(), 2);
  const double error = data.targets().item() - output.mean.item();
  // With its last weights 0, the head gives the softplus of its biases.
  own[2].tensor.fill(0);
  for (const double raw : {-9.0, -1.0, 0.5, 40.0}) {
    CAPTURE(raw);
    own[3].tensor.copy_from(Doubles({2}, {0.3, raw}));
    const double nu = std::log1p(std::exp(0.3)) + 1e-3;
    const double alpha = 1 + std::log1p(std::exp(raw)) + 1e-3;
    // The targets follow a Student t.
    const double freedom = 2 * alpha;
    const double squared_scale = beta * (1 + nu) / (nu * alpha);
    const double density = std::tgamma((freedom + 1) / 2) / std::tgamma(freedom / 2) /
                           std::sqrt(freedom * squared_scale) *
                           std::pow(1 + (error * error / (freedom * squared_scale)), -(freedom + 1) / 2);
    CHECK(method.losses(network, data.inputs(), data.targets(), {}).item() ==
          Approx(-std::log(density) + (0.3 * std::abs(error) * ((2 * nu) + alpha))).epsilon(1e-7));
    const Estimate<double> estimate = method.predict(network, data.inputs());
    CHECK(std::pow(estimate.sigma.item(), 2) == Approx(squared_scale * freedom / (freedom - 2)));
    CHECK(std::pow(estimate.epistemic_sigma.item(), 2) == Approx(beta / (nu * (alpha - 1))));
  }
}

TEST_CASE("evidential: without its penalty, sigma is the noise's; with it, wider") {
  const Prediction plain = train(small, curve, Evidential{.penalty = 0}).predict(probes);
  check_finds_the_curve({plain.mean, plain.sigma});
  const Prediction doubtful = train(small, curve, Evidential{.penalty = 0.2}).predict(probes);
  CHECK(amin(doubtful.epistemic_sigma / plain.epistemic_sigma).item() > 1.2);
}
