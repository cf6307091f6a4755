#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "posta/core/shape.hpp"
#include "posta/core/text.hpp"

// The few numbers of a column that would ruin a fit if they were taken as they stand. NaN is a gap.
namespace posta::detail {

/// Reorders `values`.
inline double quantile_of(std::vector<double>& values, double level) {
  const auto place = values.begin() + static_cast<Index>(level * static_cast<double>(values.size()));
  std::nth_element(values.begin(), place, values.end());
  return *place;
}

/// As loggers and surveys write for "not measured": -999, -999.25, 9998, 888, or the end of a type's range.
inline bool looks_like_code(double value) {
  const double size = std::abs(value);
  const bool ends_a_type = size == 32767 || size == 32768 || size == 65535 || size == 2147483647 ||
                           size == 2147483648 || size >= 1e20;
  if (ends_a_type || value == -9 || size == 999.25) return true;
  if (size < 66 || size >= 1e15) return false;
  std::string digits = plain_text(size);
  std::erase(digits, '.');
  if (digits.starts_with("99") && digits.back() >= '6') digits.back() = '9';
  return digits.front() >= '6' && digits.find_first_not_of(digits.front()) == std::string::npos;
}

/// Whether a value that occurs `count` times is too far from all the `others`, which are in order, to be
/// true.
inline bool stands_apart(double value, Index count, const std::vector<double>& others) {
  // The bulk leaves out a few at each end, which may be slips.
  const double low = others[others.size() / 50];
  const double high = others[others.size() - 1 - (others.size() / 50)];
  if (low == high || (value < 0 ? value >= low : value <= high)) return false;
  const auto next = std::lower_bound(others.begin(), others.end(), value);
  double gap = next == others.end() ? std::numeric_limits<double>::infinity() : *next - value;
  if (next != others.begin()) gap = std::min(gap, value - *(next - 1));

  // Where the others are large, as masses in kilograms are, so may a true value be.
  if (std::abs(value) >= 1e20) return std::abs(value) > 1e8 * std::max(-low, high);
  const bool alone_is_negative = value < 0 && others.front() >= 0;
  if (!looks_like_code(value)) {
    const bool others_are_measured = std::set(others.begin(), others.end()).size() >= 20;
    return alone_is_negative && gap > 5 * (high - low) && others_are_measured;
  }
  if (alone_is_negative && value <= -99) return true;
  // A price or a dose of 99 is common.
  if (std::abs(value) < 100) return gap > 5 * (high - low);
  return gap > (count >= 3 ? 1 : 2) * (high - low);
}

/// The values, in order, that lie far from all the others, and look like codes or are one negative number
/// again and again.
[[gnu::noinline]] inline std::vector<double> missing_codes_in(const std::vector<double>& values) {
  double low = 0;
  double high = 0;
  for (const double value : values) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  const bool low_repeats = low < 0 && std::count(values.begin(), values.end(), low) >= 3;
  if (!low_repeats && !looks_like_code(low) && !looks_like_code(high)) return {};

  std::map<double, Index> suspects;
  std::vector<double> others;
  for (const double value : values) {
    if (std::isnan(value)) continue;
    if (looks_like_code(value) || (low_repeats && value == low)) {
      ++suspects[value];
    } else {
      others.push_back(value);
    }
  }
  if (others.size() < 5) return {};
  std::sort(others.begin(), others.end());
  std::vector<double> codes;
  for (const auto& [value, count] : suspects) {
    if (stands_apart(value, count, others)) codes.push_back(value);
  }
  return codes.size() <= 5 ? codes : std::vector<double>();
}

/// The positions of the values, at most a tenth, that lie far beyond where the others' tail leads, with a gap
/// between. A long tail that is the column's own has no such gap.
[[gnu::noinline]] inline std::vector<Index> wild_among(const std::vector<double>& values) {
  std::vector<double> distances = values;
  std::erase_if(distances, [](double value) { return std::isnan(value); });
  if (distances.empty()) return {};
  const double median = quantile_of(distances, 0.5);
  std::erase(distances, median);
  if (distances.size() < 15) return {};
  for (double& distance : distances) distance = std::abs(distance - median);

  // A power law through the levels 0.7 and 0.9, followed out to the last row.
  const double inner = quantile_of(distances, 0.7);
  const std::size_t tenth = distances.size() / 10;
  std::partial_sort(distances.begin(), distances.begin() + static_cast<Index>(tenth) + 1, distances.end(),
                    std::greater());
  const double steps = std::min(std::log(static_cast<double>(tenth)) / std::log(3), 3.5);
  const double limit = distances[tenth] * std::max(3 * std::pow(distances[tenth] / inner, steps), 8.0);
  double nearest = std::numeric_limits<double>::infinity();
  for (std::size_t k = 0; k < tenth && distances[k] > limit; ++k) {
    if (distances[k] > 2.5 * distances[k + 1]) nearest = distances[k];
  }
  std::vector<Index> wild;
  for (Index row = 0; row < std::ssize(values); ++row) {
    if (std::abs(values[row] - median) >= nearest) wild.push_back(row);
  }
  return wild;
}

/// If the values span so many decades that squared error would ignore the smaller half, the size below which
/// they need no logarithm. Otherwise 0.
[[gnu::noinline]] inline double knee_of_decades(const std::vector<double>& values) {
  std::vector<double> sizes;
  std::size_t negative = 0;
  for (const double value : values) {
    if (std::abs(value) > 0) sizes.push_back(std::abs(value));
    if (value < 0) ++negative;
  }
  if (sizes.size() < 20) return 0;
  const double small = quantile_of(sizes, 0.1);
  const double large = quantile_of(sizes, 0.9);
  // Noise about 0 fills a few decades by itself.
  const double needed = negative == 0 || negative == sizes.size() ? 500 : 1e5;
  if (large < 10 * quantile_of(sizes, 0.5) || large < needed * small) return 0;
  return std::max({quantile_of(sizes, 0), small / 100, 1e-15 * large});
}

}  // namespace posta::detail
