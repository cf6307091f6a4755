"""Predicts from a model of `posta fit` with NumPy and safetensors alone, to show how its file is laid out.

    python read_table_model.py houses.safetensors '{"area": 80, "town": "Lynn"}'

It is for the default method. It leaves out dates, columns of over 32 categories, odd cells, the targets' bounds and the
growth of sigma away from the data.
"""

import json
import math
import sys
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

Array: TypeAlias = NDArray[np.float64]
Row: TypeAlias = dict[str, float | str | None]

gelu = np.vectorize(lambda x: x * (1 + math.erf(x / math.sqrt(2))) / 2)


class TableModel:
    def __init__(self, path: str) -> None:
        file = safe_open(path, "np")
        self.meta, self.tensor = file.metadata(), file.get_tensor

    def items(self, key: str) -> list[str]:
        return [f"{key}.{i}" for i in range(int(self.meta[key]))]

    def numbers(self, keys: list[str], field: str) -> Array:
        return np.array([self.meta[f"{key}.{field}"].split(",") for key in keys], float)

    def inputs(self, row: Row) -> Iterator[float]:
        meta = self.meta
        for feature in self.items("posta.table.features"):
            value = row[meta[f"{feature}.name"]]
            if meta[f"{feature}.kind"] == "category":
                yield from (meta[key] == str(value or "").lower() for key in self.items(f"{feature}.categories"))
                continue
            median, center, knee = (float(meta[f"{feature}.{part}"]) for part in ("median", "center", "knee"))
            limits = float(meta.get(f"{feature}.earliest", "-inf")), float(meta.get(f"{feature}.latest", "inf"))
            number = np.clip(median if value is None else float(value), *limits)
            yield math.asinh((number - center) / knee) if knee else number
            if meta[f"{feature}.flags_gaps"] == "true":
                yield value is None

    def network(self, name: str, form: str, x: Array) -> tuple[Array, Array]:
        """Its mean and variance."""

        def weight(part: str) -> Array:
            return np.asarray(self.tensor(f"{name}.{part}"), float)

        clip, rate = float(self.meta[f"{form}.clip"]), float(self.meta[f"{form}.gate_rate"])
        gates = rate * weight("gate")[:, 0] if rate else np.ones(len(x))
        h = weight("first.weight") @ (gates * (x / np.hypot(1, x / clip) if clip else x)) + weight("first.bias")
        if int(self.meta[f"{form}.binned"]):
            binned = weight("bins.inputs").astype(int)
            ramps = np.clip((x[binned, None] - weight("bins.middles")) * weight("bins.slopes"), -0.15, 0.15)
            h = h + np.tensordot(gates[binned, None] * ramps, weight("bins.weight"))
        if hidden := self.meta[f"{form}.hidden"]:
            for layer in (*(f"trunk.{3 * i + 1}" for i in range(hidden.count(","))), "head"):
                h = weight(f"{layer}.weight") @ gelu(h) + weight(f"{layer}.bias")
        mean, raw = np.split(h, 2)
        scale = self.tensor("posta.target.scale")
        return mean * scale + self.tensor("posta.target.offset"), ((np.logaddexp(0, raw) + 0.001) * scale) ** 2

    def member(self, name: str, x: Array) -> tuple[Array, Array]:
        """The mean and variance of its blend."""
        forms = self.items("posta.architecture.parts")
        parts = [self.network(f"{name}.parts.{i}", form, x) for i, form in enumerate(forms)]
        means, variances = np.stack(parts, axis=1)
        shares, weights = self.numbers(forms, "mean_shares"), self.numbers(forms, "variance_weights")
        mean = (shares * means).sum(0)
        return mean, (weights * variances + shares * (means - mean) ** 2).sum(0)

    def predict(self, row: Row) -> tuple[Array, Array]:
        """Each target's mean and sigma. A gap is None."""
        x = (np.array([*self.inputs(row)]) - self.tensor("posta.input.offset")) / self.tensor("posta.input.scale")
        means, variances = np.stack([self.member(f"members.{i}", x) for i in range(int(self.meta["posta.members"]))], 1)
        outputs = self.items("posta.calibration.outputs")
        fields = ("scale", "variance.factor", "variance.floor")
        scale, factor, floor = (self.numbers(outputs, field)[:, 0] for field in fields)
        return means.mean(0), scale * np.sqrt(factor * variances.mean(0) + floor + means.var(0))


if __name__ == "__main__":
    print(*TableModel(sys.argv[1]).predict(json.loads(sys.argv[2])))
