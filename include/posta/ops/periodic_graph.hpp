#pragma once

#include <array>
#include <cmath>
#include <span>
#include <vector>

#include "posta/ops/radius_graph.hpp"

namespace posta {

using Vector3 = std::array<double, 3>;
using Matrix3 = std::array<Vector3, 3>;

namespace detail {

inline double dot(const Vector3& a, const Vector3& b) {
  return (a[0] * b[0]) + (a[1] * b[1]) + (a[2] * b[2]);
}

inline Vector3 cross(const Vector3& a, const Vector3& b) {
  return {(a[1] * b[2]) - (a[2] * b[1]), (a[2] * b[0]) - (a[0] * b[2]), (a[0] * b[1]) - (a[1] * b[0])};
}

/// `start` plus so much of each row.
template <class Number>
Vector3 moved_by(Vector3 start, const std::array<Number, 3>& amounts, const Matrix3& rows) {
  for (int row = 0; row < 3; ++row) {
    for (int axis = 0; axis < 3; ++axis) start[axis] += static_cast<double>(amounts[row]) * rows[row][axis];
  }
  return start;
}

}  // namespace detail

/// A box of any slant, which repeats along those of its vectors that are `periodic`. The others may be 0.
struct Cell {
  Matrix3 vectors{};
  std::array<bool, 3> periodic{};

  bool is_periodic() const { return periodic[0] || periodic[1] || periodic[2]; }
  double volume() const { return std::abs(detail::dot(vectors[0], detail::cross(vectors[1], vectors[2]))); }
};

struct PeriodicGraph {
  /// Undirected. In a small cell, two points may have many edges, and a point some to itself.
  Graph graph;
  /// [edges, 3]: an edge runs to its destination's image, so many of each of the cell's vectors away.
  Tensor<Index> shifts;
};

namespace detail {

using Shift = std::array<Index, 3>;

/// What gives a point's coordinate along each periodic vector, and 0 for the others.
inline Matrix3 reciprocal_of(const Cell& cell) {
  Matrix3 gram{};
  for (int a = 0; a < 3; ++a) {
    for (int b = 0; b < 3; ++b)
      gram[a][b] = cell.periodic[a] && cell.periodic[b] ? dot(cell.vectors[a], cell.vectors[b])
                                                        : static_cast<double>(a == b);
  }
  const double determinant = dot(gram[0], cross(gram[1], gram[2]));
  if (!std::isfinite(determinant) || determinant <= 1e-12 * gram[0][0] * gram[1][1] * gram[2][2])
    fail<DataError>("the cell's periodic vectors must be finite, and none 0 or in the others' plane");
  Matrix3 reciprocal{};
  for (int a = 0; a < 3; ++a) {
    Vector3 inverse = cross(gram[(a + 1) % 3], gram[(a + 2) % 3]);
    for (double& value : inverse) value /= determinant;
    if (cell.periodic[a]) reciprocal[a] = moved_by({}, inverse, cell.vectors);
  }
  return reciprocal;
}

/// The points, moved into the cell, and after them their images that lie within `radius` of it. Of two
/// opposite shifts only one is taken, so that each pair is met once.
struct Images {
  std::vector<Index> points;
  std::vector<Shift> shifts;

  Images(std::span<const Vector3> positions, const Cell& cell, double radius)
      : points(positions.size()), shifts(positions.size()) {
    std::iota(points.begin(), points.end(), 0);
    if (!cell.is_periodic()) return;
    const Matrix3 reciprocal = reciprocal_of(cell);
    Vector3 margins{};
    for (int a = 0; a < 3; ++a) margins[a] = radius * std::sqrt(dot(reciprocal[a], reciprocal[a]));
    if ((1 + (2 * margins[0])) * (1 + (2 * margins[1])) * (1 + (2 * margins[2])) > 20'000)
      fail<DataError>("the cell is too thin for a radius of ", radius,
                      ", which would reach over 20,000 of its images");
    for (Index point = 0; point < std::ssize(positions); ++point) {
      Shift first{};
      Shift last{};
      for (int a = 0; a < 3; ++a) {
        const double along = dot(reciprocal[a], positions[point]);
        if (std::abs(along) > 1e9) fail<DataError>("a point is more than 1e9 cells away");
        shifts[point][a] = -std::lround(std::floor(along));
        first[a] = std::lround(std::ceil(-margins[a] - along));
        last[a] = cell.periodic[a] ? std::lround(std::floor(1 + margins[a] - along)) : 0;
      }
      add_images(point, first, last);
    }
  }

 private:
  void add_images(Index point, const Shift& first, const Shift& last) {
    const Shift home = shifts[point];
    for (Shift shift{home[0], 0, 0}; shift[0] <= last[0]; ++shift[0]) {
      for (shift[1] = first[1]; shift[1] <= last[1]; ++shift[1]) {
        for (shift[2] = first[2]; shift[2] <= last[2]; ++shift[2]) {
          if (shift <= home) continue;
          points.push_back(point);
          shifts.push_back(shift);
        }
      }
    }
  }
};

/// Calls `visit(source, destination, shift, vector)` for each edge of a `PeriodicGraph`.
void for_periodic_pairs(std::span<const Vector3> positions, const Cell& cell, double radius,
                        const auto& visit) {
  if (!std::ranges::all_of(positions, [](const Vector3& at) { return std::isfinite(at[0] + at[1] + at[2]); }))
    fail<DataError>("a coordinate is not finite");
  const double side = (radius * 1.0001) + std::numeric_limits<double>::min();
  const Images images(positions, cell, side);
  const Index count = std::ssize(images.points);
  const auto places = Tensor<double>::empty({count, 3});
  double* const at = places.data();
  for (Index i = 0; i < count; ++i)
    std::ranges::copy(moved_by(positions[images.points[i]], images.shifts[i], cell.vectors), at + (3 * i));
  for_nearby_pairs(on_grid(places, Tensor<Index>::zeros({count}), side), side, [&](Index from, Index to) {
    if (from > to) std::swap(from, to);
    if (from >= std::ssize(positions)) return;
    const Vector3 vector{at[3 * to] - at[3 * from], at[(3 * to) + 1] - at[(3 * from) + 1],
                         at[(3 * to) + 2] - at[(3 * from) + 2]};
    if (dot(vector, vector) >= radius * radius) return;
    Shift shift{};
    std::ranges::transform(images.shifts[to], images.shifts[from], shift.begin(), std::minus());
    visit(from, images.points[to], shift, vector);
  });
}

}  // namespace detail

/// Joins the points [nodes, 3], and their images, that are less than `radius` apart. They may lie outside the
/// cell.
template <class T>
PeriodicGraph periodic_radius_graph(const Tensor<T>& points, double radius, const Cell& cell) {
  if (points.rank() != 2 || points.shape(1) != 3)
    detail::fail<ShapeError>("periodic_radius_graph: points ", points.shape(), " are not [nodes, 3]");
  detail::require_within("periodic_radius_graph", "the radius", radius, 0);
  const Tensor<T> host = points.to(Device::cpu);
  std::vector<Vector3> positions(points.shape(0));
  for (Index i = 0; i < host.size(); ++i) positions[i / 3][i % 3] = host.data()[i];
  std::vector<Index> sources;
  std::vector<Index> destinations;
  std::vector<Index> shifts;
  detail::for_periodic_pairs(
      positions, cell, radius,
      [&](Index from, Index to, const detail::Shift& shift, const Vector3& /*vector*/) {
        sources.push_back(from);
        destinations.push_back(to);
        shifts.insert(shifts.end(), shift.begin(), shift.end());
      });
  const Graph graph{detail::index_tensor(sources), detail::index_tensor(destinations),
                    Tensor<Index>::zeros({points.shape(0)}), 1, true};
  return {graph.to(points.device()), Tensor<Index>({graph.edges(), 3}, shifts).to(points.device())};
}

}  // namespace posta
