#pragma once

#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

#include "posta/chemistry/structure.hpp"
#include "posta/potential/form.hpp"
#include "posta/uncertainty/cholesky.hpp"

// The part of an energy that its composition explains. It stays in double, so that thousands of eV keep their
// meV.
namespace posta::detail {

/// The number of atoms of each of `elements`, which must include the structure's.
inline std::vector<double> composition_of(const Structure& structure, const std::vector<Index>& elements) {
  std::vector<double> counts(elements.size());
  for (const int element : structure.elements)
    counts[std::ranges::find(elements, element) - elements.begin()] += 1;
  return counts;
}

inline double reference_energy(const Structure& structure, const PotentialForm& form) {
  const std::vector<double> counts = composition_of(structure, form.elements);
  return std::inner_product(counts.begin(), counts.end(), form.references.begin(), 0.0);
}

/// Ethanol's energies cannot tell how much of them is the oxygen's, and so say nothing of water's.
inline bool has_open_composition(const Structure& structure, const PotentialForm& form) {
  const std::vector<double> counts = composition_of(structure, form.elements);
  for (auto row = form.open_compositions.begin(); row != form.open_compositions.end();
       row += std::ssize(counts)) {
    if (std::abs(std::inner_product(counts.begin(), counts.end(), row, 0.0)) > 0.05) return true;
  }
  return false;
}

/// Least squares on the energy for each atom. What the compositions leave open stays near the first one's.
class CompositionFit {
 public:
  explicit CompositionFit(const std::vector<Index>& elements)
      : elements_(elements), count_(std::ssize(elements)), gram_(count_ * count_), moments_(count_) {
    for (Index i = 0; i < count_; ++i) gram_[i * (count_ + 1)] = ridge;
  }

  void add(const Structure& structure, double energy) {
    const auto atoms = static_cast<double>(structure.elements.size());
    const double usual = usual_.value_or(energy / atoms);
    usual_ = usual;
    const std::vector<double> counts = composition_of(structure, elements_);
    for (Index i = 0; i < count_ * count_; ++i)
      gram_[i] += counts[i / count_] * counts[i % count_] / atoms / atoms;
    for (Index i = 0; i < count_; ++i) moments_[i] += counts[i] / atoms * ((energy / atoms) - usual);
  }

  std::vector<double> references() const {
    std::vector<double> found = moments_;
    Cholesky(gram_, count_).solve(found);
    for (double& reference : found) reference += usual_.value_or(0);
    return found;
  }

  std::vector<double> open_compositions() const {
    const Cholesky root(gram_, count_);
    std::vector<double> projection(count_ * count_);
    for (Index i = 0; i < count_; ++i) {
      const std::span<double> row = std::span(projection).subspan(i * count_, count_);
      row[i] = ridge;
      root.solve(row);
    }
    // A row that is 0 but for the ridge would add up over many atoms.
    if (std::ranges::max(projection) < 0.01) std::ranges::fill(projection, 0);
    return projection;
  }

 private:
  static constexpr double ridge = 1e-8;

  const std::vector<Index>& elements_;
  Index count_;
  std::vector<double> gram_;
  std::vector<double> moments_;
  std::optional<double> usual_;
};

}  // namespace posta::detail
