// Data sets, splits and scalers.

#include <array>
#include <numeric>

#include "posta/posta.hpp"
#include "support/checks.hpp"
#include "support/told.hpp"

namespace {

using posta::Index, posta::Random, posta::TensorDataset, test::to_vector;
using Doubles = posta::Tensor<double>;
using List = std::vector<double>;

List counting(Index count, double first = 0) {
  List values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

TensorDataset numbered_rows(Index count) {
  return {counting(count), counting(count, 1000), counting(count, 2000)};
}

/// The input is the row's number and the target a random draw. Row 7's input has another shape.
class Drawn : public posta::Dataset {
 public:
  Index size() const override { return 10; }

  posta::Sample sample(Index row, Random& random) const override {
    return {.input = Doubles::full({row == 7 ? 2 : 1}, static_cast<double>(row)),
            .target = Doubles::normal({1}, random)};
  }
};

posta::detail::Scaler fitted_to(const Doubles& values, const Doubles& mask = {}) {
  posta::detail::ScalerFitter fitter;
  fitter.add(values, mask);
  return fitter.scaler();
}

}  // namespace

TEST_CASE("a TensorDataset gives samples and batches by row") {
  const TensorDataset data(Doubles({3, 2}, counting(6)), List{7, 8, 9});
  Random random;
  CHECK(data.size() == 3);
  CHECK(to_vector(data.sample(1, random).input) == List{2, 3});
  CHECK(data.sample(1, random).target.rank() == 0);
  const posta::Batch batch = data.batch(std::array<Index, 2>{2, 0}, random);
  CHECK(test::gap(batch.inputs, Doubles({2, 2}, {4, 5, 0, 1})) == 0);
  CHECK(to_vector(batch.targets) == List{9, 7});
  CHECK_FALSE(batch.mask.defined());
  CHECK(test::throws<posta::ShapeError>([&] { data.sample(3, random); }, {"3"}));
}

TEST_CASE("a TensorDataset names shapes that do not fit") {
  const auto inputs = Doubles::ones({3, 2});
  CHECK(test::throws<posta::ShapeError>([&] { TensorDataset(inputs, counting(4)); }, {"[3, 2]", "[4]"}));
  CHECK(test::throws<posta::ShapeError>([&] { TensorDataset(inputs, inputs, counting(3)); },
                                        {"[3, 2]", "[3]"}));
}

TEST_CASE("a row's random draws do not depend on its batch") {
  const Drawn data;
  const Doubles together = data.batch(std::array<Index, 2>{1, 4}, Random(5)).targets;
  CHECK(data.batch(std::array<Index, 1>{4}, Random(5)).targets.item() == together(1, 0));
  CHECK(data.batch(std::array<Index, 1>{4}, Random(6)).targets.item() != together(1, 0));
  CHECK(together(0, 0) != together(1, 0));
}

TEST_CASE("samples of different shapes are named by row") {
  CHECK(test::throws<posta::ShapeError>([] { Drawn().batch(std::array<Index, 2>{3, 7}, Random()); },
                                        {"row 7 is [2]", "row 3 is [1]"}));
}

TEST_CASE("a split puts each row in one part, with its target and mask") {
  const auto [train, validation, held_out] =
      posta::split(numbered_rows(100), {.validation = 0.2, .test = 0.1});
  CHECK(validation.size() == 20);
  CHECK(held_out.size() == 10);
  List seen;
  for (const TensorDataset& part : {train, validation, held_out}) {
    for (Index row = 0; row < part.size(); ++row) {
      seen.push_back(part.inputs()(row));
      CHECK(part.targets()(row) == seen.back() + 1000);
      CHECK(part.mask()(row) == seen.back() + 2000);
    }
  }
  CHECK(seen != counting(100));
  std::ranges::sort(seen);
  CHECK(seen == counting(100));
}

TEST_CASE("the seed picks the split, and a series can stay in order") {
  const auto test_rows = [](const posta::SplitOptions& options) {
    return to_vector(posta::split(numbered_rows(50), options).test.inputs());
  };
  CHECK(test_rows({.seed = 1}) == test_rows({.seed = 1}));
  CHECK(test_rows({.seed = 1}) != test_rows({.seed = 2}));
  CHECK(test_rows({.shuffle = false}) == counting(5, 45));
  CHECK(test_rows({.test = 0}).empty());
}

TEST_CASE("any data set splits into views of the same rows") {
  const TensorDataset data = numbered_rows(20);
  const posta::Subset view = posta::split(static_cast<const posta::Dataset&>(data)).test;
  const List copied = to_vector(posta::split(data).test.inputs());
  Random random;
  CHECK(to_vector(view.batch(std::array<Index, 2>{0, 1}, random).inputs) == copied);
  CHECK(view.sample(1, random).input.item() == copied[1]);
  CHECK(test::throws<posta::ShapeError>([&] { view.sample(2, random); }, {"no row 2 among 2"}));
  CHECK(test::throws<posta::ShapeError>([&] { posta::Subset(data, {20}); }, {"no row 20 among 20"}));
}

TEST_CASE("a split that would be empty is named") {
  const auto refused = [](Index rows, const posta::SplitOptions& options, const std::string& cause) {
    return test::throws([&] { posta::split(numbered_rows(rows), options); }, {cause});
  };
  CHECK(refused(4, {}, "validation split would be empty"));
  CHECK(refused(4, {.validation = 0.5}, "test split would be empty"));
  CHECK(refused(10, {.validation = 0.5, .test = 0.5}, "training split would be empty"));
  CHECK(refused(10, {.validation = -0.1}, "validation must be at least 0"));
  CHECK(refused(10, {.test = 20}, "below 1"));
}

TEST_CASE("a scaler gives each channel mean 0 and deviation 1, and a constant one scale 1") {
  const Doubles values({2, 3}, {90, 0.1, 1e6 - 0.1, 110, 0.1, 1e6 + 0.1});
  const auto scaler = fitted_to(values);
  CHECK(scaler.offset[0] == 100);
  CHECK(scaler.scale[0] == 10);
  CHECK(scaler.scale[1] == 1);
  CHECK(test::gap(scaler.standardize<float>(values), Doubles({2, 3}, {-1, 0, -1, 1, 0, 1})) < 1e-6);
  CHECK(fitted_to(Doubles({2}, {0.3, 0.1 + 0.2})).scale == List{1});
}

TEST_CASE("un-scaling shifts a mean and not a sigma") {
  const posta::detail::Scaler scaler{.offset = {100}, .scale = {10}};
  CHECK(scaler.restore_means(Doubles::zeros({1})).item() == 100);
  CHECK(scaler.restore_sigmas(Doubles::ones({1}), 1).item() == 10);
}

TEST_CASE("a scaler passes over masked values") {
  const Doubles values({3}, {1, test::nan, 5});
  const Doubles mask({3}, {1, 0, 1});
  CHECK(to_vector(fitted_to(values, mask).standardize<double>(values, mask)) == List{-1, 0, 1});
}

TEST_CASE("values too large to standardise are named by channel") {
  CHECK(test::throws<posta::DataError>([] { fitted_to(Doubles({2, 2}, {0, 1e200, 1, -1e200})); },
                                       {"channel 1"}));
}

TEST_CASE("rows of numbers in standard containers are a matrix, unless they are ragged") {
  const posta::Tensor<double> expected({2, 3}, {1, 2, 3, 4, 5, 6});
  const auto gap = [&](const posta::Values& rows) { return test::gap(rows.tensor(), expected); };
  CHECK(gap(std::vector<std::vector<double>>{{1, 2, 3}, {4, 5, 6}}) == 0);
  CHECK(gap(std::vector<std::array<float, 3>>{{1, 2, 3}, {4, 5, 6}}) == 0);
  CHECK(gap(std::array{Eigen::Vector3d(1, 2, 3), Eigen::Vector3d(4, 5, 6)}) == 0);
  const std::vector<std::vector<double>> ragged{{1, 2, 3}, {4, 5}};
  CHECK(test::throws<posta::ShapeError>([&] { gap(ragged); }, {"row 1 has 2 numbers"}));
}

TEST_CASE("fit warns if few rows calibrate its intervals") {
  for (const posta::Index rows : {100, 200}) {
    posta::Random random;
    const auto x = posta::Tensor<double>::normal({rows, 2}, random);
    const std::string told = test::warnings_of([&] { posta::fit(posta::Mlp{}, x, x, {.epochs = 1}); });
    CHECK((told.find("10 rows calibrate") != std::string::npos) == (rows == 100));
  }
}
