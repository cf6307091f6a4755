#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>

#include "posta/kernels/resample.hpp"
#include "posta/tensor/autograd.hpp"

// A sparse linear map along one axis, which is what averaging and interpolating are.
namespace posta::detail {

struct Mixing {
  struct Term {
    Index result;
    Index source;
    double weight;
    auto operator<=>(const Term&) const = default;
  };
  Index sources;
  Index results;
  Scratch<Term> terms{};

  Mixing transposed() const {
    Mixing other{.sources = results, .results = sources, .terms = terms};
    for (Term& term : other.terms) std::swap(term.result, term.source);
    return other;
  }
};

/// Keys's cubic kernel, at a distance from its centre.
inline double cubic_weight(double distance, double a) {
  const double d = std::abs(distance);
  if (d < 1) return ((((a + 2) * d) - (a + 3)) * d * d) + 1;
  return d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
}

template <class T>
Tensor<T> mix(const char* operation, const Tensor<T>& x, int axis, Mixing mixing) {
  if (is_tracing()) return traced<T>(operation, {x}, [&] { return mix(operation, x, axis, mixing); });
  if (!std::ranges::is_sorted(mixing.terms, {}, &Mixing::Term::result))
    std::sort(mixing.terms.begin(), mixing.terms.end());
  const auto starts = Tensor<Index>::zeros({mixing.results + 1});
  const auto positions = Tensor<Index>::empty({std::ssize(mixing.terms)});
  const auto weights = Tensor<T>::empty(positions.shape());
  for (Index i = 0; const auto& [result, source, weight] : mixing.terms) {
    ++starts.data()[result + 1];
    positions.data()[i] = source;
    weights.data()[i++] = static_cast<T>(weight);
  }
  std::partial_sum(starts.values().begin(), starts.values().end(), starts.data());

  const Device device = x.device();
  const auto output = Tensor<T>::empty(with_extent(x.shape(), axis, mixing.results), device);
  launch(device, MixSlices<T>{constant_on(device, starts).data(), constant_on(device, positions).data(),
                              constant_on(device, weights).data(), x.data(), output.data(),
                              axes_of(x.shape(), 0, axis).size(), mixing.sources, mixing.results,
                              axes_of(x.shape(), axis + 1).size()});
  return record(operation, output, {x},
                [operation, axis, mixing = std::move(mixing)](const Tensor<T>& gradient, auto& to) {
                  to.give(0, mix(operation, gradient, axis, mixing.transposed()));
                });
}

}  // namespace posta::detail
