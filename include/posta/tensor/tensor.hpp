#pragma once

#include <algorithm>
#include <concepts>
#include <initializer_list>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "posta/core/random.hpp"
#include "posta/core/shape.hpp"
#include "posta/core/storage.hpp"
#include "posta/tensor/launch.hpp"
#include "posta/tensor/trace.hpp"

namespace posta {
namespace detail {
template <class T>
struct Node;
struct TensorAccess;
}  // namespace detail

/// A handle to a contiguous, row-major array and to the operations that made it. Copies share both, so
/// `const` protects the handle, not the values. `T` is float or double, or `Index` for indices.
template <class T>
class Tensor {
 public:
  /// An undefined tensor, which stands for an optional argument that is left out.
  Tensor() = default;

  // Inlining the reference counting would add code to every function that handles a tensor.
  [[gnu::noinline]] Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;
  [[gnu::noinline]] Tensor& operator=(const Tensor&) = default;
  [[gnu::noinline]] Tensor& operator=(Tensor&&) noexcept = default;
  [[gnu::noinline]] ~Tensor() = default;

  /// A copy of `values`, in row-major order.
  Tensor(const Shape& shape, std::span<const T> values) : Tensor(empty(shape)) {
    require_count("Tensor", shape, std::ssize(values));
    std::copy(values.begin(), values.end(), data());
  }
  Tensor(const Shape& shape, std::initializer_list<T> values) : Tensor(shape, std::span<const T>(values)) {}

  /// Uninitialised values.
  static Tensor empty(const Shape& shape, Device device = Device::cpu) {
    return Tensor(detail::allocate<T>(detail::checked_size(shape), device), shape, device);
  }

  static Tensor full(const Shape& shape, T value, Device device = Device::cpu) {
    Tensor tensor = empty(shape, device);
    tensor.fill(value);
    return tensor;
  }
  static Tensor zeros(const Shape& shape, Device device = Device::cpu) { return full(shape, 0, device); }
  static Tensor ones(const Shape& shape, Device device = Device::cpu) { return full(shape, 1, device); }

  static Tensor uniform(const Shape& shape, Random& random, double low = 0, double high = 1) {
    Tensor tensor = empty(shape);
    for (T& value : tensor.values()) value = static_cast<T>(random.uniform(low, high));
    return tensor;
  }

  static Tensor normal(const Shape& shape, Random& random, double mean = 0, double sigma = 1) {
    Tensor tensor = empty(shape);
    for (T& value : tensor.values()) value = static_cast<T>(random.normal(mean, sigma));
    return tensor;
  }

  /// A tensor over the caller's memory, which must outlive it and whatever is recorded from it.
  static Tensor borrow(const Shape& shape, std::span<T> values) {
    require_count("Tensor::borrow", shape, std::ssize(values));
    if (values.empty()) return empty(shape);
    return Tensor(std::shared_ptr<T>(std::shared_ptr<void>(), values.data()), shape, Device::cpu);
  }

  bool defined() const { return data_ != nullptr; }
  const Shape& shape() const { return shape_; }
  Index shape(int axis) const { return shape_[axis]; }
  int rank() const { return shape_.rank(); }
  Index size() const { return shape_.size(); }
  Device device() const { return device_; }

  /// The first element, in the memory of the tensor's device.
  T* data() const {
    if (!defined()) detail::fail("an undefined tensor was used; it has no values");
    return data_.get();
  }

  std::span<T> values() const {
    if (device_ != Device::cpu)
      detail::fail("the tensor is on ", device_, "; call to(Device::cpu) to read it");
    if (detail::is_tracing()) detail::tracer->note_reading(*this);
    return {data(), static_cast<std::size_t>(size())};
  }

  /// One element, by a checked index for each axis.
  template <std::integral... Indices>
  T& operator()(Indices... indices) const {
    const Shape position{static_cast<Index>(indices)...};
    bool inside = position.rank() == rank();
    Index offset = 0;
    for (int axis = 0; inside && axis < rank(); ++axis) {
      inside = position[axis] >= 0 && position[axis] < shape_[axis];
      offset = (offset * shape_[axis]) + position[axis];
    }
    if (!inside) detail::fail<ShapeError>("no element ", position, " in a tensor of shape ", shape_);
    return values()[offset];
  }

  /// The only element.
  T item() const {
    if (size() != 1) detail::fail<ShapeError>("item: shape ", shape_, " is not one element");
    return to(Device::cpu).values().front();
  }

  /// The same values, shared, without their history.
  Tensor detach() const { return Tensor(data_, shape_, device_); }

  /// A copy of the values, without their history.
  Tensor clone() const {
    Tensor copy = empty(shape_, device_);
    copy.copy_from(*this);
    if (detail::is_tracing()) detail::tracer->add("clone", {*this}, copy);
    return copy;
  }

  /// This tensor if it is on `device`, and otherwise a copy there without history.
  Tensor to(Device device) const {
    if (device == device_) return *this;
    Tensor moved = empty(shape_, device);
    moved.copy_from(*this);
    return moved;
  }

  /// This tensor if `Other` is `T`, and otherwise a converted copy without history.
  template <class Other>
  Tensor<Other> to() const {
    if constexpr (std::same_as<Other, T>) {
      return *this;
    } else {
      auto converted = Tensor<Other>::empty(shape_, device_);
      detail::launch_each(device_, size(), detail::Convert<T, Other>{data(), converted.data()});
      if (detail::is_tracing()) detail::tracer->add("to", {*this}, converted);
      return converted;
    }
  }

  // Writes in place are not recorded.
  void fill(T value) const { detail::launch_each(device_, size(), detail::Fill<T>{data(), value}); }

  void copy_from(const Tensor& source) const {
    detail::require_same_shape("copy_from", "source", source.shape_, "destination", shape_);
    detail::copy_bytes(data(), device_, source.data(), source.device_, size() * sizeof(T));
  }

  bool requires_grad() const { return node_ != nullptr; }

  // Defined in tensor/autograd.hpp.

  /// Makes this handle, and copies made from now on, a leaf that `backward` gives a gradient.
  Tensor& set_requires_grad(bool wanted = true);
  /// A leaf's gradient; undefined until `backward` has reached it.
  Tensor grad() const;
  void zero_grad() const;
  /// Adds to each leaf's gradient and frees the history. Anything but a scalar needs its own `gradient`.
  void backward(const Tensor& gradient = {}) const;

 private:
  friend struct detail::TensorAccess;

  Tensor(std::shared_ptr<T> data, const Shape& shape, Device device)
      : data_(std::move(data)), shape_(shape), device_(device) {}

  static void require_count(const char* operation, const Shape& shape, Index count) {
    if (detail::checked_size(shape) == count) return;
    detail::fail<ShapeError>(operation, ": ", count, " values do not fill shape ", shape);
  }

  std::shared_ptr<T> data_;
  std::shared_ptr<detail::Node<T>> node_;
  Shape shape_;
  Device device_ = Device::cpu;
};

namespace detail {

/// What ops and the tape need of a tensor, and users do not.
struct TensorAccess {
  static auto& node(auto& tensor) { return tensor.node_; }
  static std::weak_ptr<const void> storage(const auto& tensor) { return tensor.data_; }

  /// Whether no other tensor shares the values, so that they may be overwritten.
  template <class T>
  static bool is_sole_owner(const Tensor<T>& tensor) {
    return tensor.data_.use_count() == 1;
  }

  template <class T>
  static Tensor<T> view(const Tensor<T>& tensor, const Shape& shape, Index offset) {
    return Tensor<T>(std::shared_ptr<T>(tensor.data_, tensor.data() + offset), shape, tensor.device_);
  }

  template <class T>
  static Tensor<T> on_gpu(const std::shared_ptr<void>& memory, const Shape& shape) {
    return Tensor<T>(std::static_pointer_cast<T>(memory), shape, Device::cuda);
  }
};

/// `to(device)`, for values of the host's that nothing will write to. A GPU keeps small ones, so a step does
/// not upload them again.
template <class T>
[[gnu::noinline]] Tensor<T> constant_on(Device device, const Tensor<T>& values) {
  if (device == Device::cpu || values.size() == 0 || values.size() > 4096) return values.to(device);
  return TensorAccess::on_gpu<T>(
      accelerator().constant({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)}),
      values.shape());
}

/// The values from `offset` on under another shape, shared and unrecorded.
template <class T>
Tensor<T> view(const Tensor<T>& tensor, const Shape& shape, Index offset = 0) {
  return TensorAccess::view(tensor, shape, offset);
}

/// Rows `begin` to `end` of the first axis, shared and unrecorded.
template <class T>
Tensor<T> view_rows(const Tensor<T>& tensor, Index begin, Index end) {
  const Shape row = axes_of(tensor.shape(), 1);
  return view(tensor, Shape{end - begin} + row, begin * row.size());
}

template <class T>
T* data_or_null(const Tensor<T>& tensor) {
  return tensor.defined() ? tensor.data() : nullptr;
}

[[noreturn]] inline void devices_differ(const char* operation) {
  fail(operation, ": some tensors are on the CPU and some on CUDA; move them with to(device)");
}

/// The device that all the defined tensors are on.
template <class First, class... Others>
Device common_device(const char* operation, const First& first, const Others&... others) {
  if (((others.defined() && others.device() != first.device()) || ...)) devices_differ(operation);
  return first.device();
}

}  // namespace detail
}  // namespace posta
