"""A fit on a thread of its own, so that this one can show its progress and hear Ctrl-C."""

import ctypes
import sys
import threading
import time

from posta._library import Handle, attempt, tell_warnings

Progress = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_double, ctypes.c_void_p)
QUIET_SECONDS = 2


def as_text(options: list[tuple[str, object]]) -> str:
    def quoted(value: object) -> str:
        words = str(value).lower() if str(type(value).__name__).startswith("bool") else str(value)
        return '"' + words.replace("\\", "\\\\").replace('"', '\\"') + '"'

    return " ".join(f"{name}={quoted(value)}" for name, value in options if value is not None)


class Bar:
    """On a terminal or in a notebook it redraws one line; in a log it adds a line for each tenth."""

    def __init__(self) -> None:
        self.start = time.monotonic()
        self.redraws = sys.stderr.isatty() or "ipykernel" in sys.modules
        self.drawn: float | None = None

    def draw(self, share: float) -> None:
        seconds = time.monotonic() - self.start
        step = int(share * (100 if self.redraws else 10))
        if seconds < QUIET_SECONDS or step == self.drawn:
            return
        self.drawn = step
        line = f"posta: [{'#' * int(20 * share):.<20}] {share:4.0%} after {seconds:.0f} s"
        print(f"\r{line}" if self.redraws else f"{line}\n", end="", file=sys.stderr, flush=True)

    def close(self, share: float) -> None:
        if self.drawn is not None:
            self.draw(share)
            print(end="\n" * self.redraws, file=sys.stderr)


class Fit(threading.Thread):
    def __init__(self, table: Handle, options: list[tuple[str, object]]) -> None:
        super().__init__(daemon=True)
        self.table, self.options, self.model = table, as_text(options), Handle()
        self.share, self.stopping = 0.0, False
        self.error: BaseException | None = None
        self.ended = threading.Event()

    def note(self, share: float, _context: object) -> bool:
        self.share = share
        return self.stopping

    def run(self) -> None:
        try:
            progress = Progress(self.note)
            self.error = attempt("fit_table", self.table, self.options, progress, None, ctypes.byref(self.model))
        except ValueError as error:
            self.error = error
        finally:
            self.ended.set()

    def result(self, shows_progress: bool) -> Handle:
        bar = Bar() if shows_progress and sys.stderr else None
        self.start()
        try:
            while not self.ended.wait(0.1):
                tell_warnings()
                if bar:
                    bar.draw(self.share)
        finally:
            self.stopping = True
            self.ended.wait()
            if bar:
                bar.close(self.share)
        tell_warnings()
        if self.error:
            raise self.error
        return self.model
