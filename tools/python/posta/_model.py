"""Saved and fitted models."""

import ctypes
import os
import tempfile
from pathlib import Path
from typing import Any, Literal, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from posta._library import Handle, call, made
from posta._table import as_array, columns_in, labels_in, names_in, table_of

Array: TypeAlias = NDArray[np.float64]
FilePath: TypeAlias = str | os.PathLike[str]


class Predictor:
    """What a `Model` and a `Regressor` share. Results have a row for each of X's."""

    def _model(self) -> "Model":
        raise NotImplementedError

    def _distribution(self, X: Any) -> tuple[Handle, tuple[int, ...]]:
        raise NotImplementedError

    @overload
    def predict(self, X: Any, return_std: Literal[False] = False) -> Array: ...
    @overload
    def predict(self, X: Any, return_std: Literal[True]) -> tuple[Array, Array]: ...

    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """The means, and with `return_std` also the sigmas."""
        distribution = self._distribution(X)
        mean = read(distribution, "get", "mean")
        return (mean, read(distribution, "get", "sigma")) if return_std else mean

    def predict_interval(self, X: Any, level: float | None = None) -> tuple[Array, Array]:
        """(lower, upper), which hold a target with probability `level`: by default as fitted, or 0.95."""
        prediction, shape = self._distribution(X)
        lower, upper = np.empty(shape), np.empty(shape)
        call("interval", prediction, as_level(level), lower, upper, lower.size)
        return lower, upper

    def predict_quantiles(self, X: Any, levels: ArrayLike) -> Array:
        """The values below which a target lies with each probability. A list of levels adds a last axis."""
        distribution = self._distribution(X)
        found = [read(distribution, "quantile", float(level)) for level in np.ravel(levels)]
        return np.stack(found, -1) if np.ndim(levels) else found[0]

    def predict_probability_above(self, X: Any, threshold: float) -> Array:
        return read(self._distribution(X), "probability_above", float(threshold))

    def predict_novelty(self, X: Any) -> Array:
        """From 0 to 1: the share of held-out rows that were nearer to the training data."""
        return read(self._distribution(X), "get", "novelty")

    def save(self, path: FilePath) -> None:
        """For `posta.load`, the command, C and C++."""
        call("save", self._model()._handle, os.fsencode(path))

    def export_onnx(self, path: FilePath, level: float | None = None) -> None:
        call("export_onnx", self._model()._handle, os.fsencode(path), as_level(level))


def as_level(level: float | None) -> float:
    if level == 0:
        raise ValueError("the level must lie between 0 and 1, as 0.95 does, not 0")
    return float(level or 0)


def read(distribution: tuple[Handle, tuple[int, ...]], function: str, argument: str | float) -> Array:
    values = np.empty(distribution[1])
    call(function, distribution[0], argument, values, values.size)
    return values


class Model(Predictor):
    """What `load` returns. X is an array of the training data's form; for a table's model, also a frame or a dict."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self.input_names = self._described("input_names")
        self.target_names = self._described("target_names")
        self.input_shape = tuple(map(int, self._described("input_shape")))
        self.target_shape = tuple(map(int, self._described("target_shape")))
        (self.method,) = self._described("method")
        (self._kind,) = self._described("kind")

    def __repr__(self) -> str:
        inputs, targets = self.input_names or self.input_shape, self.target_names or self.target_shape
        return f"<posta.Model from {inputs} to {targets}>"

    def __reduce__(self) -> tuple[Any, ...]:
        with tempfile.TemporaryDirectory() as folder:
            self.save(Path(folder, "model"))
            return from_bytes, (Path(folder, "model").read_bytes(),)

    def _described(self, key: str) -> list[str]:
        items: list[str] = []
        text = ctypes.c_char_p()
        while True:
            call("describe", self._handle, key, len(items), ctypes.byref(text))
            if text.value is None:
                return items
            items.append(text.value.decode(errors="replace"))

    def _model(self) -> "Model":
        return self

    def _finds_inputs_in(self, X: Any) -> bool:
        return bool(self.input_names) and set(labels_in(X)) >= set(self.input_names)

    def _distribution(self, X: Any) -> tuple[Handle, tuple[int, ...]]:
        names = labels_in(X) if self._finds_inputs_in(X) else names_in(X)
        if names or self._kind == "table":
            columns = columns_in(X)
            if not names and len(columns) != len(self.input_names):
                wanted = f"the model takes {self.input_names}; give just those, or a frame"
                raise ValueError(f"X has {len(columns)} unnamed columns, and {wanted}")
            table = table_of(dict(zip(names or self.input_names, columns, strict=True)))
            prediction = made("predict_table", self._handle, table)
        else:
            array = np.ascontiguousarray(as_array(X), float)
            prediction = made("predict_array", self._handle, array, array.ndim, np.array(array.shape, np.int64))
        rank, extents = np.zeros(1, np.int64), np.zeros(6, np.int64)
        call("prediction_shape", prediction, rank, extents)
        shape = tuple(map(int, extents[: rank[0]]))
        return prediction, shape[:1] if shape[1:] == (1,) else shape


def from_bytes(saved: bytes) -> Model:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model").write_bytes(saved)
        return Model(made("load", os.fsencode(Path(folder, "model"))))


def load(path: FilePath) -> Any:
    """Opens a saved model of any built-in network as a `Model`, or a potential as a calculator for ASE."""
    Path(path).stat()  # For Python's own FileNotFoundError.
    model = Model(made("load", os.fsencode(path)))
    if model._kind != "potential":
        return model
    from posta._calculator import Potential

    return Potential(model)
