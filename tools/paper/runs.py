"""One run of a task program, and the folder that keeps it."""

import csv
import json
import math
import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from rows import Row
from tasks import Task, UserError


@cache
def read_history(path: Path, _modified: int) -> list[dict[str, float]]:
    """With a further column: the validation NLL as it was before sigma scaling."""
    with path.open(newline="") as file:
        epochs = [{name: float(cell) for name, cell in epoch.items()} for epoch in csv.DictReader(file)]
    for epoch in epochs:
        scale = epoch["sigma_scale"]
        epoch["validation_nll_raw"] = epoch["validation_nll"] - math.log(scale) + (scale**2 - 1) / 2
    return epochs


@dataclass(frozen=True)
class Run:
    root: Path
    task: Task
    flags: str
    repeat: int
    # If given, it does not train, but tests that model with this much noise on its inputs.
    noise: float | None = None

    @property
    def folder(self) -> Path:
        """Named by all that shapes the run, so that tables share the runs they have in common."""
        flags = sorted(flag.strip().removeprefix("set ").removeprefix("fit ") for flag in self.flags.split("--")[1:])
        name = re.sub(r"[^\w.=,+-]", "=", ",".join(flags)) or "default"
        budget = f"{self.task.preset}-{self.task.epochs}" if self.task.epochs else self.task.preset
        trained = self.root / self.task.program / budget / name / str(self.repeat)
        return trained if self.noise is None else trained / f"noise={self.noise}"

    @property
    def finished(self) -> bool:
        return (self.folder / "metrics.json").exists()

    @property
    def diverged(self) -> bool:
        return (self.folder / "diverged").exists()

    @property
    def ended(self) -> bool:
        return self.finished or self.diverged

    def arguments(self) -> list[str]:
        common = [*self.task.data_flags(self.repeat, self.folder), "--out", str(self.folder)]
        if self.noise is not None:
            return [*common, "--model", str(self.folder.parent / "model.safetensors"), "--noise", str(self.noise)]
        budget = ["--preset", self.task.preset, *(["--epochs", str(self.task.epochs)] if self.task.epochs else [])]
        resume = ["--resume"] if (self.folder / "checkpoint.safetensors").exists() else []
        return [*common, *budget, "--seed", str(self.repeat), "--no-calibration", *self.flags.split(), *resume]

    def metric(self, name: str) -> float:
        """NaN if the run has no such figure."""
        path = self.folder / "metrics.json"
        try:
            value = json.loads(path.read_text()).get(name)
        except ValueError as error:
            raise UserError(f"{path}: it is damaged; remove its folder to run it again") from error
        return math.nan if value is None else float(value)

    def history(self, column: str) -> list[float]:
        path = self.folder / "history.csv"
        try:
            return [epoch[column] for epoch in read_history(path, path.stat().st_mtime_ns)]
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise UserError(f"{path}: it is missing or damaged; remove its folder to run it again") from error


@dataclass(frozen=True)
class Study:
    root: Path
    tasks: list[Task]
    # Tries only the usual candidate of each row, with small ensembles and few passes.
    quick: bool = False

    def task(self, program: str) -> list[Task]:
        """That one, or none if it is not studied."""
        return [task for task in self.tasks if task.program == program]

    def candidates(self, row: Row) -> tuple[str, ...]:
        if not self.quick:
            return row.candidates
        usual = row.candidates[0]
        if re.search("--method (dropout|concrete-dropout|ttda)", usual):
            return (f"{usual} --set passes=4",)
        return (f"{usual} --members 2" if "ensemble" in usual else usual,)

    def runs(self, task: Task, row: Row) -> list[Run]:
        return [Run(self.root, task, flags, repeat) for flags in self.candidates(row) for repeat in range(task.repeats)]

    def chosen(self, task: Task, row: Row) -> list[Run]:
        """For each repeat, the candidate with the lowest validation NLL. Empty until all have ended.

        Repeats choose apart, since one split's validation rows are another's test rows.
        """
        runs = self.runs(task, row)
        if not all(run.ended for run in runs):
            return []
        by_repeat = ([run for run in runs if run.repeat == repeat and run.finished] for repeat in range(task.repeats))
        return [min(rivals, key=lambda run: run.metric("validation_nll_raw")) for rivals in by_repeat if rivals]

    def why_missing(self, task: Task, row: Row) -> str:
        return "diverged" if all(run.ended for run in self.runs(task, row)) else "not run"


def at_full_preset(task: Task) -> Task:
    return replace(task, preset="full", epochs=0)
