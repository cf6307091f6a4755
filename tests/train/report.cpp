#include "posta/report/report.hpp"
#include "posta/csv/cell.hpp"

#include <iterator>
#include <sstream>

#include "posta/report/plots.hpp"
#include "support/checks.hpp"
#include "support/files.hpp"

using namespace posta;
using Numbers = std::vector<double>;

namespace {

/// The coordinates of the last series drawn, as the file has them.
Numbers last_series(const Plot& plot) {
  const std::string svg = plot.svg();
  const std::size_t start = svg.rfind(" d=\"") + 4;
  std::string steps = svg.substr(start, svg.find('"', start) - start);
  detail::replace_all(steps, "h0", "");
  std::ranges::replace_if(steps, [](char letter) { return letter > '9'; }, ' ');
  std::istringstream stream(steps);
  return {std::istream_iterator<double>(stream), {}};
}

}  // namespace

TEST_CASE(
    "a plot places values in proportion, or by their logarithm, and breaks a line at what it cannot show") {
  const Plot plot =
      Plot("", {}, {.logarithmic = true}).line(Numbers{0, 1, 2, 3, 4}, Numbers{1, 10, -1, test::nan, 1000});
  const Numbers at = last_series(plot);
  REQUIRE(at.size() == 6);
  CHECK((at[4] - at[0]) / (at[2] - at[0]) == doctest::Approx(4).epsilon(0.01));
  CHECK((at[5] - at[1]) / (at[3] - at[1]) == doctest::Approx(3).epsilon(0.01));
  CHECK(at[5] < at[1]);
  CHECK(plot.svg().find(detail::text('M', at[4], ' ', at[5])) != std::string::npos);
  CHECK(test::throws<ShapeError>([] { Plot("", {}, {}).points(Numbers{1, 2}, Numbers{1}); },
                                 {"2 values of x"}));
}

TEST_CASE("any range has a few ticks inside it") {
  Random random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    detail::Scale scale(trial % 2 == 0);
    const double first = trial % 50 < 2 ? std::floor(trial % 4 / 2.0) : std::pow(10, random.uniform(-30, 30));
    scale.include(first);
    if (trial % 7 != 0) scale.include(first * (1 + std::pow(10, random.uniform(-17, 20))));
    const Numbers ticks = scale.ticks();
    CAPTURE(trial);
    REQUIRE((ticks.size() >= 2 && ticks.size() <= 9));
    REQUIRE((scale.place(ticks.front()) > -1e-3 && scale.place(ticks.back()) < 1.001));
  }
}

TEST_CASE("the calibration and error plots show a sigma that is half the truth") {
  Random random(2);
  const auto truth = Tensor<double>::uniform({40'000}, random, 1, 10);
  auto target = Tensor<double>::normal(truth.shape(), random);
  const Prediction prediction{Tensor<double>::zeros(truth.shape()), truth.clone()};
  as_matrix(target).array() *= 2 * as_matrix(truth).array();

  const Numbers curve = last_series(calibration_plot(prediction, target));
  REQUIRE(curve.size() == 200);
  // At the level 94 / 99, z is 1.956, and a normal lies within half of that 67.2% of the time.
  CHECK((curve[189] - curve[1]) / (curve[199] - curve[1]) == doctest::Approx(0.672).epsilon(0.01));
  const Plot errors = error_plot(prediction, target);
  CHECK(last_series(errors).size() == 40);
  CHECK(errors.svg().find(R"(text-anchor="end">20<)") != std::string::npos);
}

TEST_CASE("a user's text stays text") {
  const std::string attack = R"x(</title><script>"'&)x";
  const test::Scratch scratch;
  const Plot plot = Plot(attack, {attack}, {attack}).line(Numbers{1}, Numbers{1}, attack);
  Report report(attack);
  report.heading(attack)
      .paragraph(attack)
      .plot(plot)
      .figures({{attack, 1}})
      .picture(scratch.write("a.png", "\x89PNGa"), attack);
  CHECK(report.html().find("<script") == std::string::npos);
  CHECK(report.html().find("<p>&#60;/title&#62;&#60;script&#62;&#34;&#39;&#38;</p>") != std::string::npos);
  CHECK(report.html().find("base64,iVBOR2E=\"") != std::string::npos);
  CHECK(test::throws<FileError>([&] { report.picture(scratch.write("b.png", "text"), ""); }, {"not a PNG"}));
}
