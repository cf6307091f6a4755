#pragma once

#include <array>
#include <memory>
#include <vector>

#include "posta/nn/fusing_layer.hpp"
#include "posta/ops/graph.hpp"
#include "posta/ops/shape.hpp"
#include "posta/potential/harmonics.hpp"

// Products that commute with rotation and reflection. Features are [components, atoms, channels].
namespace posta::detail {

/// The terms of a product, as `TensorProduct` takes them for each operand that may be left open.
template <class T>
class Coupling {
 public:
  enum Slot : std::uint8_t { left, right, result, weights };

  struct Table {
    Tensor<Index> starts;
    Tensor<Index> components;
    Tensor<T> coefficients;
  };

  /// Of the two factors and the result.
  explicit Coupling(const std::array<Index, 3>& degrees, double factor = 1) {
    const std::vector<CouplingTerm> terms = coupling_terms(degrees);
    for (std::size_t open = 0; open < tables_.size(); ++open) {
      std::vector<Index> starts{0};
      std::vector<Index> components;
      std::vector<T> coefficients;
      for (Index k = 0; coefficients.size() < terms.size(); ++k) {
        for (const auto& [places, coefficient] : terms) {
          if (places[open] != k) continue;
          components.insert(components.end(), places.begin(), places.begin() + open);
          components.insert(components.end(), places.begin() + open + 1, places.end());
          coefficients.push_back(static_cast<T>(factor * coefficient));
        }
        starts.push_back(std::ssize(coefficients));
      }
      tables_[open] = {index_tensor(starts), index_tensor(components),
                       Tensor<T>({std::ssize(terms)}, coefficients)};
    }
  }

  const Table& table(std::size_t open) const { return tables_[open]; }
  Index components(std::size_t slot) const { return tables_[slot].starts.size() - 1; }
  Index paths() const { return components(weights); }

 private:
  std::array<Table, 4> tables_;
};

/// A form for `contract`. For each item, it takes a row of each operand: that which `rows` gives, or its own.
/// The weights are [rows, paths × channels], and a left factor [components, items] is the same in all
/// channels.
template <class T>
struct CoupledProduct {
  std::shared_ptr<const Coupling<T>> coupling;
  Index items;
  std::array<Tensor<Index>, 4> rows;
  std::array<Shape, 4> shapes;

  Tensor<T> operator()(std::size_t open, const std::array<Tensor<T>, 4>& operands) const {
    Tensor<T> output = empty_operand(shapes, open, operands);
    const Device device = output.device();
    const auto& table = coupling->table(open);
    const typename Coupling<T>::Table placed{constant_on(device, table.starts),
                                             constant_on(device, table.components),
                                             constant_on(device, table.coefficients)};
    TensorProduct<T> product{items,
                             channels(),
                             {},
                             operand(open, output),
                             placed.starts.data(),
                             placed.components.data(),
                             placed.coefficients.data()};
    for (std::size_t slot = 0, next = 0; slot < operands.size(); ++slot) {
      if (slot != open) product.factors[next++] = operand(slot, operands[slot]);
    }
    launch(device, product);
    return output;
  }

  Index channels() const { return shapes[Coupling<T>::result][2]; }

  ProductOperand<T> operand(std::size_t slot, const Tensor<T>& values) const {
    const Shape& shape = shapes[slot];
    const Index* of_items = data_or_null(rows[slot]);
    if (slot == Coupling<T>::weights)
      return {values.data(), of_items, shape[0], coupling->paths(), shape[1], channels(), false};
    const Index width = axes_of(shape, 2).size();
    return {values.data(), of_items, shape[1], shape[0], width, shape[1] * width, shape.rank() == 2};
  }
};

/// The result has the right factor's atoms.
template <class T>
Tensor<T> coupled(const std::shared_ptr<const Coupling<T>>& coupling, const Tensor<T>& left,
                  const Tensor<T>& right, const Tensor<T>& weights,
                  const std::array<Tensor<Index>, 4>& rows) {
  const Shape shape = with_extent(right.shape(), 0, coupling->components(Coupling<T>::result));
  const CoupledProduct<T> form{
      coupling, left.shape(1), rows, {left.shape(), right.shape(), shape, weights.shape()}};
  return contract("tensor product", form, Coupling<T>::result,
                  std::array<Tensor<T>, 4>{left, right, {}, weights});
}

/// A form for `contract`: features times a square matrix for each degree, stacked.
struct ProductByDegree {
  std::array<Shape, 3> shapes;

  template <class T>
  Tensor<T> operator()(std::size_t open, Triple<T> operands) const {
    operands[open] = empty_operand(shapes, open, operands);
    const Index atoms = shapes[input_operand][1];
    const Index width = shapes[input_operand][2];
    for (Index degree = 0; degree * degree < shapes[input_operand][0]; ++degree) {
      const Index rows = ((2 * degree) + 1) * atoms;
      T* x = operands[input_operand].data() + (degree * degree * atoms * width);
      T* w = operands[weight_operand].data() + (degree * width * width);
      T* y = operands[output_operand].data() + (degree * degree * atoms * width);
      const std::array products{Gemm<T>{{y}, {w, true}, x, rows, width, width},
                                Gemm<T>{{x, true}, {y}, w, width, width, rows},
                                Gemm<T>{{x}, {w}, y, rows, width, width}};
      launch(operands[open].device(), products[open]);
    }
    return operands[open];
  }
};

/// Mixes the channels of each degree by themselves.
template <class T>
class LinearByDegree : public Module<T> {
 public:
  LinearByDegree(Index degree, Index channels, Random& random) {
    const double sigma = 1 / std::sqrt(static_cast<double>(channels));
    for (Index own = 0; own <= degree; ++own) {
      const Shape shape = weight_shape("Equivariant", {channels, channels});
      weights_.push_back(
          &this->add_parameter(text(own, ".weight"), Tensor<T>::normal(shape, random, 0, sigma), {1, 0}));
    }
  }

  Tensor<T> operator()(const Tensor<T>& x) const {
    std::vector<Tensor<T>> weights(weights_.size());
    std::ranges::transform(weights_, weights.begin(), [](const Tensor<T>* weight) { return *weight; });
    const Tensor<T> stacked = weights.size() == 1 ? weights.front() : concat(weights, 0);
    return contract("linear", ProductByDegree{{x.shape(), stacked.shape(), x.shape()}}, output_operand,
                    Triple<T>{{x, stacked, {}}});
  }

 private:
  std::vector<const Tensor<T>*> weights_;
};

}  // namespace posta::detail
