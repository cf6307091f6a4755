#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

#include "posta/cuda/gpu.hpp"

namespace posta::detail::cuda {

inline cudnnHandle_t dnn() {
  static auto* const handle = [] {
    cudnnHandle_t made = nullptr;
    check(cudnnCreate(&made), "cudnnCreate");
    check(cudnnSetStream(made, gpu().stream), "cudnnSetStream");
    return made;
  }();
  return handle;
}

/// cuDNN's tag for each type of value, so that none is given under another's.
template <class Value>
inline constexpr auto attribute_type = nullptr;
// clang-format off
template <> inline constexpr auto attribute_type<std::int64_t>                = CUDNN_TYPE_INT64;
template <> inline constexpr auto attribute_type<char>                        = CUDNN_TYPE_CHAR;
template <> inline constexpr auto attribute_type<float>                       = CUDNN_TYPE_FLOAT;
template <> inline constexpr auto attribute_type<double>                      = CUDNN_TYPE_DOUBLE;
template <> inline constexpr auto attribute_type<void*>                       = CUDNN_TYPE_VOID_PTR;
template <> inline constexpr auto attribute_type<cudnnHandle_t>               = CUDNN_TYPE_HANDLE;
template <> inline constexpr auto attribute_type<cudnnDataType_t>             = CUDNN_TYPE_DATA_TYPE;
template <> inline constexpr auto attribute_type<cudnnConvolutionMode_t>      = CUDNN_TYPE_CONVOLUTION_MODE;
template <> inline constexpr auto attribute_type<cudnnBackendHeurMode_t>      = CUDNN_TYPE_HEUR_MODE;
template <> inline constexpr auto attribute_type<cudnnBackendNumericalNote_t> = CUDNN_TYPE_NUMERICAL_NOTE;
// clang-format on

/// A node of cuDNN's graph API. Copies share it, and it keeps alive those that it refers to.
class Descriptor {
  using Name = cudnnBackendAttributeName_t;

 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    check(cudnnBackendCreateDescriptor(type, &state_->raw), "cudnnBackendCreateDescriptor");
  }

  cudnnBackendDescriptor_t raw() const { return state_->raw; }

  template <class Value>
  Descriptor& set(Name name, std::initializer_list<Value> values) {
    return set(name, attribute_type<Value>, std::ssize(values), static_cast<const void*>(values.begin()));
  }

  Descriptor& set(Name name, const Descriptor& other) {
    state_->needed.push_back(other.state_);
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, static_cast<const void*>(&other.state_->raw));
  }

  Descriptor finalize() const {
    check(cudnnBackendFinalize(raw()), "cudnnBackendFinalize");
    return *this;
  }

  template <class Value>
  std::vector<Value> get(Name name, std::int64_t most) const {
    std::vector<Value> values(most);
    values.resize(read(name, attribute_type<Value>, most, values.data()));
    return values;
  }

  std::int64_t count_descriptors(Name name) const {
    return read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
  }

  /// cuDNN fills in descriptors that its caller has made.
  std::vector<Descriptor> get_descriptors(Name name, cudnnBackendDescriptorType_t type,
                                          std::int64_t most) const {
    std::vector<Descriptor> made;
    std::vector<cudnnBackendDescriptor_t> raws;
    while (std::ssize(made) < most) {
      raws.push_back(made.emplace_back(type).raw());
      made.back().state_->needed.push_back(state_);
    }
    if (most > 0) {
      const std::int64_t filled =
          read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, static_cast<void*>(raws.data()));
      made.erase(made.begin() + filled, made.end());
    }
    return made;
  }

 private:
  struct State {
    State() = default;
    State(const State&) = delete;
    State& operator=(const State&) = delete;
    ~State() {
      if (raw != nullptr) check_later(cudnnBackendDestroyDescriptor(raw), "cudnnBackendDestroyDescriptor");
    }

    cudnnBackendDescriptor_t raw = nullptr;
    std::vector<std::shared_ptr<const State>> needed;
  };

  Descriptor& set(Name name, cudnnBackendAttributeType_t type, std::int64_t count, const void* values) {
    check(cudnnBackendSetAttribute(raw(), name, type, count, values), "cudnnBackendSetAttribute");
    return *this;
  }

  std::int64_t read(Name name, cudnnBackendAttributeType_t type, std::int64_t most, void* values) const {
    std::int64_t count = 0;
    check(cudnnBackendGetAttribute(raw(), name, type, most, &count, values), "cudnnBackendGetAttribute");
    return most == 0 ? count : std::min(count, most);
  }

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace posta::detail::cuda
