#pragma once

#include <concepts>
#include <ranges>

#include "posta/core/eigen.hpp"
#include "posta/tensor/tensor.hpp"

namespace posta {

template <class T>
using MatrixMap = Eigen::Map<Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;

/// The tensor's own values as a matrix, valid while the tensor lives: the last axis is the columns and the
/// others are the rows. A tensor of one axis is a column.
template <class T>
MatrixMap<T> as_matrix(const Tensor<T>& tensor) {
  const bool is_column = tensor.rank() < 2;
  const Index rows = is_column ? tensor.size() : detail::axes_of(tensor.shape(), 0, tensor.rank() - 1).size();
  return MatrixMap<T>(tensor.values().data(), rows, is_column ? 1 : tensor.shape(-1));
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
  MatrixMap<T>(tensor.data(), matrix.rows(), matrix.cols()) = matrix.derived().matrix().template cast<T>();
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
/// span, vector or array of floats or doubles. It holds them as doubles on the CPU.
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

  const Tensor<double>& tensor() const { return tensor_; }

 private:
  Tensor<double> tensor_;
};

}  // namespace posta
