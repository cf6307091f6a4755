"""Tables that test the paper's headline: faster convergence, and calibration with no post-hoc step."""

from statistics import fmean

from convergence import common_level, mean_curve, speed_up, speed_up_range
from markdown import MISSING, estimate, table
from rows import FULL_PRESET, duels_on, methods
from runs import Run, Study, at_full_preset
from scores import by_task, mark_of, scores

CURVES = ("validation_mae", "validation_nll_raw")


def full_presets(study: Study) -> str:
    metrics = {"mae": None, "psnr": 2, "log_likelihood": 2, "ece": 3, "coverage95": 3}
    lines = []
    for task in map(at_full_preset, study.tasks):
        for method in FULL_PRESET:
            runs = study.chosen(task, method)
            figures = [estimate(scores(runs, metric), decimals) for metric, decimals in metrics.items()]
            steps = f"{runs[0].metric('steps'):,.0f}" if runs else study.why_missing(task, method)
            title = task.title if method is FULL_PRESET[0] else ""
            lines.append([title, method.label + mark_of(runs), steps, *figures])
    return table(["Task", "Method", "Steps", "MAE", "PSNR", "Log-likelihood", "ECE", "95% coverage"], lines)


def speed_up_cell(ours: list[Run], theirs: list[Run], column: str) -> str:
    if not ours or not theirs:
        return MISSING
    words = f"{speed_up(ours, theirs, column):.1f}"
    if len(ours) < 10 or len(ours) != len(theirs):
        return words
    low, high = speed_up_range(ours, theirs, column)
    return f"{words} ({low:.1f} to {high:.1f})"


def duel_cells(ours: list[Run], theirs: list[Run]) -> list[str]:
    cells = [speed_up_cell(ours, theirs, column) for column in CURVES]
    for metric, decimals in {"mae": None, "log_likelihood": 2, "coverage95": 3}.items():
        sides = (
            estimate([fmean(scores(runs, metric))] if runs else [], decimals) + mark_of(runs if metric == "mae" else [])
            for runs in (ours, theirs)
        )
        cells.append(" / ".join(sides))
    return cells


def duels(study: Study) -> str:
    lines = [
        [
            task.title if index == 0 else "",
            duel.targets,
            duel.annealing.label,
            *duel_cells(study.chosen(task, duel.annealing), study.chosen(task, duel.nll)),
        ]
        for task in study.tasks
        for index, duel in enumerate(duels_on(task))
    ]
    header = ["Task", "Targets", "Annealing", "Speed-up in MAE", "In NLL"]
    return table([*header, "MAE / nll's", "Log-likelihood / nll's", "95% coverage / nll's"], lines)


def steps_to_common_levels(study: Study) -> str:
    """The levels are those that posta and nll both reach."""
    cells: dict[str, dict[str, str]] = {"The levels": {}}
    for task in study.tasks:
        chosen = {method.label: study.chosen(task, method) for method in methods(task)}
        if not chosen["posta"] or not chosen["nll"]:
            continue
        levels = {
            column: common_level([mean_curve(chosen[label], column) for label in ("posta", "nll")], column)
            for column in CURVES
        }
        cells["The levels"][task.title] = " / ".join(estimate([level]) for level in levels.values())
        for label, runs in chosen.items():
            reached = [mean_curve(runs, column).steps_to(level) for column, level in levels.items() if runs]
            words = " / ".join(f"{steps:,.0f}" if steps else "never" for steps in reached)
            cells.setdefault(label, {})[task.title] = words or MISSING
    return by_task(study, cells)
