"""Line charts with a line for each method: the paper's Figures 4 and 6."""

from dataclasses import replace
from statistics import fmean
from typing import Any

from convergence import mean_curve
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter
from rows import methods
from runs import Run, Study
from scores import scores
from tasks import Task

NOISE_LEVELS = (0.0, 0.05, 0.1)

# Okabe and Ito's colours, which stay apart for colour-blind eyes. Related methods share one.
LINES = {
    "posta": ("#d55e00", "-"),
    "posta, Equation 4 as printed": ("#d55e00", "--"),
    "posta, tuned": ("#d55e00", ":"),
    "nll": ("#0072b2", "-"),
    "nll, tuned": ("#0072b2", ":"),
    "beta-nll": ("#56b4e9", "-"),
    "faithful": ("#56b4e9", "--"),
    "dropout": ("#009e73", "-"),
    "concrete-dropout": ("#009e73", "--"),
    "ensemble": ("#000000", "-"),
    "ensemble, deterministic": ("#000000", "--"),
    "anchored-ensemble": ("#000000", ":"),
    "ttda": ("#e69f00", "-"),
    "quantile": ("#cc79a7", "-"),
    "collaborating": ("#cc79a7", "--"),
}


def style(label: str) -> dict[str, Any]:
    colour, dashes = LINES[label]
    stressed = label.startswith(("posta", "nll"))
    return {"label": label, "color": colour, "ls": dashes, "lw": 1.8 if stressed else 1, "zorder": 3 if stressed else 2}


def add_legend(figure: Figure, share_of_height: float) -> None:
    lines = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    figure.legend(lines.values(), lines.keys(), loc="lower center", ncol=4, frameon=False)
    figure.tight_layout(rect=(0, share_of_height, 1, 1))


def thinned(values: list[float]) -> list[float]:
    """Means of neighbours, as hundreds of noisy epochs would hide the other lines."""
    width = max(len(values) // 40, 1)
    return [fmean(values[start : start + width]) for start in range(0, len(values), width)]


def draw_training(axes: Axes, study: Study, task: Task, column: str) -> None:
    curves = {row.label: mean_curve(runs, column) for row in methods(task) if (runs := study.chosen(task, row))}
    for label, curve in curves.items():
        axes.plot(thinned(curve.steps), thinned(curve.values), **style(label))
    axes.set(title=task.title, xlabel="Step", ylabel="Validation ECE")
    axes.grid(color="#e6e6e6")
    if column == "validation_mae" and curves:
        # The first epochs would squeeze the rest.
        top = max(curve.values[len(curve.values) // 8] for curve in curves.values())
        axes.set(
            yscale="log", ylabel="Validation MAE", ylim=(0.98 * min(min(c.values) for c in curves.values()), 1.02 * top)
        )
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
        axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
        axes.yaxis.set_minor_formatter(NullFormatter())


def training_curves(study: Study) -> Figure:
    height = 2.7 * len(study.tasks) + 1
    figure = Figure((10, height))
    for task, pair in zip(study.tasks, figure.subplots(len(study.tasks), 2, squeeze=False), strict=True):
        draw_training(pair[0], study, task, "validation_mae")
        draw_training(pair[1], study, task, "validation_ece")
    add_legend(figure, 1 / height)
    return figure


def noisy_tests(study: Study, task: Task) -> dict[str, list[list[Run]]]:
    """For each trained method, the runs at each level of noise."""
    return {
        row.label: [[replace(run, noise=level or None) for run in runs] for level in NOISE_LEVELS]
        for row in methods(task)
        if (runs := study.chosen(task, row))
    }


def noise_curves(tests: dict[str, list[list[Run]]]) -> Figure:
    figure = Figure((10, 4.2))
    titles = {"mae": "MAE", "uce": "UCE", "coverage95": "95% coverage"}
    names = [f"{level:.0%}" for level in NOISE_LEVELS]
    for axes, (metric, title) in zip(figure.subplots(1, len(titles)), titles.items(), strict=True):
        for label, levels in tests.items():
            axes.plot(names, [fmean(scores(runs, metric)) for runs in levels], marker=".", **style(label))
        axes.set(title=title, xlabel="Noise on the input")
        axes.grid(color="#e6e6e6")
    add_legend(figure, 0.2)
    return figure
