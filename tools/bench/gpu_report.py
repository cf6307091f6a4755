"""The results of tools/gpu-check, written as they come, and the time that is left for more."""

import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

# How many times as fast as PyTorch's CUDA graph a step is meant to be.
AIMS = {"mlp": 1.5, "cnn1d": 1.5, "gnn": 1.5, "sr": 1.2, "unet": 1.2}
FAILED = "**FAILED**"


class OutOfTimeError(Exception):
    pass


class Process:
    """A command, with all that it starts. Its output goes to a file, so that a crash or a timeout loses none."""

    def __init__(self, command: Sequence[object], environment: dict[str, str], log: Path | None = None) -> None:
        self.command = list(map(str, command))
        self.file = log.open("a+b") if log else tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            self.command, stdout=self.file, stderr=self.file, env=os.environ | environment, start_new_session=True
        )

    def finish(self, seconds: float) -> tuple[int | None, str]:
        """Its status, which is None if it had to be stopped, and its output."""
        try:
            status: int | None = self.process.wait(max(seconds, 0))
        except subprocess.TimeoutExpired:
            status = None
        finally:
            self.stop()
        with self.file:
            self.file.seek(0)
            return status, self.file.read().decode(errors="replace")

    def stop(self) -> None:
        # Ninja and mpirun end their own children only when they are asked.
        for ending in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(self.process.pid, ending)
                self.process.wait(2)


class Report:
    def __init__(self, out: Path, state: Path, minutes: float, checks: list[str], *, resumes: bool) -> None:
        self.out, self.state = out, state
        self.deadline = time.monotonic() + 60 * minutes
        self.waiting = list(checks)
        earlier = json.loads(state.read_text()) if resumes and state.exists() else {}
        self.rows: dict[str, str] = earlier.get("rows", {})
        self.torch_output: str = earlier.get("torch", "")
        self.left_earlier = [check for check in earlier.get("waiting", []) if check not in checks]
        for folder in (out, state.parent):
            folder.mkdir(parents=True, exist_ok=True)
        for name in () if resumes else ("build.log", "checks.log", "kernels.md", "device.json"):
            (out / name).unlink(missing_ok=True)
        self.write()

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def add(self, name: str, result: str) -> None:
        self.rows[name] = " ".join(result.replace("|", "/").split())
        print(f"{name}: {result}", file=sys.stderr, flush=True)
        self.write()

    def table(self) -> str:
        text = "| Check | Result |\n|---|---|\n" + "".join(f"| {name} | {row} |\n" for name, row in self.rows.items())
        if left := self.waiting + self.left_earlier:
            text += f"\nNot finished. To go on: `tools/gpu-check --checks {' '.join(left)}`\n"
        return text

    def write(self) -> None:
        (self.out / "table.md").write_text(self.table())
        state = {"rows": self.rows, "torch": self.torch_output, "waiting": self.waiting + self.left_earlier}
        self.state.write_text(json.dumps(state))

    def log(self, command: list[str], output: str) -> None:
        with (self.out / "checks.log").open("a") as file:
            print("$", shlex.join(command), file=file)
            print(output if len(output) < 200_000 else f"{output[:100_000]}\n...\n{output[-100_000:]}", file=file)

    def run(self, name: str, command: Sequence[object], limit: float, **environment: str) -> tuple[bool, str]:
        """Whether the command succeeded, and its output. A failure gets a row, and a hang costs only `limit`."""
        if self.seconds_left() <= 0:
            raise OutOfTimeError
        self.rows.pop(name, None)
        process = Process(command, environment)
        status, output = process.finish(min(limit, self.seconds_left()))
        self.log([f"{key}={value}" for key, value in environment.items()] + process.command, output)
        if status is None and self.seconds_left() <= 0:
            raise OutOfTimeError
        if status != 0:
            print(output[-1500:], file=sys.stderr)
            ending = f"it had not ended after {limit:.0f} s" if status is None else f"status {status}"
            self.add(name, f"{FAILED}: {ending}; see checks.log")
        return status == 0, output
