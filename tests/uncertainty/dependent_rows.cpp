// Groups, times and repeated rows in splits and folds.

#include <set>

#include "support/coverage.hpp"
#include "support/scratch.hpp"

namespace {

using posta::Index, posta::Random, posta::TensorDataset;
using Doubles = posta::Tensor<double>;

std::set<double> values_in(const Doubles& values) { return {values.values().begin(), values.values().end()}; }

/// Whether no target of one part is in another.
bool are_apart(const posta::Splits<TensorDataset>& parts) {
  const auto all =
      values_in(posta::concat({parts.train.targets(), parts.validation.targets(), parts.test.targets()}, 0));
  return all.size() == values_in(parts.train.targets()).size() +
                           values_in(parts.validation.targets()).size() +
                           values_in(parts.test.targets()).size();
}

Doubles labels_below(Index count, Index rows, Random& random) {
  const auto labels = Doubles::empty({rows});
  for (double& label : labels.values()) label = static_cast<double>(random.index(count));
  return labels;
}

}  // namespace

TEST_CASE("split keeps groups whole, and puts later times later") {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    Random random(seed);
    const Doubles labels = labels_below(20 + random.index(100), 300, random);
    const TensorDataset data(Doubles::normal({300, 2}, random), labels);
    const auto grouped = split(data, {.validation = 0.2, .seed = seed, .groups = labels});
    CHECK(are_apart(grouped));
    CHECK(grouped.train.size() + grouped.validation.size() + grouped.test.size() == 300);
    CHECK(std::abs(grouped.validation.size() - 60) < 15);

    const auto timed = split(data, {.times = labels});
    CHECK(amax(timed.train.targets()).item() < amin(timed.validation.targets()).item());
    CHECK(amax(timed.validation.targets()).item() < amin(timed.test.targets()).item());
  }
}

TEST_CASE("labels may be text, whole numbers or an Eigen vector, and bad ones are named") {
  const TensorDataset data(Doubles({6}, {1, 2, 3, 4, 5, 6}), Doubles({6}, {7, 7, 8, 8, 9, 9}));
  const auto by = [&](const posta::RowLabels& groups) {
    return split(data, {.validation = 0.3, .test = 0.3, .groups = groups});
  };
  CHECK(are_apart(by(std::vector<std::string>{"a", "a", "b", "b", "c", "c"})));
  CHECK(are_apart(by(std::vector{4, 4, 1, 1, 0, 0})));
  CHECK(are_apart(by(Eigen::VectorXi{{4, 4, 1, 1, 0, 0}})));
  // A double could not tell these apart.
  constexpr std::int64_t large = std::int64_t{1} << 60;
  CHECK(are_apart(by(std::vector{large, large, large + 1, large + 1, large + 2, large + 2})));
  CHECK(test::throws<posta::ShapeError>([&] { by(std::vector{1, 2}); }, {"2 groups for 6 rows"}));
  CHECK(test::throws<posta::DataError>([&] { by(std::vector{1, 1, 1, 2, 2, 2}); },
                                       {"too few groups", "validation"}));
  CHECK(test::throws<posta::DataError>(
      [&] { split(data, {.times = std::vector{1.0, 2.0, test::nan, 4.0, 5.0, 6.0}}); }, {"times", "row 2"}));
  CHECK(test::throws([&] { split(data, {.times = std::vector<std::string>(6, "noon")}); },
                     {"times must be numbers"}));
  CHECK(test::throws([&] { posta::fit(posta::Mlp{}, data, data, {.groups = std::vector(6, 1)}); },
                     {"pass them to split"}));
}

TEST_CASE("repeated rows stay together unasked, and rows that are equal by chance do not") {
  Random random(1);
  const auto once = Doubles::normal({100, 3}, random);
  const Doubles thrice = posta::concat({once, once, once}, 0);
  const TensorDataset repeated(thrice, sum(thrice, 1));
  CHECK(are_apart(split(repeated)));
  CHECK(!are_apart(split(repeated, {.keep_repeats_together = false})));

  const TensorDataset discrete(labels_below(50, 300, random), Doubles::normal({300}, random));
  CHECK(test::gap(split(discrete).test.targets(),
                  split(discrete, {.keep_repeats_together = false}).test.targets()) == 0);
}

TEST_CASE("fit calibrates for new groups") {
  // The inputs tell the patient, whose own level is all that there is to learn.
  const auto patients = [](Index count, std::uint64_t seed) {
    Random random(seed);
    const auto each = [&](const Doubles& own) {
      return reshape(broadcast_to(own, {count, 10, own.shape(2)}), {-1, own.shape(2)});
    };
    const Doubles x = each(Doubles::normal({count, 1, 6}, random));
    const Doubles y = each(Doubles::normal({count, 1, 1}, random));
    return TensorDataset(x + (0.01 * Doubles::normal(x.shape(), random)),
                         y + (0.1 * Doubles::normal(y.shape(), random)));
  };
  std::vector<Index> ids(1000);
  for (Index row = 0; row < 1000; ++row) ids[row] = row / 10;
  const TensorDataset unseen = patients(300, 2);
  posta::FitOptions options{.epochs = 60, .validation = 0.3, .novelty = false};
  CHECK(evaluate(posta::fit(posta::Mlp{}, patients(100, 1), options), unseen).coverage < 0.5);
  options.groups = ids;
  CHECK(evaluate(posta::fit(posta::Mlp{}, patients(100, 1), options), unseen).coverage > 0.88);
}

TEST_CASE("no fold trains on a group or a time that it holds out, or on a later time") {
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    Random random(seed);
    const Doubles groups = labels_below(5 + random.index(40), 200, random);
    const Doubles times = labels_below(3 + random.index(100), 200, random);
    const bool has_groups = seed % 3 != 0;
    const bool has_times = seed % 3 != 1;
    const auto dependence = posta::detail::dependence_of(
        "test", 200, has_groups ? groups : posta::RowLabels(), has_times ? times : posta::RowLabels());
    const std::vector<Index> rows = random.permutation(200);
    std::vector<int> held(200);
    for (const auto& fold : has_times ? time_folds(rows, dependence, 5)
                                      : posta::detail::group_folds(rows, dependence.groups, 5)) {
      for (const Index row : fold.held_out) {
        ++held[row];
        CHECK(std::ranges::none_of(fold.train, [&](Index seen) {
          return (has_groups && groups(seen) == groups(row)) || (has_times && times(seen) >= times(row));
        }));
      }
    }
    CHECK(std::ranges::max(held) == 1);
    CHECK(std::ranges::count(held, 1) >= (has_times ? 20 : 200));
  }
}
