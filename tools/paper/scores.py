"""Tables of test metrics, a row a method: the paper's Tables 1 and 2."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

from convergence import still_falling
from markdown import estimate, signed, table
from published import published
from rows import Row, methods
from runs import Run, Study
from tasks import Task


@dataclass(frozen=True)
class Column:
    title: str
    metric: str
    # Lower is better. None if no value is best.
    badness: Callable[[float], float] | None = float
    decimals: int | None = None


COLUMNS = [
    Column("MAE", "mae"),
    Column("MSE", "mse"),
    Column("PSNR", "psnr", lambda value: -value, 2),
    Column("SSIM", "ssim", lambda value: -value, 3),
    Column("Corr.", "corr", lambda value: -value, 2),
    Column("UCE", "uce"),
    Column("UCE, recalibrated", "recalibrated_uce"),
    Column("Log-likelihood", "log_likelihood", lambda value: -value, 2),
    Column("ECE", "ece", decimals=3),
    Column("Sharpness", "sharpness", None),
    Column("95% coverage", "coverage95", lambda value: abs(value - 0.95), 3),
]


def scores(runs: list[Run], metric: str) -> list[float]:
    """Inside the head where there is one, as the empty background would flatter any sigma."""
    if runs and metric not in ("psnr", "ssim") and math.isfinite(runs[0].metric(f"{metric}_foreground")):
        metric += "_foreground"
    return [run.metric(metric) for run in runs]


def mark_of(runs: list[Run]) -> str:
    return " †" if runs and still_falling(runs) else ""


def cell(runs: list[Run], column: Column, others: list[list[Run]]) -> str:
    values = scores(runs, column.metric)
    words = estimate(values, column.decimals)
    if column.badness is None:
        return words
    badness = column.badness
    best = min((fmean(scores(other, column.metric)) for other in others if other), key=badness)
    ties = estimate([fmean(values)], column.decimals) == estimate([best], column.decimals)
    return f"**{words}**" if ties else words


def each_flag(flags: str) -> list[str]:
    return [f"--{flag.strip()}" for flag in flags.split("--")[1:]]


def choice_made(study: Study, row: Row, runs: list[Run]) -> str:
    if len(study.candidates(row)) < 2 or not runs:
        return ""
    flags, count = Counter(run.flags for run in runs).most_common(1)[0]
    shared = set.intersection(*(set(each_flag(candidate)) for candidate in row.candidates))
    own = " ".join(flag for flag in each_flag(flags) if flag not in shared)
    choice = f"`{own}`" if own else "the default"
    return f"{row.label}, {choice}" + (f" in {count} of {len(runs)}" if len(runs) > 1 else "")


def notes(study: Study, task: Task, rows: list[Row], chosen: list[list[Run]]) -> str:
    sentences = []
    if first := next((runs[0] for runs in chosen if runs), None):
        sentences.append(
            f"{first.metric('steps'):,.0f} steps" + (f", {task.repeats} runs." if task.repeats > 1 else ".")
        )
        if math.isfinite(bicubic := first.metric("psnr_bicubic")):
            sentences.append(f"Bicubic gives {bicubic:.2f} dB.")
    choices = [choice for row, runs in zip(rows, chosen, strict=True) if (choice := choice_made(study, row, runs))]
    return " ".join([*sentences, *([f"Chosen on validation data: {'; '.join(choices)}."] if choices else [])])


def by_task(study: Study, cells: dict[str, dict[str, str]]) -> str:
    """`cells` are by a row's label, and then by a task's title."""
    titles = [task.title for task in study.tasks]
    return table(["", *titles], [[label, *(own.get(title, "") for title in titles)] for label, own in cells.items()])


def score_table(study: Study, task: Task, rows: list[Row]) -> str:
    chosen = [study.chosen(task, row) for row in rows]
    columns = [
        column for column in COLUMNS if any(math.isfinite(run.metric(column.metric)) for runs in chosen for run in runs)
    ]
    lines = []
    for row, runs in zip(rows, chosen, strict=True):
        if not runs:
            lines.append([f"{row.label}: {study.why_missing(task, row)}"])
            continue
        lost = f" ({task.repeats - len(runs)} diverged)" if len(runs) < task.repeats else ""
        lines.append([row.label + lost + mark_of(runs)])
        for column in columns:
            theirs = published(task.program, row.label, column.metric) if task.is_the_papers else None
            lines[-1].append(cell(runs, column, chosen) + ("" if theirs is None else signed(f" ({theirs:g})")))
    header = ["", *(column.title for column in columns)]
    return f"{table(header, lines)}\n\n{notes(study, task, rows, chosen)}".strip()


def overview(study: Study) -> str:
    """Each method's MAE and log-likelihood on each task."""
    columns = [column for column in COLUMNS if column.metric in ("mae", "log_likelihood")]
    cells: dict[str, dict[str, str]] = {}
    for task in study.tasks:
        chosen = {row.label: study.chosen(task, row) for row in methods(task)}
        for label, runs in chosen.items():
            figures = (cell(runs, column, list(chosen.values())) for column in columns if runs)
            cells.setdefault(label, {})[task.title] = ", ".join(re.sub(r" ± [\d.]+", "", one) for one in figures)
    return by_task(study, cells)
