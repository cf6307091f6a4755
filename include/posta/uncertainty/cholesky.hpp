#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "posta/core/shape.hpp"

namespace posta::detail {

/// L, for a small positive definite matrix L Lᵀ. Eigen's own would add seconds to every build.
class Cholesky {
 public:
  /// The matrix has `size` rows, of which only the lower triangle is read.
  Cholesky(std::vector<double> matrix, Index size) : lower_(std::move(matrix)), size_(size) {
    for (Index row = 0; row < size; ++row) {
      for (Index column = 0; column < size; ++column) {
        double& value = lower_[(row * size) + column];
        if (column > row) {
          value = 0;
          continue;
        }
        for (Index k = 0; k < column; ++k) value -= (*this)(row, k) * (*this)(column, k);
        value = column < row ? value / (*this)(column, column) : std::sqrt(std::max(value, 1e-300));
      }
    }
  }

  double operator()(Index row, Index column) const { return lower_[(row * size_) + column]; }

  /// Replaces x by L⁻¹ x.
  void whiten(std::span<double> x) const {
    for (Index row = 0; row < size_; ++row) {
      for (Index k = 0; k < row; ++k) x[row] -= (*this)(row, k) * x[k];
      x[row] /= (*this)(row, row);
    }
  }

  /// Replaces x by (L Lᵀ)⁻¹ x.
  void solve(std::span<double> x) const {
    whiten(x);
    for (Index row = size_ - 1; row >= 0; --row) {
      for (Index k = row + 1; k < size_; ++k) x[row] -= (*this)(k, row) * x[k];
      x[row] /= (*this)(row, row);
    }
  }

 private:
  std::vector<double> lower_;
  Index size_;
};

}  // namespace posta::detail
