#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numbers>
#include <vector>

#include "posta/core/shape.hpp"

// Real spherical harmonics, and how their products divide among them. Degree l has 2l + 1 components, which
// follow those of the lower degrees.
namespace posta::detail {

inline constexpr Index highest_degree = 3;

constexpr Index components_up_to(Index degree) { return (degree + 1) * (degree + 1); }

inline Index degree_of(Index component) {
  return static_cast<Index>(std::sqrt(static_cast<double>(component)));
}

/// Of a unit vector, for numbers or tensors. Each has a mean square of 1 over the sphere.
template <class V>
std::vector<V> harmonics(const V& one, const V& x, const V& y, const V& z, Index degree) {
  const auto root = [](double square) { return std::sqrt(square); };
  std::vector<V> all{one, root(3) * x, root(3) * y, root(3) * z};
  if (degree < 2) return all;
  const V xy = x * y;
  const V xx = x * x;
  const V yy = y * y;
  const V zz = z * z;
  const V spread = xx - yy;
  all.insert(all.end(), {root(15) * xy, root(5) * all[2] * z, (root(11.25) * zz) - root(1.25),
                         root(5) * all[1] * z, root(3.75) * spread});
  if (degree < 3) return all;
  const V lobes = (root(21.875) * zz) - root(0.875);
  all.insert(all.end(), {root(4.375) * y * (spread + (2 * xx)), root(105) * xy * z, all[2] * lobes,
                         z * ((root(43.75) * zz) - root(15.75)), all[1] * lobes, root(26.25) * spread * z,
                         root(4.375) * x * (spread - (2 * yy))});
  return all;
}

/// Gaunt's coefficients [a][b][c]: the mean over the sphere of three harmonics' product. Five of Gauss's
/// heights and ten azimuths are exact up to the ninth degree.
inline const std::vector<double>& gaunt_coefficients() {
  static const std::vector<double> table = [] {
    constexpr Index count = components_up_to(highest_degree);
    std::vector<double> sums(count * count * count);
    for (const int node : {-2, -1, 0, 1, 2}) {
      const double side = std::abs(node) == 1 ? -1 : 1;
      const double z = node == 0 ? 0 : std::copysign(std::sqrt(5 + (side * std::sqrt(40.0 / 7))) / 3, node);
      const double weight = (node == 0 ? 512 : 322 - (side * 13 * std::sqrt(70))) / 900 / 20;
      for (int step = 0; step < 10; ++step) {
        const double across = std::sqrt(1 - (z * z));
        const double azimuth = std::numbers::pi * step / 5;
        const std::vector<double> y =
            harmonics(1.0, across * std::cos(azimuth), across * std::sin(azimuth), z, highest_degree);
        for (Index i = 0; i < std::ssize(sums); ++i)
          sums[i] += weight * y[i / count / count] * y[i / count % count] * y[i % count];
      }
    }
    return sums;
  }();
  return table;
}

/// One term of a product of two equivariant features.
struct CouplingTerm {
  /// The components of the two factors and of the result, and the path: which three degrees they have.
  std::array<Index, 4> places;
  double coefficient;
};

/// For features of so many degrees. With unit factors and weights, a result has about unit size.
inline std::vector<CouplingTerm> coupling_terms(const std::array<Index, 3>& degrees) {
  constexpr Index count = components_up_to(highest_degree);
  std::vector<std::array<Index, 3>> paths;
  std::vector<CouplingTerm> terms;
  std::array<double, count> squares{};
  for (Index i = 0; const double coefficient : gaunt_coefficients()) {
    const std::array components{i / count / count, i / count % count, i % count};
    const std::array path{degree_of(components[0]), degree_of(components[1]), degree_of(components[2])};
    ++i;
    if (std::abs(coefficient) < 1e-9 || !std::ranges::equal(path, degrees, std::less_equal())) continue;
    const Index number = std::ranges::find(paths, path) - paths.begin();
    if (number == std::ssize(paths)) paths.push_back(path);
    terms.push_back({{components[0], components[1], components[2], number}, coefficient});
    squares[components[2]] += coefficient * coefficient;
  }
  for (CouplingTerm& term : terms) term.coefficient /= std::sqrt(squares[term.places[2]]);
  return terms;
}

}  // namespace posta::detail
