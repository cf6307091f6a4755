"""A potential for ASE."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from posta._library import call
from posta._model import Model

try:
    from ase.calculators.calculator import Calculator, all_changes
    from ase.stress import full_3x3_to_voigt_6_stress
except ImportError as error:
    raise ImportError(
        "this model is a potential, which posta opens as a calculator for ASE: pip install ase"
    ) from error


class Potential(Calculator):
    """Beside the energy, forces and stress, its `results` have each one's sigma, and the novelty."""

    implemented_properties: ClassVar[list[str]] = [
        *("energy", "free_energy", "forces", "stress"),
        *("energy_sigma", "forces_sigma", "stress_sigma", "novelty"),
    ]

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._potential = model
        self.elements = [int(number) for number in model._described("elements")]

    def _get_name(self) -> str:
        return "posta"

    def calculate(
        self, atoms: Any = None, properties: Sequence[str] = ("energy",), system_changes: Sequence[str] = all_changes
    ) -> None:
        super().calculate(atoms, properties, system_changes)
        atoms = self.atoms
        energy, forces, stress, novelty = np.empty(2), np.empty((2, len(atoms), 3)), np.empty((2, 3, 3)), np.empty(1)
        structure = [
            np.ascontiguousarray(atoms.numbers, np.int64),
            np.ascontiguousarray(atoms.positions, float),
            np.ascontiguousarray(atoms.cell, float),
            np.ascontiguousarray(atoms.pbc, np.int64),
        ]
        call("predict_structure", self._potential._handle, len(atoms), *structure, energy, forces, stress, novelty)
        self.results = {
            "energy": float(energy[0]),
            "free_energy": float(energy[0]),
            "energy_sigma": float(energy[1]),
            "forces": forces[0],
            "forces_sigma": forces[1],
            "novelty": float(novelty[0]),
        }
        if atoms.pbc.any() and atoms.cell.rank == 3:
            self.results["stress"], self.results["stress_sigma"] = full_3x3_to_voigt_6_stress(stress)
