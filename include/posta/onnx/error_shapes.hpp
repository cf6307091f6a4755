#pragma once

#include <vector>

#include "posta/onnx/functions.hpp"
#include "posta/uncertainty/error_shape.hpp"

namespace posta::detail::onnx {

/// A `Moments` for each element.
struct MomentValues {
  Value probability;
  Value sum;
  Value squares;
};

/// The `ErrorShape` of each output, as tables with a row for each. Values are doubles [..., outputs].
class ErrorShapes {
 public:
  explicit ErrorShapes(const std::vector<ErrorShape>& shapes) : outputs_(std::ssize(shapes)) {
    for (const ErrorShape& shape : shapes) knots_ = std::max(knots_, std::ssize(shape.scores));
    for (const ErrorShape& shape : shapes) {
      for (Index piece = 0; piece <= knots_; ++piece) add_piece(shape, piece);
    }
  }

  /// Their upper tails become lower ones.
  static ErrorShapes mirrored(std::vector<ErrorShape> shapes) {
    for (ErrorShape& shape : shapes) {
      for (std::vector<double>* knots : {&shape.scores, &shape.values}) {
        std::ranges::reverse(*knots);
        for (double& knot : *knots) knot = -knot;
      }
    }
    return ErrorShapes(shapes);
  }

  Value at(const Value& z) const {
    const Value piece = piece_of(z, scores_);
    return read(heights_, piece) + (read(slopes_, piece) * z);
  }

  /// What clipping to a lower bound adds to the moments about 0 of `location + scale * error`.
  MomentValues clipping(const Value& bound, const Value& location, const Value& scale) const {
    const Value error = (bound - location) / scale;
    const Value piece = piece_of(error, values_);
    const Value height = read(heights_, piece);
    const Value slope = read(slopes_, piece);
    const Value z = min((error - height) / slope, 37);
    const Value share = normal_cdf(z);
    const auto [own_sum, own_squares] = integrals(height, slope, z, share, math::normal_density(z));
    const Value sum = scale * (read(sums_, piece) + own_sum);
    const Value squares = square(scale) * (read(squares_, piece) + own_squares);
    const auto if_near = [&](const Value& change) { return select(z < -6, 0, change); };
    return {if_near(share), if_near(((bound - location) * share) - sum),
            if_near(((square(bound) - square(location)) * share) - (2 * location * sum) - squares)};
  }

 private:
  /// Of a straight line and of its square, up to a normal score with that share below it and that density.
  template <class V>
  static std::array<V, 2> integrals(const V& height, const V& slope, const V& z, const V& share,
                                    const V& density) {
    return {(height * share) - (slope * density), (height * height * share) - (2 * height * slope * density) +
                                                      (slope * slope * (share - (z * density)))};
  }

  /// Piece k ends at knot k. A shape with fewer knots has its last ones at infinity.
  void add_piece(const ErrorShape& shape, Index piece) {
    const Index count = std::ssize(shape.scores);
    const Index start = std::clamp<Index>(piece - 1, 0, count - 1);
    const double z = shape.scores[start];
    const double slope = slopes_.emplace_back(shape.slope_after(std::min(start, count - 2)));
    const double height = heights_.emplace_back(shape.values[start] - (slope * z));
    const Moments below = shape.curve().moments(-infinity, z, 0);
    const auto [sum, squares] = integrals(height, slope, z, math::normal_cdf(z), math::normal_density(z));
    sums_.push_back(below.sum - sum);
    squares_.push_back(below.squares - squares);
    scores_.push_back(piece < count ? shape.scores[piece] : infinity);
    values_.push_back(piece < count ? shape.values[piece] : infinity);
  }

  Value piece_of(const Value& x, const std::vector<double>& ends) const {
    Wholes firsts(outputs_);
    for (Index output = 0; output < outputs_; ++output) firsts[output] = output * (knots_ + 1);
    const Value passed = with_axes(x, {-1}) > x.beside(ends, Shape{outputs_, knots_ + 1});
    return cast(sum(cast(passed, Type::float32), {-1}), Type::int64) + x.wholes(firsts);
  }

  static Value read(const std::vector<double>& table, const Value& piece) {
    return gather(piece.beside(table, {}, Type::float64), piece);
  }

  Index outputs_;
  Index knots_ = 0;
  /// Where each piece ends.
  std::vector<double> scores_;
  std::vector<double> values_;
  /// Its line.
  std::vector<double> heights_;
  std::vector<double> slopes_;
  /// What the earlier pieces add to its `integrals`.
  std::vector<double> sums_;
  std::vector<double> squares_;
};

}  // namespace posta::detail::onnx
