#pragma once

#include <algorithm>
#include <optional>
#include <posta/posta.hpp>
#include <string>
#include <utility>
#include <vector>

// Noisy series and their clean versions, for denoising.

namespace task {

/// Both are [length, channels].
struct Series {
  posta::Tensor<double> noisy;
  posta::Tensor<double> clean;

  posta::Index length() const { return clean.shape(0); }

  Series part(posta::Index begin, posta::Index end) const {
    return {slice(noisy, 0, begin, end), slice(clean, 0, begin, end)};
  }

  /// The whole series as a single sample.
  posta::TensorDataset whole() const {
    const posta::Shape shape{1, length(), -1};
    return {reshape(noisy, shape), reshape(clean, shape)};
  }
};

inline Series with_noise(const posta::Tensor<double>& clean, double sigma, posta::Random& random) {
  return {clean + posta::Tensor<double>::normal(clean.shape(), random, 0, sigma), clean};
}

/// Random stretches of a series. Where the noise is known, each gets a fresh draw of it.
class Windows : public posta::Dataset {
 public:
  Windows(Series series, std::optional<double> noise) : series_(std::move(series)), noise_(noise) {}

  posta::Index size() const override { return std::clamp<posta::Index>(series_.length() / 32, 32, 1600); }

  posta::Sample sample(posta::Index /*row*/, posta::Random& random) const override {
    const posta::Index length = std::min<posta::Index>(series_.length(), 128);
    const posta::Index begin = random.index(series_.length() - length + 1);
    Series window = series_.part(begin, begin + length);
    if (noise_) window = with_noise(window.clean, *noise_, random);
    return {.input = window.noisy, .target = window.clean};
  }

 private:
  Series series_;
  std::optional<double> noise_;
};

struct SeriesColumns {
  std::vector<std::string> noisy;
  std::vector<std::string> clean;
};

/// Columns are paired by their names, as `noisy_x` with `clean_x`. Without
/// such names, the first half are noisy and the second clean; a column named `t` or `time` is passed over.
inline SeriesColumns pair_columns(const posta::Table& table, const std::string& path) {
  using posta::detail::lowercase;
  std::vector<std::string> noisy;
  std::vector<std::string> clean;
  std::vector<std::string> others;
  for (const std::string& name : table.names()) {
    std::string lowered = lowercase(name);
    if (const auto at = lowered.find("noisy"); at != std::string::npos) {
      noisy.push_back(name);
      clean.push_back(lowered.replace(at, 5, "clean"));
    } else if (lowered != "t" && lowered != "time") {
      others.push_back(name);
    }
  }
  if (noisy.empty()) {
    if (others.empty() || others.size() % 2 != 0) {
      posta::detail::fail_in(
          path, others.size(),
          " columns cannot be halved into noisy and clean; name them noisy_x, clean_x and so on");
    }
    const auto middle = others.begin() + (std::ssize(others) / 2);
    noisy.assign(others.begin(), middle);
    clean.assign(middle, others.end());
    if (lowercase(noisy.front()).find("clean") != std::string::npos) std::swap(noisy, clean);
  }
  return {noisy, clean};
}

/// From a table with a row a time step.
inline Series read_series(const std::string& path) {
  const posta::Table table = posta::read_table(path);
  const auto [noisy, clean] = pair_columns(table, path);
  return {table.values(noisy), table.values(clean)};
}

/// A model knows its channels by position, so swapped ones would be scored without any sign of trouble.
inline void require_same_channel_order(const std::string& path, const std::string& test_path) {
  const auto trained = pair_columns(posta::read_table(path), path).noisy;
  const auto tested = pair_columns(posta::read_table(test_path), test_path).noisy;
  if (trained != tested && std::ranges::is_permutation(trained, tested))
    posta::detail::fail_in(test_path, "its channels must come in the order ",
                           posta::detail::join(trained, ", "));
}

/// In order of time: 80% trains and 10% each validates and tests, or 90% and 10% beside a test file.
inline posta::Splits<Series> read_series_splits(const std::string& path, const std::string& test_path) {
  const Series all = read_series(path);
  if (!test_path.empty()) require_same_channel_order(path, test_path);
  const posta::Index tenth = all.length() / 10;
  if (tenth == 0)
    posta::detail::fail_in(path, "with only ", all.length(), " rows the validation split would be empty");
  const posta::Index end = all.length() - (test_path.empty() ? tenth : 0);
  return {all.part(0, end - tenth), all.part(end - tenth, end), all.part(end, all.length())};
}

}  // namespace task
