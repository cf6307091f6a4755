#pragma once

#include <cmath>
#include <posta/potential/potential.hpp>
#include <vector>

// Generated data: shaken and strained crystals of copper, labelled by a classical potential.
namespace task {

/// Face-centred cubic, as `side`³ of its slanted cells of one atom.
inline posta::Structure copper_crystal(int side) {
  constexpr double half = 3.61 / 2;
  posta::Structure crystal{.cell = {.periodic = {true, true, true}}};
  for (int a = 0; a < 3; ++a) {
    for (int b = 0; b < 3; ++b) crystal.cell.vectors[a][b] = a == b ? 0 : side * half;
  }
  for (int atom = 0; atom < side * side * side; ++atom) {
    const int i = atom % side;
    const int j = atom / side % side;
    const int k = atom / side / side;
    crystal.elements.push_back(29);
    crystal.positions.push_back({(j + k) * half, (i + k) * half, (i + j) * half});
  }
  return crystal;
}

/// Gupta's many-body potential with the parameters of Cleri and Rosato (1993), faded out towards 5 Å.
inline posta::Structure with_labels(posta::Structure structure) {
  using Tensor = posta::Tensor<double>;
  constexpr double cutoff = 5;
  const posta::Index atoms = std::ssize(structure.elements);
  auto positions = Tensor::empty({atoms, 3});
  const auto cell = Tensor::empty({3, 3});
  for (posta::Index i = 0; i < 3 * atoms; ++i) positions.data()[i] = structure.positions[i / 3][i % 3];
  for (posta::Index i = 0; i < 9; ++i) cell.data()[i] = structure.cell.vectors[i / 3][i % 3];
  const auto [graph, shifts] = periodic_radius_graph(positions, cutoff, structure.cell);
  positions.set_requires_grad();
  const auto strain = Tensor::zeros({3, 3}).set_requires_grad();
  const Tensor vectors = index_select(positions, 0, graph.destinations) -
                         index_select(positions, 0, graph.sources) + matmul(shifts.to<double>(), cell);
  const Tensor lengths = sqrt(sum(square(vectors + matmul(vectors, strain)), 1));
  const Tensor stretch = (lengths / 2.556) - 1;
  const Tensor fade = pow(1 - pow(lengths / cutoff, 12), 3);
  const Tensor hopping = exp(-2 * 2.278 * stretch) * fade;
  const Tensor density =
      index_sum(hopping, 0, graph.sources, atoms) + index_sum(hopping, 0, graph.destinations, atoms);
  const Tensor energy = sum(2 * 0.0855 * exp(-10.96 * stretch) * fade) - sum(1.224 * sqrt(density));
  const std::vector<Tensor> slopes = grad(energy, {positions, strain});

  structure.energy = energy.item();
  structure.forces.resize(atoms);
  for (posta::Index i = 0; i < 3 * atoms; ++i) structure.forces[i / 3][i % 3] = -slopes[0].data()[i];
  posta::Matrix3& stress = structure.stress.emplace();
  for (posta::Index i = 0; i < 9; ++i) stress[i / 3][i % 3] = slopes[1].data()[i] / structure.cell.volume();
  return structure;
}

/// Their atoms stray about as far as they would at up to 600 K. With a side below 4, some of an atom's
/// neighbours are images of each other, and a potential cannot learn what each does alone.
inline std::vector<posta::Structure> generated_copper(posta::Index count, posta::Random random,
                                                      int side = 4) {
  std::vector<posta::Structure> crystals(count, copper_crystal(side));
  for (posta::Structure& crystal : crystals) {
    posta::Matrix3 strain{};
    for (int i = 0; i < 9; ++i) strain[i / 3][i % 3] = random.uniform(-0.03, 0.03);
    const double shake = random.uniform(0.01, 0.12);
    const auto deform = [&](posta::Vector3& vector, double noise) {
      const posta::Vector3 before = vector;
      for (int i = 0; i < 9; ++i) vector[i / 3] += strain[i / 3][i % 3] * before[i % 3];
      for (double& coordinate : vector) coordinate += noise * random.normal();
    };
    for (posta::Vector3& vector : crystal.cell.vectors) deform(vector, 0);
    for (posta::Vector3& position : crystal.positions) deform(position, shake);
    crystal = with_labels(crystal);
  }
  return crystals;
}

}  // namespace task
