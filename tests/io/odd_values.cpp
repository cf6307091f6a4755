#include "posta/csv/table.hpp"
#include "support/checks.hpp"
#include "support/files.hpp"
#include "support/told.hpp"

namespace {

std::vector<double> drawn(posta::Index count, std::uint64_t seed, double (*draw)(posta::Random&)) {
  posta::Random random(seed);
  std::vector<double> values(count);
  for (double& value : values) value = draw(random);
  return values;
}

}  // namespace

TEST_CASE("a code for a missing value must look like one, and lie apart") {
  using Values = std::vector<double>;
  const auto codes_beside = [](double low, double high, const Values& more) {
    Values values = more;
    for (int i = 0; i <= 10; ++i) values.push_back(std::lerp(low, high, i / 10.0));
    return posta::detail::missing_codes_in(values);
  };
  for (const double code : {-999.0, -9999.0, 999.9, -999.25, 99.0, 9998.0, -32768.0, 65535.0, 9.96921e36})
    CHECK(codes_beside(-3, 12, {code, code}) == Values{code});
  CHECK(codes_beside(1, 5, {-888, -999, test::nan}) == Values{-999, -888});
  CHECK(codes_beside(0, 50'000, {-99}) == Values{-99});
  CHECK(codes_beside(-250, 250, {-999, -999, -999}) == Values{-999});
  CHECK(codes_beside(273, 350, {77, 77, 77}).empty());
  CHECK(codes_beside(9, 29, {99, 99, 99}).empty());
  Values readings = drawn(200, 0, [](posta::Random& random) { return random.uniform(20, 30); });
  readings.insert(readings.end(), {-200, -200, -200, 1234});
  CHECK(posta::detail::missing_codes_in(readings) == Values{-200});
  CHECK(codes_beside(10, 700, {999}).empty());
  CHECK(codes_beside(-2000, 2000, {-999}).empty());
  CHECK(codes_beside(1, 5, {-1234}).empty());
  CHECK(codes_beside(1e15, 1e19, {1e21}).empty());
}

TEST_CASE("slips are wild, and a long tail's own values seldom are") {
  int false_alarms = 0;
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    std::vector<double> values = drawn(300, seed, [](posta::Random& random) { return random.normal(50, 5); });
    CHECK(posta::detail::wild_among(values).empty());
    values[7] *= 10;
    values[90] *= -1000;
    CHECK(posta::detail::wild_among(values) == std::vector<posta::Index>{7, 90});
    const auto skewed =
        drawn(2000, seed, [](posta::Random& random) { return std::exp(random.normal(0, 1.3)); });
    false_alarms += posta::detail::wild_among(skewed).empty() ? 0 : 1;
  }
  CHECK(false_alarms <= 1);
}

TEST_CASE("only values that span decades get a logarithm") {
  using posta::detail::knee_of_decades;
  CHECK(knee_of_decades(
            drawn(500, 1, [](posta::Random& random) { return std::pow(10, random.uniform(0, 4)); })) > 0);
  CHECK(knee_of_decades(drawn(500, 1, [](posta::Random& random) { return std::exp(random.normal()); })) == 0);
  CHECK(knee_of_decades(drawn(500, 1, [](posta::Random& random) { return std::pow(random.normal(), 3); })) ==
        0);
}

TEST_CASE("every line that is left out is named") {
  const test::Scratch scratch;
  const test::Told told;
  CHECK(posta::read_table(
            scratch.write("a.csv", "Trial 4\nx,y\nm,kg\n1,2\n# odd\n3,4\nx,y\n5,6\nx,y\nTotal,12\n"))
            .rows() == 3);
  for (const char* words : {"a title or a comment: line 1\n", "units: line 3\n", "a comment: line 5\n",
                            "the header again: lines 7 and 9\n", "totals or notes: line 10\n"})
    CHECK(told.says(words));
}

TEST_CASE("a data set takes odd cells as they are, and names them") {
  std::string bytes = "price,depth,y\n";
  for (int row = 0; row < 40; ++row)
    bytes += posta::detail::text(row % 2 == 0 ? "$" : "€", row, ',', row == 3 ? -999 : row, ',',
                                 row == 5 ? 80'000 : row, '\n');
  const test::Scratch scratch;
  const test::Told told;
  CHECK(posta::read_table(scratch.write("a.csv", bytes)).dataset().inputs()(3, 1) == -999);
  CHECK(told.says("'price' mixes $ and €"));
  CHECK(told.says("'depth': -999 looks like a code for a missing value (line 5)"));
  CHECK(told.says("'y': 80000 is wild, far beyond all the rest (line 7)"));
}

TEST_CASE("a column stands in for one name only, and a doubtful match is told") {
  const test::Scratch scratch;
  const posta::Table table = posta::read_table(scratch.write("a.csv", "t,Sale Price,t_max\n1,2,3\n"));
  const test::Told told;
  CHECK(test::throws([&] { table.values({"T", "t"}); }, {"no column is named 'T', and 't' is another one"}));
  CHECK(table.values("sale_price").item() == 2);
  CHECK(told.all().empty());
  CHECK(test::to_vector(table.values({"T", "T_max"})) == std::vector<double>{1, 3});
  CHECK(told.says("'t' as 'T' and 't_max' as 'T_max'"));
}

TEST_CASE("a file has one claim at a time, and a signal's handler can remove what is unfinished") {
  using posta::detail::Claim;
  const test::Scratch scratch;
  {
    const Claim first(scratch / "model");
    const Claim other(scratch / "report");
    CHECK(test::throws<posta::FileError>([&] { return Claim(scratch / "./model"); }, {"another run"}));
    CHECK(std::filesystem::is_empty(scratch.folder()));
  }
  const Claim again(scratch / "model");
  const posta::detail::ReplacingFile unfinished(scratch / "model");
  CHECK_FALSE(std::filesystem::is_empty(scratch.folder()));
  posta::detail::remove_partial_files();
  CHECK(std::filesystem::is_empty(scratch.folder()));
}
