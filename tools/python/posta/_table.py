"""Arrays and frames as the C library's tables. It imports no library of frames."""

import ctypes
import datetime
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from posta._library import Handle, call, made

Columns: TypeAlias = dict[str, NDArray[Any]]


def names_in(data: Any) -> list[str] | None:
    """None for an array, or for a frame whose columns are only numbered."""
    names = list(data if isinstance(data, Mapping) else getattr(data, "columns", []))
    return [str(name) for name in names] if any(isinstance(name, str) for name in names) else None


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
        if repeated := [label for label in labels if labels.count(label) > 1]:
            raise ValueError(f"more than one column is named {repeated[0]!r}")
        return [as_array(data[label]) for label in labels]
    array = as_array(data)
    if array.ndim != 2:
        raise ValueError(
            f"Expected a 2D array of rows, got shape {array.shape}. Reshape your data: "
            "X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
        )
    return list(array.T.astype(float) if array.dtype.kind == "b" else array.T)


def as_text(cell: Any) -> bytes:
    """As a CSV file would have it."""
    if isinstance(cell, bytes):
        return cell
    if cell is None or type(cell).__name__ == "NAType":
        return b""
    if isinstance(cell, datetime.timedelta):
        cell = cell.total_seconds()
    is_plain = isinstance(cell, str | int | np.bool_ | np.integer | np.datetime64 | datetime.date | datetime.time)
    # pandas has periods and intervals.
    is_label = type(cell).__module__.startswith("pandas")
    return str(cell if is_plain or is_label else float(cell)).encode(errors="replace")


def table_of(columns: Columns | list[NDArray[Any]]) -> Handle:
    table = made("new_table")
    for name, cells in columns.items() if isinstance(columns, dict) else (("", cells) for cells in columns):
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
