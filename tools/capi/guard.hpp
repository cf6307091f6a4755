#pragma once

#include <posta/c/posta.h>

#include <new>
#include <posta/posta.hpp>
#include <string>

// What keeps C++'s exceptions, and C's null pointers, on their own sides.
namespace capi {

using posta::Index;

struct Stopped : posta::Error {
  Stopped() : Error("the fit was stopped") {}
};

inline thread_local std::string last_error;

/// The library's advice names the structs of its options.
inline std::string without_cpp_names(std::string message) {
  const std::string_view owner = "TableFitOptions::";
  for (std::size_t at = 0; (at = message.find(owner)) != std::string::npos;)
    message.replace(at, owner.size(), "the option ");
  return message;
}

/// The status of the exception that is being handled.
inline int status_of_failure(int of_file_error) noexcept {
  const auto noted = [](int status, const std::exception& error) {
    last_error = without_cpp_names(error.what());
    return status;
  };
  try {
    throw;
  } catch (const Stopped& error) {
    return noted(POSTA_STOPPED, error);
  } catch (const posta::ShapeError& error) {
    return noted(POSTA_SHAPE_ERROR, error);
  } catch (const posta::FileError& error) {
    return noted(of_file_error, error);
  } catch (const posta::DataError& error) {
    return noted(POSTA_DATA_ERROR, error);
  } catch (const posta::DivergenceError& error) {
    return noted(POSTA_DIVERGENCE_ERROR, error);
  } catch (const std::bad_alloc& error) {
    return noted(POSTA_MEMORY_ERROR, error);
  } catch (const std::exception& error) {
    return noted(POSTA_ERROR, error);
  }
}

/// In C++ a table's bad cell is its file's error. A call that opens no file gives another status for that.
int guarded(const auto& body, int of_file_error = POSTA_DATA_ERROR) {
  try {
    body();
    return POSTA_OK;
  } catch (const std::exception&) {
    return status_of_failure(of_file_error);
  }
}

template <class T>
T* given(T* pointer, const char* name) {
  if (pointer == nullptr) throw posta::Error(std::string("the argument '") + name + "' is NULL");
  return pointer;
}

template <class T>
std::span<T> given(T* values, const posta::Shape& shape, const char* name) {
  double size = 1;
  for (const Index extent : shape)
    size *= extent < 0 ? HUGE_VAL : static_cast<double>(std::max<Index>(extent, 1));
  if (size > 0x1p48)
    throw posta::ShapeError(std::string("the size of '") + name + "' is negative or too large");
  return shape.size() == 0 ? std::span<T>() : std::span(given(values, name), shape.size());
}

/// Over the caller's memory, which is only read.
inline posta::Tensor<double> borrowed(const double* values, const posta::Shape& shape, const char* name) {
  return posta::Tensor<double>::borrow(shape, given(const_cast<double*>(values), shape, name));
}

/// All that `posta_free` takes.
struct Handle {
  virtual ~Handle() = default;
};

/// Fortran and Python have one type for all handles, and so may mix them up.
template <class Kind>
Kind& opened(Kind* handle, const char* name) {
  const Handle* volatile unknown = given(handle, name);
  const Handle& any = *unknown;
  if (typeid(any) != typeid(Kind))
    throw posta::Error(std::string("the argument '") + name + "' is another kind of handle");
  return *handle;
}

/// Leaves NULL there if `make` throws.
template <class Kind>
void hand_over(Kind** place, const char* name, const auto& make) {
  *given(place, name) = nullptr;
  *place = new Kind(make());
}

}  // namespace capi
