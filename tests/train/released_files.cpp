// Files outlive the process, and the release, that wrote them.

#include <cstdlib>

#include "support/checks.hpp"
#include "support/saved_models.hpp"

TEST_CASE("a file of format version 1 of each architecture and method predicts what it did") {
  const auto all = test::saved_models();
  CHECK(all.size() == 17);
  for (const test::SavedModel& saved : all) {
    CAPTURE(saved.name);
    const auto [mean, sigma] = saved.model.predict(saved.inputs);
    CHECK(test::gap(mean, saved.expected.mean) < 1e-5);
    CHECK(test::gap(sigma, saved.expected.sigma) < 1e-5);
  }
}

// NOLINTBEGIN(concurrency-mt-unsafe,cert-env33-c): this program, which has one thread here, starts itself
// again
TEST_CASE("every layer reloads in a new process") {
  posta::Random random;
  const auto inputs = posta::Tensor<double>::normal({20, 4, 4, 2}, random, 3, 2);
  const auto outputs = [&](const posta::Model<>& model) {
    const auto [mean, sigma] = model.predict(inputs);
    return posta::concat({mean, sigma}, 0);
  };
  if (const char* given = std::getenv("POSTA_SAVED")) {
    const std::filesystem::path folder = given;
    posta::SafeTensors answer;
    answer.put("outputs", outputs(posta::load(folder / "model", test::AllLayers(posta::Random(2)))));
    answer.save(folder / "answer");
    return;
  }
  // The new process has one thread too.
  const test::Threads serial(1);
  const test::Scratch scratch;
  const posta::TensorDataset data(inputs, reshape(square(inputs), {20, 16, 2}));
  const auto model =
      posta::fit(test::AllLayers(posta::Random(1)), data, data, {.epochs = 3, .batch_size = 8});
  model.save(scratch / "model");
  const std::string again = posta::detail::text("OMP_NUM_THREADS=1 POSTA_SAVED=", scratch.folder(), " '",
                                                doctest::getContextOptions()->binary_name.c_str(),
                                                "' --minimal '--test-case=every layer reloads*'");
  REQUIRE(std::system(again.c_str()) == 0);
  CHECK(test::gap(posta::SafeTensors::load(scratch / "answer").get<double>("outputs"), outputs(model)) == 0);
}
// NOLINTEND(concurrency-mt-unsafe,cert-env33-c)
