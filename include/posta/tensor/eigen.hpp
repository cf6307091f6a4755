#pragma once

#include <concepts>
#include <ranges>

#include "posta/core/eigen.hpp"
#include "posta/tensor/tensor.hpp"

namespace posta {

namespace detail {

template <class T>
using RowMajorMap = Eigen::Map<Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;

}  // namespace detail

/// A tensor's own values as a matrix: the last axis is the columns and the others are the rows. A tensor of
/// one axis is a column. The map keeps the values alive.
template <class T>
class MatrixMap : public detail::RowMajorMap<T> {
 public:
  explicit MatrixMap(const Tensor<T>& tensor)
      : detail::RowMajorMap<T>(
            tensor.values().data(),
            tensor.rank() < 2 ? tensor.size() : detail::axes_of(tensor.shape(), 0, tensor.rank() - 1).size(),
            tensor.rank() < 2 ? 1 : tensor.shape(-1)),
        owner_(tensor.detach()) {}
  MatrixMap(const MatrixMap&) = default;
  ~MatrixMap() = default;

  /// Assignment copies values, as a map's does.
  using detail::RowMajorMap<T>::operator=;
  MatrixMap& operator=(const MatrixMap& other) {
    if (this != &other) detail::RowMajorMap<T>::operator=(other);
    return *this;
  }

 private:
  Tensor<T> owner_;
};

template <class T>
MatrixMap<T> as_matrix(const Tensor<T>& tensor) {
  return MatrixMap<T>(tensor);
}

namespace detail {

/// Column vectors have one axis. A row vector is a matrix of one row, so `matrix.row(i)` is one sample.
template <class Derived>
Shape shape_of(const Eigen::DenseBase<Derived>& matrix) {
  return Derived::ColsAtCompileTime == 1 ? Shape{matrix.rows()} : Shape{matrix.rows(), matrix.cols()};
}

template <class T, class Derived>
Tensor<T> copy_matrix(const Eigen::DenseBase<Derived>& matrix) {
  auto tensor = Tensor<T>::empty(shape_of(matrix));
  RowMajorMap<T>(tensor.data(), matrix.rows(), matrix.cols()) = matrix.derived().matrix().template cast<T>();
  return tensor;
}

}  // namespace detail

/// A copy of any Eigen matrix, array or expression, in either storage order.
template <class Derived>
Tensor<typename Derived::Scalar> to_tensor(const Eigen::DenseBase<Derived>& matrix) {
  return detail::copy_matrix<typename Derived::Scalar>(matrix);
}

/// A tensor over the memory of a row-major matrix or a vector, which must outlive it.
template <class Derived>
Tensor<typename Derived::Scalar> as_tensor(Eigen::PlainObjectBase<Derived>& matrix) {
  static_assert(Derived::IsRowMajor || Derived::IsVectorAtCompileTime,
                "tensors are row-major: declare the matrix with Eigen::RowMajor, or copy it with to_tensor");
  const std::span values(matrix.data(), matrix.size());
  return Tensor<typename Derived::Scalar>::borrow(detail::shape_of(matrix), values);
}

/// A parameter that takes numbers in any usual form: a tensor, an Eigen matrix, array or expression, or a
/// span, vector or array of floats or doubles, or of rows of those. It holds them as doubles on the CPU.
class Values {
 public:
  Values() = default;

  template <std::floating_point T>
  Values(const Tensor<T>& tensor) {
    if (tensor.defined()) tensor_ = tensor.detach().to(Device::cpu).template to<double>();
  }

  template <class Derived>
  Values(const Eigen::DenseBase<Derived>& matrix) : tensor_(detail::copy_matrix<double>(matrix)) {}

  template <std::ranges::contiguous_range Range>
    requires(std::floating_point<std::ranges::range_value_t<Range>> &&
             !requires { typename Range::StorageKind; })
  Values(const Range& numbers) : tensor_(Tensor<double>::empty({std::ranges::ssize(numbers)})) {
    std::copy(std::ranges::begin(numbers), std::ranges::end(numbers), tensor_.data());
  }

  template <std::ranges::contiguous_range Rows>
    requires requires(const std::ranges::range_value_t<Rows>& row) {
      row.size();
      requires std::floating_point<std::remove_cvref_t<decltype(row[0])>>;
    }
  Values(const Rows& rows) {
    const Index width = std::ranges::empty(rows) ? 0 : std::ssize(*std::ranges::begin(rows));
    tensor_ = Tensor<double>::empty({std::ranges::ssize(rows), width});
    for (Index at = 0; const auto& row : rows) {
      if (std::ssize(row) != width)
        detail::fail<ShapeError>("row ", at, " has ", row.size(), " numbers, and row 0 has ", width);
      for (Index i = 0; i < width; ++i) tensor_.data()[(at * width) + i] = row[i];
      ++at;
    }
  }

  const Tensor<double>& tensor() const { return tensor_; }

 private:
  Tensor<double> tensor_;
};

}  // namespace posta
