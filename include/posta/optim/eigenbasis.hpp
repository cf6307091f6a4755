#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "posta/core/eigen.hpp"
#include "posta/ops/shape.hpp"
#include "posta/optim/matrix_optimizer.hpp"

namespace posta::detail {

/// One step of orthogonal iteration, in place. `basis` has an estimate of an eigenvector in each of its
/// `size` rows, and `images` those rows times the symmetric matrix. Each vector keeps its row.
template <class T>
[[gnu::noinline]] void iterate_basis(T* basis, T* images, Index size) {
  const auto row = [size](T* matrix, Index index) {
    return Eigen::Map<Eigen::Matrix<T, Eigen::Dynamic, 1>>(matrix + (index * size), size);
  };
  const cpu::KernelFloatMode mode;
  std::vector<T> eigenvalues(size);
  for (Index i = 0; i < size; ++i) eigenvalues[i] = row(images, i).dot(row(basis, i));
  const T largest = *std::ranges::max_element(eigenvalues);
  if (!std::isnormal(largest) || !std::ranges::all_of(eigenvalues, [](T x) { return std::isfinite(x); }))
    return;
  // With this ridge, directions that no gradient has stay as they were. Otherwise rounding would choose them.
  constexpr auto ridge = static_cast<T>(1e-5);
  for (Index i = 0; i < size; ++i) row(images, i) = (row(images, i) / largest) + (ridge * row(basis, i));

  // Gram-Schmidt, from the largest eigenvalue down.
  constexpr T done = -std::numeric_limits<T>::infinity();
  for (Index count = 0; count < size; ++count) {
    const Index next = std::ranges::max_element(eigenvalues) - eigenvalues.begin();
    eigenvalues[next] = done;
    row(basis, next) = row(images, next) / std::sqrt(row(images, next).dot(row(images, next)));
    for (Index i = 0; i < size; ++i) {
      if (eigenvalues[i] != done) row(images, i) -= row(images, i).dot(row(basis, next)) * row(basis, next);
    }
  }
}

/// One axis of a weight, and the directions along it in which the gradients are uncorrelated. A long axis is
/// cut into blocks with their own directions, so that the work for each element is bounded.
template <class T>
class Eigenbasis {
 public:
  /// The weight is read as [blocks, extent, rest]. Unless it `rotates`, the axis only changes its place.
  Eigenbasis(const Shape& shape, bool rotates, Device device) : shape_(shape) {
    if (!rotates) return;
    const Index extent = shape[1];
    covariance = Tensor<T>::zeros({shape[0], extent, extent}, device);
    const auto identity = Tensor<T>::zeros(covariance.shape());
    for (Index row = 0; row < shape[0] * extent; ++row) identity.data()[(row * extent) + (row % extent)] = 1;
    vectors = identity.to(device);
  }

  /// Takes this axis, the first, into the basis and makes it the last, so that the next axis comes first.
  Tensor<T> rotate(const Tensor<T>& x) const {
    if (!vectors.defined()) return swapped(view(x, shape_));
    return product<T>(transposed(view(x, shape_)), {vectors});
  }

  Tensor<T> rotate_back(const Tensor<T>& x) const {
    const Tensor<T> last = view(x, {shape_[0], shape_[2], shape_[1]});
    return vectors.defined() ? product<T>({vectors}, transposed(last)) : swapped(last);
  }

  /// Rotations of the other axes do not change what this adds.
  void observe(const Tensor<T>& gradient, const Tensor<T>& share) const {
    if (!vectors.defined()) return;
    const Tensor<T> first = view(gradient, shape_);
    map_into(covariance, math::Lerp{}, covariance, product<T>({first}, transposed(first)), share);
  }

  /// Works on the host.
  void refresh() const {
    if (!vectors.defined()) return;
    const Tensor<T> images = product<T>(transposed(vectors), {covariance}).to(Device::cpu);
    const Tensor<T> rows = swapped(vectors).to(Device::cpu);
    const Index extent = shape_[1];
    for (Index offset = 0; offset < rows.size(); offset += extent * extent)
      iterate_basis(rows.data() + offset, images.data() + offset, extent);
    vectors.copy_from(swapped(rows));
  }

  /// Both are [blocks, extent, extent], and the vectors are columns.
  Tensor<T> covariance;
  Tensor<T> vectors;

 private:
  static Tensor<T> swapped(const Tensor<T>& stack) { return permute(stack, {0, 2, 1}); }

  Shape shape_;
};

}  // namespace posta::detail
