#pragma once

#include <algorithm>
#include <iostream>
#include <optional>
#include <posta/posta.hpp>
#include <string>
#include <utility>
#include <vector>

#include "../cli/columns.hpp"

// Noisy series and their clean versions, for denoising.

namespace task {

using posta::detail::lowercase;

struct SeriesColumns {
  std::vector<std::string> noisy;
  std::vector<std::string> clean;
};

struct Series {
  /// Both are [length, channels].
  posta::Tensor<double> noisy;
  posta::Tensor<double> clean;
  /// Empty where the table had no header.
  SeriesColumns columns{};

  posta::Index length() const { return clean.shape(0); }

  Series part(posta::Index begin, posta::Index end) const {
    return {slice(noisy, 0, begin, end), slice(clean, 0, begin, end), columns};
  }

  /// The whole series as a single sample.
  posta::TensorDataset whole() const {
    const posta::Shape shape{1, length(), -1};
    return posta::TensorDataset(reshape(noisy, shape), reshape(clean, shape))
        .set_names(columns.noisy, columns.clean);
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
    const auto clean = slice(series_.clean, 0, begin, begin + length);
    return {.input = noise_ ? with_noise(clean, *noise_, random).noisy
                            : slice(series_.noisy, 0, begin, begin + length),
            .target = clean};
  }

 private:
  Series series_;
  std::optional<double> noise_;
};

inline bool is_time(const std::string& column) {
  const std::string name = lowercase(column);
  return name == "t" || name == "time";
}

/// Columns are paired by their names, as `noisy_x` with `clean_x`. Without
/// such names, the first half are noisy and the second clean; a column named `t` or `time` is passed over.
inline SeriesColumns pair_columns(const posta::Table& table, const std::string& path) {
  std::vector<std::string> noisy;
  std::vector<std::string> clean;
  std::vector<std::string> others;
  for (const std::string& name : table.names()) {
    if (const auto at = lowercase(name).find("noisy"); at != std::string::npos) {
      noisy.push_back(name);
      // The rest keeps its case, as x and X may be two channels.
      const std::string partner = std::string(name).replace(at, 5, "clean");
      const auto found = posta::detail::TableAccess{table}.matching(partner);
      clean.push_back(found.size() == 1 ? table.names()[found.front()] : partner);
    } else if (!is_time(name)) {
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

/// The rows are taken as equal steps, whatever a column of times says.
inline void warn_of_uneven_times(const posta::Table& table, const std::string& path) {
  for (const auto& column : posta::detail::TableAccess{table}.content().columns) {
    if (!is_time(column.name) || table.rows() < 3) continue;
    const double usual =
        (column.number(table.rows() - 1) - column.number(0)) / static_cast<double>(table.rows() - 1);
    for (posta::Index row = 1; row < table.rows(); ++row) {
      const double step = column.number(row) - column.number(row - 1);
      if (step < 0 || step > 2.5 * usual)
        return cli::warn(path, ": ", posta::detail::TableAccess{table}.place(row), ": the time '",
                         column.name, "' jumps, but the rows are taken as equal steps in their order");
    }
  }
}

/// From a table with a row a time step.
inline Series read_series(const std::string& path) {
  const posta::Table table = posta::read_table(path);
  const SeriesColumns columns = pair_columns(table, path);
  warn_of_uneven_times(table, path);
  const posta::TensorDataset data = table.dataset(columns.clean, columns.noisy);
  return {data.inputs(), data.targets(), {data.input_names(), data.target_names()}};
}

/// A network knows its channels by position, so one in another's place would be used without any sign of
/// trouble.
inline void require_channel_order(const std::string& path, const std::vector<std::string>& given,
                                  const std::vector<std::string>& trained) {
  for (std::size_t place = 0; place < given.size(); ++place) {
    const auto places = posta::detail::NameIndex(trained).matching(given[place]);
    if (!places.empty() && std::ranges::count(places, place) == 0)
      throw posta::FileError(path + ": its channels must come in the order " + cli::listed(trained));
  }
}

/// [1, length, channels] of a table that needs no clean columns. `known` are a model's names for its inputs.
inline posta::Tensor<double> read_noisy(const std::string& path, const std::vector<std::string>& known,
                                        posta::Index channels) {
  const posta::Table table = posta::read_table(path);
  warn_of_uneven_times(table, path);
  std::vector<std::string> columns = known;
  if (known.empty() ||
      !std::ranges::all_of(known, [&](const std::string& name) { return table.contains(name); })) {
    columns = table.names();
    std::erase_if(columns, is_time);
    const auto is_noisy = [](const std::string& name) {
      return lowercase(name).find("noisy") != std::string::npos;
    };
    if (std::ranges::any_of(columns, is_noisy) || std::ssize(columns) == 2 * channels)
      columns = pair_columns(table, path).noisy;
    if (std::ssize(columns) != channels)
      throw posta::FileError(cli::text(path, ": it has ", posta::detail::counted(columns.size(), "channel"),
                                       ", and the model takes ", channels));
    require_channel_order(path, columns, known);
    std::cerr << "note: the channels are taken by position: " << cli::listed(columns) << '\n';
  }
  return reshape(table.values(columns), {1, table.rows(), channels});
}

/// In order of time: 80% trains and 10% each validates and tests, or with no test part 90% and 10%.
inline posta::Splits<Series> read_series_splits(const std::string& path, bool with_test) {
  const Series all = read_series(path);
  const posta::Index tenth = all.length() / 10;
  if (tenth == 0)
    posta::detail::fail_in(path, "with only ", all.length(), " rows the validation split would be empty");
  const posta::Index end = all.length() - (with_test ? tenth : 0);
  return {all.part(0, end - tenth), all.part(end - tenth, end), all.part(end, all.length())};
}

}  // namespace task
