// A prediction of many rows is made in chunks, on several threads.
#include <atomic>
#include <thread>

#include "support/checks.hpp"
#include "support/saved_models.hpp"

namespace {

/// Calibrated, but not trained.
template <class Architecture>
posta::Model<double> untrained(const Architecture& architecture, const posta::Shape& input,
                               const posta::Shape& target, bool novelty) {
  posta::Random random(1);
  const posta::TensorDataset data(posta::Tensor<double>::normal(posta::Shape{8} + input, random, 3, 2),
                                  posta::Tensor<double>::normal(posta::Shape{8} + target, random, -5, 4));
  return posta::fit<double>(architecture, data, data, {.epochs = 0, .novelty = novelty});
}

void check_against_single_rows(const posta::Model<double>& model, posta::Index rows) {
  posta::Random random(2);
  const auto inputs = posta::Tensor<double>::normal(posta::Shape{rows} + model.input_shape(), random, 3, 2);
  for (const int count : {1, 2, 3}) {
    const test::Threads threads(count);
    const posta::Prediction all = model.predict(inputs);
    for (const posta::Index row : {posta::Index{0}, rows / 2, rows - 1}) {
      const posta::Prediction alone = model.predict(slice(inputs, 0, row, row + 1));
      CHECK(test::gap(slice(all.mean, 0, row, row + 1), alone.mean) < 1e-10);
      CHECK(test::gap(slice(all.interval().upper, 0, row, row + 1), alone.interval().upper) < 1e-6);
    }
    std::vector<double> means(all.mean.size());
    std::vector<double> sigmas(means.size());
    model.predict_into(inputs, means, sigmas);
    CHECK(means == test::to_vector(all.mean));
    CHECK(sigmas == test::to_vector(all.sigma));
  }
}

}  // namespace

TEST_CASE("a row's prediction is the same in any chunk, on any thread and in the caller's buffers") {
  for (const bool novelty : {false, true}) {
    check_against_single_rows(untrained(posta::Mlp{.hidden = {4}}, {5}, {3}, novelty), 3100);
    check_against_single_rows(
        untrained(posta::DilatedCnn{.channels = 4, .dilations = {2}}, {300, 2}, {300, 1}, novelty), 11);
  }
  // Its outputs are finished in several parts of one chunk.
  check_against_single_rows(
      untrained(posta::Upscaler{.channels = 4, .blocks = 0}, {8, 8, 1}, {64, 64, 1}, false), 9);
}

TEST_CASE("a prediction names a bad row in any chunk, and buffers of the wrong size") {
  const auto model = untrained(posta::Mlp{.hidden = {4}}, {5}, {3}, false);
  const test::Threads threads(2);
  const auto inputs = posta::Tensor<double>::ones({3100, 5});
  std::vector<double> room(9300);
  std::vector<double> little(9299, 7);
  CHECK(test::throws<posta::ShapeError>([&] { model.predict_into(inputs, room, little); },
                                        {"predict_into", "9300 means", "9299"}));
  CHECK(std::ranges::count(little, 7) == 9299);
  CHECK(test::throws([&] { model.predict_into(inputs, room, room); }, {"overlap"}));
  inputs(3000, 1) = test::infinity;
  inputs(2900, 4) = test::nan;
  CHECK(test::throws<posta::DataError>([&] { model.predict(inputs); }, {"NaN in row 2900, channel 4"}));
}

TEST_CASE("a network that does not say that it is thread-safe is called on the caller's thread alone") {
  struct Watched : posta::TrunkAndHead<float> {
    Watched(posta::Random random, std::atomic<int>& count)
        : TrunkAndHead(posta::Sequential<float>(), posta::GaussianHead<float>(2, 1, random)),
          strangers(count) {}

    posta::Gaussian<float> forward(const posta::Tensor<float>& x,
                                   const posta::Context& context) const override {
      if (std::this_thread::get_id() != owner) ++strangers;
      return TrunkAndHead::forward(x, context);
    }
    bool is_replayable() const override { return true; }

    std::thread::id owner = std::this_thread::get_id();
    std::atomic<int>& strangers;
  };
  posta::Random random;
  std::atomic<int> strangers = 0;
  const auto inputs = posta::Tensor<double>::normal({4096, 2}, random);
  const auto model =
      posta::fit(Watched(random, strangers), inputs, sum(inputs, 1), {.epochs = 0, .calibrate = false});
  const test::Threads threads(2);
  model.predict(inputs);
  CHECK(strangers.load() == 0);
}
