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

// NOLINTBEGIN(concurrency-mt-unsafe,bugprone-command-processor): this program, which has one thread here,
// starts itself again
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
// NOLINTEND(concurrency-mt-unsafe,bugprone-command-processor)

TEST_CASE("a checkpoint of release 1.0 shows by its scale that its run was not calibrated") {
  const test::Scratch scratch;
  const auto runs = posta::SafeTensors::load(test::fixture("format/resumed.safetensors"));
  const posta::TensorDataset data(runs.get<double>("data.table.inputs"),
                                  runs.get<double>("data.table.targets"));
  auto file = posta::SafeTensors::load(test::fixture("format/checkpoints/posta.safetensors"));
  file.put("posta.sigma_scale", posta::Tensor<double>::ones({}));
  file.save(scratch / "checkpoint");
  CHECK(posta::fit(posta::Mlp{}, data, data, {.checkpoint = scratch / "checkpoint", .resume = true})
            .sigma_scale() == 1);
}

TEST_CASE(
    "a checkpoint of release 1.0 of each architecture and method resumes, with no option restated, to the "
    "model that its run made") {
  const test::Scratch scratch;
  const auto runs = posta::SafeTensors::load(test::fixture("format/resumed.safetensors"));
  CHECK(runs.metadata.size() == 17);
  for (const auto& [name, task] : runs.metadata) {
    INFO(name);
    const auto part = [&](const std::string& key) {
      return runs.contains(key) ? runs.get<double>(key) : posta::Tensor<double>();
    };
    const std::string stem = "data." + task;
    const posta::TensorDataset data(part(stem + ".inputs"), part(stem + ".targets"), part(stem + ".mask"));
    const auto checkpoint = scratch / name;
    std::filesystem::copy_file(test::fixture("format/checkpoints/" + name + ".safetensors"), checkpoint);
    const auto method = posta::method_named(posta::SafeTensors::load(checkpoint).metadata.at("posta.method"));
    const auto resume = [&](auto network) {
      return posta::fit(std::move(network), data, data, {.checkpoint = checkpoint, .resume = true}, method);
    };
    const std::map<std::string, std::function<posta::Model<>()>> by_task{
        {"table", [&] { return resume(posta::Mlp{}); }},
        {"series", [&] { return resume(posta::DilatedCnn{}); }},
        {"molecules", [&] { return resume(posta::MessagePassing{}); }},
        {"photos", [&] { return resume(posta::Upscaler{}); }},
        {"scans", [&] { return resume(posta::UNet{}); }},
        {"layers", [&] { return resume(test::AllLayers(posta::Random())); }}};
    const auto [mean, sigma] = by_task.at(task)().predict(data.inputs());
    CHECK(test::gap(mean, part(name + ".mean")) < 1e-3);
    CHECK(test::gap(sigma, part(name + ".sigma")) < 1e-3);
  }
}
