"""Arrays and frames as the C library's tables. It imports no library of frames."""

import ctypes
import datetime
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from posta._library import Handle, call, made

Columns: TypeAlias = dict[str, NDArray[Any]]


def names_in(data: Any) -> list[str] | None:
    """None for an array, or for a frame whose columns are only numbered."""
    names = list(data if isinstance(data, Mapping) else getattr(data, "columns", []))
    return [str(name) for name in names] if any(isinstance(name, str) for name in names) else None


def labels_in(data: Any) -> list[str]:
    """A frame's names, with x0 and so on for columns that are only numbered. Empty for an array."""
    return names_in(data) or [f"x{label}" for label in getattr(data, "columns", [])]


def refuse_sparse(data: Any) -> None:
    if hasattr(data, "toarray"):
        raise TypeError("posta takes no sparse data; convert it with .toarray()")


def as_array(data: Any) -> NDArray[Any]:
    refuse_sparse(data)
    array = np.asarray(data)
    # NumPy would make text of every number in a list that has some.
    if array.dtype.kind == "U" and not isinstance(data, np.ndarray):
        array = np.asarray(data, object)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if np.ma.is_masked(data):
        array = np.where(data.mask, None, array)
    return array


def columns_in(data: Any) -> list[NDArray[Any]]:
    refuse_sparse(data)
    if isinstance(data, Mapping) or hasattr(data, "columns"):
        labels = list(getattr(data, "columns", data))
        names = list(map(str, labels))
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"more than one column is named {repeated[0]!r}")
        return [as_array(data[label]) for label in labels]
    array = as_array(data)
    if array.ndim != 2:
        raise ValueError(
            f"Expected a 2D array of rows, got shape {array.shape}. Reshape your data: "
            "X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row; of a frame, X.iloc[[row]]."
        )
    return list(array.T)


def as_text(cell: Any) -> bytes:
    """As a CSV file would have it."""
    if isinstance(cell, bytes):
        return cell
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return b""
    if isinstance(cell, datetime.timedelta):
        cell = cell.total_seconds()
    elif isinstance(cell, np.floating | Decimal | Fraction):
        cell = float(cell)
    is_gap = isinstance(cell, float | np.datetime64) and np.isnan(cell)
    return b"" if is_gap else str(cell).encode(errors="replace")


def as_numbers_if_flags(cells: NDArray[Any]) -> NDArray[Any]:
    is_flags = cells.dtype.kind == "b" or (cells.dtype == object and all(isinstance(c, bool) for c in cells.flat))
    return cells.astype(float) if is_flags else cells


def table_of(columns: Columns) -> Handle:
    table = made("new_table")
    for name, cells in columns.items():
        if cells.ndim != 1:
            raise ValueError(f"column {name!r} has shape {cells.shape}, and must have one value for each row")
        if cells.dtype.kind == "m":
            cells = cells / np.timedelta64(1, "s")
        # A double would round a long identifier.
        if cells.dtype.kind == "f" or (cells.dtype.kind in "iu" and np.all(np.abs(cells.astype(float)) < 2**53)):
            call("add_numbers", table, name, np.ascontiguousarray(cells, float), len(cells))
        else:
            call("add_text", table, name, (ctypes.c_char_p * len(cells))(*map(as_text, cells)), len(cells))
    return table
