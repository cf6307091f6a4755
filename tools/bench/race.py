"""Times posta and PyTorch to the same validation error, on each task's quick network, and prints a Markdown table.

Each side makes whole runs, from the same weights, with its own cosine schedule and half as many epochs each time.
The level is the lowest error that PyTorch's tuned Adam reaches in any of them.
"""

import argparse
import csv
import json
import math
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import torch
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from torch_networks import Twin
from torch_training import Tuning, read_batches, train, validation_error

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tools" / "paper"))

from markdown import table  # noqa: E402

# Seconds, and the validation MAE.
Point = tuple[float, float]


@dataclass(frozen=True)
class Race:
    title: str
    epochs: int
    seeds: int = 1


RACES = {
    "boston": Race("Boston housing", 128, seeds=3),
    "lorenz": Race("Lorenz denoising", 48),
    "molecules": Race("Molecules", 4),
    "super_resolution": Race("Super-resolution", 32),
    "mri": Race("MRI translation", 48),
}
COLOURS = {"PyTorch, Adam": "#d95f02", "PyTorch, Muon": "#7570b3", "posta": "#1b9e77"}


def mean_point(points: list[Point]) -> Point:
    return fmean(seconds for seconds, _ in points), fmean(error for _, error in points)


def with_best_rate(error_of: Callable[[Tuning], float], best: Tuning) -> Tuning:
    """Doubles the rate, or else halves it, for as long as that helps."""
    for factor in (2, 0.5):
        while error_of(other := replace(best, lr=best.lr * factor)) < error_of(best):
            best = other
    return best


def tuned_adam(error_of: Callable[[Tuning], float]) -> Tuning:
    best = with_best_rate(error_of, Tuning("Adam", lr=0.005))
    best = min(best, replace(best, betas=(0.9, 0.95)), key=error_of)
    return min(best, replace(best, clips=False), key=error_of)


def level_of(points: list[Point]) -> float:
    return min(error for _, error in points)


def seconds_to(level: float, points: list[Point]) -> float:
    """Between two runs, on logarithmic axes, and no less than the shortest's. Infinite if none gets there."""
    if points[0][1] <= level:
        return points[0][0]
    for (early, above), (late, below) in pairwise(points):
        if below <= level:
            return float(early * (late / early) ** (math.log(above / level) / math.log(above / below)))
    return math.inf


@dataclass(frozen=True)
class Course:
    """One task and seed."""

    command: tuple[str, ...]
    folder: Path

    def run_posta(self, name: str, *flags: str) -> Point:
        out = self.folder / name
        result = subprocess.run([*self.command, "--out", out, *flags], capture_output=True, text=True, check=False)
        if result.returncode != 0:
            sys.exit(result.stderr)
        with (out / "history.csv").open(newline="") as file:
            error = min(float(epoch["validation_mae"]) for epoch in csv.DictReader(file))
        return json.loads((out / "metrics.json").read_text())["fit_seconds"], error

    def require_same_network(self) -> None:
        trained = self.folder / "posta"
        ours = json.loads((trained / "metrics.json").read_text())["validation_mae"]
        theirs = validation_error(Twin(trained / "model.safetensors"), read_batches(trained / "validation.safetensors"))
        if not math.isclose(ours, theirs, rel_tol=1e-3):
            sys.exit(f"with the same weights, posta's validation error is {ours} and its twin's {theirs}")

    def run_torch(self, tuning: Tuning, epochs: int) -> Point:
        return train(self.folder / "start" / "checkpoint.safetensors", self.folder / "posta", tuning, epochs)


def run_race(courses: list[Course], most_epochs: int) -> dict[str, list[Point]]:
    budgets = sorted({max(most_epochs >> halvings, 1) for halvings in range(5)})
    posta = []
    for epochs in budgets:
        flags = ["--epochs", str(epochs), *(["--write-batches"] if epochs == most_epochs else [])]
        posta.append(mean_point([course.run_posta("posta", *flags) for course in courses]))
    for course in courses:
        course.require_same_network()
        course.run_posta("start", "--epochs", "1", "--lr", "0")

    @cache
    def point(tuning: Tuning, epochs: int) -> Point:
        found = mean_point([course.run_torch(tuning, epochs) for course in courses])
        print(tuning, epochs, "epochs:", found, file=sys.stderr, flush=True)
        return found

    def error_after(epochs: int) -> Callable[[Tuning], float]:
        return lambda tuning: point(tuning, max(epochs, 1))[1]

    adam = tuned_adam(error_after(most_epochs // 4))
    # A rate that suits a short run may spoil a long one.
    errors = [error_after(most_epochs // part)(adam) for part in (4, 2, 1)]
    if any(longer > shorter for shorter, longer in pairwise(errors)):
        adam = with_best_rate(error_after(most_epochs), adam)
    by_adam = [point(adam, epochs) for epochs in budgets]
    # Muon needs about half of Adam's steps.
    muon = with_best_rate(error_after(most_epochs // 8), replace(adam, optimizer="Muon"))
    by_muon = []
    for epochs in budgets:
        by_muon.append(point(muon, epochs))
        if by_muon[-1][1] <= level_of(by_adam):
            break
    return dict(zip(COLOURS, (by_adam, by_muon, posta), strict=True))


def summary(results: dict[str, dict[str, list[Point]]]) -> str:
    columns = []
    for curves in results.values():
        level = level_of(curves["PyTorch, Adam"])
        slowest, *times = (seconds_to(level, points) for points in curves.values())
        cells = [f"{each:.3g} s ({slowest / each:.1f})" if math.isfinite(each) else "not reached" for each in times]
        columns.append([f"{level:#.3g}", f"{slowest:.3g} s", *cells])
    labels = ["The level, validation MAE", *COLOURS]
    return table(["", *(RACES[task].title for task in results)], list(map(list, zip(labels, *columns, strict=True))))


def plot(results: dict[str, dict[str, list[Point]]]) -> Figure:
    figure = Figure(figsize=(2.5 * len(results), 2.9), layout="constrained")
    panels = figure.subplots(1, len(results), squeeze=False)[0]
    for axes, (task, curves) in zip(panels, results.items(), strict=True):
        for side, points in curves.items():
            axes.plot(*zip(*points, strict=True), "o-", color=COLOURS[side], markersize=4, label=side)
        level = level_of(curves["PyTorch, Adam"])
        lowest = min(error for points in curves.values() for _, error in points)
        axes.axhline(level, color="grey", linewidth=0.8, linestyle=":")
        axes.set(title=RACES[task].title, xlabel="Seconds", xscale="log")
        axes.set_ylim(lowest - 0.03 * level, min(axes.get_ylim()[1], 3 * level))
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter="{x:g}", minor_formatter=NullFormatter())
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Validation MAE")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=RACES, default=list(RACES))
    parser.add_argument("--data", nargs="+", default=[], metavar="TASK=PATH", help="as the task's own --data")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--programs", type=Path, default=ROOT / "build/bin")
    parser.add_argument("--out", type=Path, default=Path("runs/race"), help="a task that has ended there is skipped")
    flags = parser.parse_args()
    data = {task: path for task, _, path in (words.partition("=") for words in flags.data)}
    if not data.keys() <= RACES.keys():
        parser.error(f"--data takes TASK=PATH, with one of {', '.join(RACES)}")
    for path in (*(flags.programs / task for task in flags.tasks), *map(Path, data.values())):
        if not path.exists():
            parser.error(f"{path} does not exist")
    if flags.threads < 1:
        parser.error("--threads must be at least 1")
    torch.set_num_threads(flags.threads)
    torch.set_flush_denormal(True)
    flags.out.mkdir(parents=True, exist_ok=True)

    for task in flags.tasks:
        if (kept := flags.out / f"{task}.json").exists():
            print(f"{task}: an earlier race's result is taken from {kept}", file=sys.stderr)
            continue
        command = [str(flags.programs / task), "--threads", str(flags.threads), "--no-calibration"]
        command += ["--data", data[task]] if task in data else []
        with tempfile.TemporaryDirectory() as folder:
            seeds = map(str, range(RACES[task].seeds))
            courses = [Course((*command, "--seed", seed), Path(folder, seed)) for seed in seeds]
            kept.write_text(json.dumps(run_race(courses, RACES[task].epochs)))
    results = {task: json.loads((flags.out / f"{task}.json").read_text()) for task in flags.tasks}
    print(summary(results))
    plot(results).savefig(flags.out / "race.png", dpi=100)


if __name__ == "__main__":
    main()
