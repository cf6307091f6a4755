"""The twin in PyTorch of a saved potential's network: its energy and forces, without their sigmas."""

import itertools
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from ase import Atoms
from ase.neighborlist import neighbor_list
from safetensors import safe_open
from torch import Tensor
from torch.nn import functional

# A feature has a tensor [rows, 2l + 1, channels] for each degree l.
Feature = list[Tensor]
# A path's three degrees, and its coefficients [left, right, result].
Paths = list[tuple[int, int, int, Tensor]]


def harmonics(unit: Tensor, degree: int) -> Feature:
    x, y, z = unit.unbind(1)
    polynomials = [[torch.ones_like(x)], [x, y, z], [x * y, y * z, 3 * z * z - 1, x * z, x * x - y * y]]
    if degree == 3:
        lobes, spread = 5 * z * z - 1, x * x - y * y
        polynomials += [
            [
                y * (3 * x * x - y * y),
                x * y * z,
                y * lobes,
                z * (lobes - 2),
                x * lobes,
                z * spread,
                x * (x * x - 3 * y * y),
            ]
        ]
    squares = [[1], [3, 3, 3], [15, 15, 5 / 4, 15, 15 / 4], [35 / 8, 105, 21 / 8, 7 / 4, 21 / 8, 105 / 4, 35 / 8]]
    return [torch.stack(polynomials[n], 1) * unit.new_tensor(squares[n]).sqrt() for n in range(degree + 1)]


@cache
def paths_of(degrees: tuple[int, int, int], factor: float, dtype: torch.dtype) -> Paths:
    heights, weights = map(torch.tensor, np.polynomial.legendre.leggauss(8))
    z, azimuth = torch.cartesian_prod(heights, torch.arange(16).double() * torch.pi / 8).T
    across = (1 - z * z).sqrt()
    y = harmonics(torch.stack([across * azimuth.cos(), across * azimuth.sin(), z], 1), 3)
    paths = []
    for a, b, c in itertools.product(*(range(degree + 1) for degree in degrees)):
        if abs(a - b) <= c <= a + b and (a + b + c) % 2 == 0:
            paths.append(
                (a, b, c, torch.einsum("n,ni,nj,nk->ijk", weights.repeat_interleave(16) / 32, y[a], y[b], y[c]))
            )
    sizes = {c: sum(float(p[3][..., 0].square().sum()) for p in paths if p[2] == c) ** 0.5 for _, _, c, _ in paths}
    return [(a, b, c, (factor * values / sizes[c]).to(dtype)) for a, b, c, values in paths]


def in_saved_order(paths: Paths) -> Paths:
    """By the first term of each, counting through all components."""

    def first_term(path: tuple[int, int, int, Tensor]) -> list[int]:
        return [int(i) + degree**2 for i, degree in zip((path[3].abs() > 1e-6).nonzero()[0], path[:3], strict=True)]

    return sorted(paths, key=first_term)


def summed_by_degree(paths: Paths, terms: list[Tensor]) -> Feature:
    sums: dict[int, Tensor] = {}
    for (_, _, c, _), term in zip(paths, terms, strict=True):
        sums[c] = sums[c] + term if c in sums else term
    return [sums[c] for c in sorted(sums)]


def product(paths: Paths, left: Feature, right: Feature, weights: Tensor) -> Feature:
    outers = {(a, b): (left[a][:, :, None] * right[b][:, None]).flatten(1, 2) for a, b in {p[:2] for p in paths}}
    by_path = zip(paths, weights.chunk(len(paths), 1), strict=True)
    return summed_by_degree(
        paths, [(values.flatten(0, 1).T @ outers[a, b]) * w[:, None] for (a, b, _, values), w in by_path]
    )


@dataclass
class Graph:
    """Each pair is listed once."""

    kinds: Tensor
    firsts: Tensor
    seconds: Tensor
    vectors: Tensor


class Potential:
    def __init__(self, path: Path, dtype: torch.dtype = torch.float32) -> None:
        with safe_open(path, "pt") as file:
            self.form = {key.removeprefix("posta.architecture."): value for key, value in file.metadata().items()}
            self.weights = {name: file.get_tensor(name).to(dtype) for name in file.keys()}  # noqa: SIM118
            self.unit = float(file.get_tensor("posta.target.scale")[0])
        self.dtype, self.cutoff, self.degree = dtype, float(self.form["cutoff"]), int(self.form["degree"])
        degree, layers = self.degree, int(self.form["layers"])
        self.paths = [
            [
                in_saved_order(
                    paths_of((degree, min(layer, 1), degree), float(self.form["neighbours"]) ** -0.5, dtype)
                ),
                in_saved_order(paths_of((degree, degree, degree), 0.3, dtype)),
                in_saved_order(paths_of((degree, degree, int(layer + 1 < layers)), 0.3, dtype)),
            ]
            for layer in range(layers)
        ]

    def graph(self, atoms: Atoms) -> Graph:
        i, j, shifts, vectors = neighbor_list("ijSD", atoms, self.cutoff)
        once = (i < j) | ((i == j) & (shifts @ [1e6, 1e3, 1] > 0))
        elements = [int(number) for number in self.form["elements"].split(",")]
        kinds = torch.tensor([elements.index(number) for number in atoms.numbers])
        return Graph(kinds, torch.tensor(i[once]), torch.tensor(j[once]), torch.tensor(vectors[once], dtype=self.dtype))

    def linear(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(x, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"))

    def mix(self, name: str, x: Feature) -> Feature:
        return [self.linear(f"{name}.{degree}", part) for degree, part in enumerate(x)]

    def layer(self, number: int, x: Feature, y: Feature, radial: Tensor, graph: Graph) -> Feature:
        name = f"layers.{number}"
        along_edges, squaring, cubing = self.paths[number]
        sources, destinations = torch.cat([graph.firsts, graph.seconds]), torch.cat([graph.seconds, graph.firsts])
        sent = [part.index_select(0, sources) for part in self.mix(f"{name}.send", x)]
        filters = self.linear(f"{name}.filter", radial).repeat(2, 1).chunk(len(along_edges), 1)
        messages = []
        for (a, b, _, values), w in zip(along_edges, filters, strict=True):
            angular = (y[a] @ values.flatten(1)).unflatten(1, values.shape[1:]).mT
            messages.append(angular * (sent[b] * w[:, None]) if b == 0 else (angular @ sent[b]) * w[:, None])
        density = [
            m.new_zeros(len(graph.kinds), *m.shape[1:]).index_add_(0, destinations, m)
            for m in summed_by_degree(along_edges, messages)
        ]
        left, right = self.mix(f"{name}.left", density), self.mix(f"{name}.right", density)
        of_square, of_cube = (self.weights[f"{name}.{part}.weight"][graph.kinds] for part in ("square", "cube"))
        squared = [a + b for a, b in zip(left, product(squaring, left, right, of_square), strict=True)]
        cubed = [a + b for a, b in zip(product(cubing, squared, right, of_cube), squared, strict=False)]
        return [part + x[n] if n < len(x) else part for n, part in enumerate(self.mix(f"{name}.update", cubed))]

    def network_energy(self, graph: Graph, vectors: Tensor) -> Tensor:
        lengths = vectors.norm(dim=1, keepdim=True)
        y = [torch.cat([part, (-1) ** n * part]) for n, part in enumerate(harmonics(vectors / lengths, self.degree))]
        count = self.weights["radial.weight"].shape[1]
        place = (lengths.sqrt() - 0.5**0.5) / (self.cutoff**0.5 - 0.5**0.5) * (count - 1)
        radial = functional.silu(self.linear("radial", torch.exp(-0.5 * (place - torch.arange(count)) ** 2)))
        radial = radial * 16 * (1 - (lengths / self.cutoff) ** 4) ** 3
        x, scalars = [self.weights["embedding.weight"][graph.kinds, None]], []
        for number in range(len(self.paths)):
            x = self.layer(number, x, y, radial, graph)
            scalars.append(x[0][:, 0])
        return self.unit * self.linear("head", functional.silu(self.linear("hidden", torch.cat(scalars, 1)))).sum()

    def energy_and_forces(self, graph: Graph) -> tuple[float, Tensor]:
        vectors = graph.vectors.detach().requires_grad_()
        energy = self.network_energy(graph, vectors)
        (slopes,) = torch.autograd.grad(energy, vectors)
        forces = (
            slopes.new_zeros(len(graph.kinds), 3)
            .index_add_(0, graph.firsts, slopes)
            .index_add_(0, graph.seconds, -slopes)
        )
        references = np.array(self.form["references"].split(","), float)
        return energy.item() + references[graph.kinds.numpy()].sum(), forces
