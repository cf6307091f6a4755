"""Carries out runs side by side, and keeps a folder from mixing runs on different data."""

import json
import shlex
import subprocess
import sys
import time
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from ranks import count_cores, environment_of_a_run, lock, one_at_a_time
from runs import Run
from tasks import Task, UserError


def build(programs: set[str], device: str) -> Path:
    """Returns the folder that they are in."""
    script = Path(__file__).resolve().parents[1] / "build"
    built = subprocess.run([script, device, *sorted(programs)], stdout=subprocess.PIPE, text=True, check=False)
    if built.returncode != 0:
        raise UserError("the task programs could not be built")
    return Path(built.stdout.strip())


def fingerprint(path: Path | None) -> int:
    """Of each file's size and first megabyte: enough to notice an edit, and quick on a large folder."""
    checksum = 0
    files: list[Path] = [] if path is None else [path, *sorted(path.rglob("*"))]
    for file in filter(Path.is_file, files):
        with file.open("rb") as stream:
            checksum = zlib.crc32(b"%d " % file.stat().st_size + stream.read(2**20), checksum)
    return checksum


def claim_folder(root: Path, task: Task) -> None:
    # A folder of splits may hold anything else, the runs included.
    splits = task.split_file
    read = (splits, splits.with_name("data.txt")) if splits else (task.data, task.test)
    sources = {"data": str(task.data or "bundled"), "test": str(task.test or "held out")}
    sources["contents"] = " ".join(str(fingerprint(path)) for path in read)
    note = root / task.program / "sources.json"
    if not note.exists() or not any(note.parent.glob("*/*/*/*.safetensors")):
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(json.dumps(sources))
    elif (earlier := json.loads(note.read_text())) != sources:
        raise UserError(
            f"{note.parent} holds runs on other data ({earlier['data']}, tested on {earlier['test']}, as they were "
            "then); name that data again, or give another --out"
        )


def claim(run: Run) -> TextIO | None:
    """The run's log, emptied and locked, unless another rank has the run or has ended it."""
    run.folder.mkdir(parents=True, exist_ok=True)
    log = (run.folder / "log.txt").open("a")
    if not lock(log, wait=False) or run.ended:
        log.close()
        return None
    log.truncate(0)
    return log


@dataclass(frozen=True)
class Runner:
    programs: Path | None
    device: str
    jobs: int

    def finish(self, runs: list[Run]) -> None:
        """If one fails or Ctrl-C comes, the others write checkpoints, from which they go on the next time."""
        with one_at_a_time(runs[0].root):
            programs = self.programs or build({run.task.program for run in runs}, self.device)
        waiting = list(runs)
        active: dict[Run, tuple[subprocess.Popen[bytes], TextIO]] = {}
        try:
            while waiting or active:
                for run in list(waiting):
                    if len(active) == self.jobs:
                        break
                    if log := claim(run):
                        # print would write the line's end apart, and another rank's line could come between.
                        sys.stderr.write(f"[{runs.index(run) + 1}/{len(runs)}] {run.folder}\n")
                        active[run] = (self.start(programs, run, log), log)
                    if log or run.ended:
                        waiting.remove(run)
                time.sleep(0.02 if active else 0.2)
                for run in [run for run, (process, _) in active.items() if process.poll() is not None]:
                    process, log = active.pop(run)
                    with log:
                        conclude(run, process.returncode)
        finally:
            for process, _ in active.values():
                process.terminate()
            for process, log in active.values():
                process.wait()
                log.close()

    def start(self, programs: Path, run: Run, log: TextIO) -> subprocess.Popen[bytes]:
        threads = max(count_cores() // self.jobs, 1)
        command = [str(programs / run.task.program), *run.arguments()]
        command += ["--device", self.device, "--threads", str(threads)]
        print(shlex.join(command), file=log, flush=True)
        # In a session of its own it misses the terminal's Ctrl-C, after which ours would end it unsaved.
        return subprocess.Popen(
            command, stdout=log, stderr=log, env=environment_of_a_run(self.device), start_new_session=True
        )


def conclude(run: Run, status: int) -> None:
    log = run.folder / "log.txt"
    lines = log.read_text(errors="replace").splitlines()
    message = next((line for line in reversed(lines) if line.startswith(f"{run.task.program}: ")), f"status {status}")
    if status != 0 and "try a lower learning rate" not in message:
        raise UserError(f"{message}\nThe command and its output are in {log}")
    if status != 0:
        (run.folder / "diverged").write_text(message + "\n")
    (run.folder / "checkpoint.safetensors").unlink(missing_ok=True)
