// Files of format version 2, as they were first written.

#include "support/checks.hpp"
#include "support/files.hpp"
#include "support/own_parts.hpp"
#include "support/scratch.hpp"

namespace {

std::filesystem::path version_2(const std::string& name) {
  return test::fixture("format/2/" + name + ".safetensors");
}

posta::TensorDataset data_of_run(const posta::SafeTensors& runs, const std::string& name) {
  posta::TensorDataset data(runs.get<double>(name + ".inputs"), runs.get<double>(name + ".targets"));
  if (runs.contains(name + ".gradients")) data.set_gradients(runs.get<double>(name + ".gradients"));
  return data;
}

}  // namespace

TEST_CASE("models of format version 2 predict what they did") {
  const auto answers = posta::SafeTensors::load(version_2("predictions"));
  CHECK(answers.metadata.size() == 9);
  for (const auto& [name, description] : answers.metadata) {
    INFO(name);
    const auto part = [&, key = name + '.'](const char* which) { return answers.get<double>(key + which); };
    const auto path = version_2(name);
    const posta::Prediction prediction =
        name == "table" ? posta::load_table_model(path).predict(posta::Table(part("inputs"), {"day", "x"}))
                        : posta::load(path).predict(part("inputs"));
    CHECK(test::gap(prediction.mean, part("mean")) < 1e-4);
    CHECK(test::gap(prediction.sigma, part("sigma")) < 1e-4);
    CHECK(test::gap(prediction.quantile(0.8), part("quantile")) < 1e-4);
    CHECK(test::gap(prediction.novelty, part("novelty")) < 0.03);
  }
  const auto slopes =
      posta::load(version_2("gradients")).predict_gradients(answers.get<double>("gradients.inputs"));
  CHECK(test::gap(slopes.sigma, answers.get<double>("gradients.gradient_sigma")) < 1e-4);
}

TEST_CASE("a blend of format version 2 reads text, dates and gaps as it did") {
  const auto model = posta::load_table_model(version_2("blend"));
  const posta::Table rows = posta::read_table(test::fixture("format/2/blend.csv"));
  std::vector<posta::TableWarning> warnings;
  const posta::Prediction prediction = model.predict(rows, warnings);
  const auto gap = [&](const posta::Tensor<double>& found, const std::string& part) {
    const auto expected = rows.values({"price_" + part, "damage_" + part});
    return amax(abs(found - expected) / prediction.sigma).item();
  };
  CHECK(gap(prediction.mean, "mean") < 1e-3);
  CHECK(gap(prediction.sigma, "sigma") < 1e-3);
  CHECK(gap(prediction.quantile(0.8), "quantile") < 1e-3);
  CHECK(gap(model.conformal_interval(prediction, 0.8).lower, "lower") < 1e-3);
}

TEST_CASE("a checkpoint of format version 2 predicts as it did, and resumes to the model that its run made") {
  const test::Scratch scratch;
  const auto runs = posta::SafeTensors::load(version_2("resumed"));
  CHECK(runs.metadata.size() == 8);
  for (const auto& [name, method_name] : runs.metadata) {
    INFO(name);
    const posta::TensorDataset data = data_of_run(runs, name);
    const auto checkpoint = scratch / name;
    std::filesystem::copy_file(version_2("checkpoints/" + name), checkpoint);
    const auto method = name == "custom" ? test::with_own_sgd(test::widening<double>())
                                         : posta::method_named<double>(method_name);
    const auto opened = name == "custom" ? posta::load<double, posta::Mlp>(checkpoint, method)
                                         : posta::load<double>(checkpoint);
    CHECK(test::gap(opened.predict(data.inputs()).sigma, runs.get<double>(name + ".halfway_sigma")) < 1e-8);

    const auto resume = [&](const auto& network) {
      return posta::fit<double>(network, data, data, {.checkpoint = checkpoint, .resume = true}, method);
    };
    const std::map<std::string, std::function<posta::Model<double>()>> by_architecture{
        {"mlp", [&] { return resume(posta::Mlp{}); }},
        {"message_passing", [&] { return resume(posta::MessagePassing{}); }},
        {"upscaler", [&] { return resume(posta::Upscaler{}); }},
        {"unet", [&] { return resume(posta::UNet{}); }}};
    const auto model =
        by_architecture.at(posta::SafeTensors::load(checkpoint).metadata.at("posta.architecture"))();
    CHECK(test::gap(model.predict(data.inputs()).mean, runs.get<double>(name + ".mean")) < 1e-5);
  }
}

TEST_CASE("the saved state of an adaptive interval, and of an average of weights, opens") {
  const auto adaptive = posta::AdaptiveConformal::load(version_2("adaptive"));
  const posta::Prediction unit{posta::Tensor<double>::zeros({1}), posta::Tensor<double>::ones({1})};
  CHECK(adaptive.interval(unit).upper.item() == doctest::Approx(2.884562));

  posta::Random random;
  const posta::Linear<double> layer(1, 1, random);
  posta::WeightAverage average(layer.state_dict());
  posta::load_state(version_2("average"), average);
  average.swap();
  // It saw weights of 1 and then 12, and its second update keeps an eleventh.
  CHECK(layer.weight().item() == doctest::Approx(11));
}
