#pragma once

#include <initializer_list>
#include <typeinfo>
#include <utility>

#include "posta/core/function_ref.hpp"

// How ops tell an exporter what they compute. The tape cannot: it keeps no options, and passes over ops
// without history.
namespace posta {

template <class T>
class Tensor;

namespace detail {

/// A reference to anything. Only an exporter looks inside, so other programs compile next to nothing for it.
class Argument {
 public:
  template <class Value>
  Argument(const Value& value) : value_(&value), type_(&typeid(Value)) {}

  /// Null if it is of another type.
  template <class Value>
  const Value* as() const {
    return *type_ == typeid(Value) ? static_cast<const Value*>(value_) : nullptr;
  }

 private:
  const void* value_;
  const std::type_info* type_;
};

using Arguments = std::initializer_list<Argument>;

struct Tracer {
  virtual ~Tracer() = default;
  /// No other tensor shares the result's values.
  virtual void add(const char* operation, Arguments arguments, Argument result) = 0;
  /// Code outside any op is about to read a tensor's values.
  virtual void note_reading(Argument tensor) = 0;
};

inline thread_local Tracer* tracer = nullptr;

inline bool is_tracing() { return tracer != nullptr; }

class TracingScope {
 public:
  explicit TracingScope(Tracer* own) : before_(std::exchange(tracer, own)) {}
  ~TracingScope() { tracer = before_; }
  TracingScope(const TracingScope&) = delete;
  TracingScope& operator=(const TracingScope&) = delete;

 private:
  Tracer* before_;
};

/// For an op that finds `is_tracing()`: reports `compute()` as one step, whatever ops it is made of.
template <class T>
[[gnu::cold, gnu::noinline]] Tensor<T> traced(const char* operation, Arguments arguments,
                                              FunctionRef<Tensor<T>()> compute) {
  Tracer& told = *tracer;
  const TracingScope paused(nullptr);
  Tensor<T> result = compute().clone();
  told.add(operation, arguments, result);
  return result;
}

}  // namespace detail
}  // namespace posta
