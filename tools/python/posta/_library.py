"""The C library, with its statuses as exceptions. ctypes releases the GIL for each call."""

import ctypes
import operator
import os
import sys
import warnings
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np

PACKAGE = Path(__file__).parent
library = ctypes.CDLL(os.environ.get("POSTA_LIBRARY") or str(PACKAGE / "lib/libposta.so"))
for _function in (library.posta_last_error, library.posta_version, library.posta_instruction_set):
    _function.restype = ctypes.c_char_p
if library.posta_instruction_set() is None:
    raise ImportError(library.posta_last_error().decode())

# By posta_status. All others are bad values.
EXCEPTIONS: dict[int, type[BaseException]] = {3: OSError, 5: FloatingPointError, 6: MemoryError}

# A warning may be made an exception, which must not be raised inside a callback.
_untold: deque[bytes] = deque()
_keep_warning = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(_untold.append)
library.posta_set_warning_handler(_keep_warning)


class Handle(ctypes.c_void_p):
    """Frees what it points to."""

    def __del__(self, free: Any = library.posta_free) -> None:
        free(self)


def as_argument(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.ctypes
    if isinstance(value, str):
        value = value.encode(errors="surrogateescape")
    if isinstance(value, bytes) and b"\0" in value:
        raise ValueError(f"{value!r} has a null byte")
    if isinstance(value, int):
        return ctypes.c_int64(value)
    return ctypes.c_double(value) if isinstance(value, float) else value


def attempt(name: str, *arguments: object) -> BaseException | None:
    status = getattr(library, f"posta_{name}")(*map(as_argument, arguments))
    return EXCEPTIONS.get(status, ValueError)(library.posta_last_error().decode(errors="replace")) if status else None


def warn(message: str) -> None:
    """At the user's own line."""
    level, frame = 1, sys._getframe()
    while frame.f_back and Path(frame.f_code.co_filename).parent == PACKAGE:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)


def tell_warnings() -> None:
    while True:
        try:
            line = _untold.popleft()
        except IndexError:
            return
        warn(line.decode(errors="replace").partition(": ")[2])


def call(name: str, *arguments: object) -> None:
    """An int is passed as int64_t and a float as double. Arrays must be contiguous."""
    error = attempt(name, *arguments)
    tell_warnings()
    if error:
        raise error


def made(name: str, *arguments: object) -> Handle:
    handle = Handle()
    call(name, *arguments, ctypes.byref(handle))
    return handle


def set_num_threads(count: int) -> None:
    """Limits posta's threads in this process. 0 is every core."""
    call("set_num_threads", operator.index(count))


def instruction_set() -> str:
    """What the library chose for this processor, such as "avx2"."""
    return str(library.posta_instruction_set().decode())
