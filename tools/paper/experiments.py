"""Each experiment: the runs that it needs, and the tables and figures that it makes of them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import claims
import curves
import defaults
import pictures
import surfaces
from matplotlib.figure import Figure
from rows import ABLATIONS, FULL_PRESET, GAINS, Row, duels_on, methods
from runs import Run, Study, at_full_preset
from scores import overview, score_table
from tasks import Task


@dataclass(frozen=True)
class Part:
    name: str
    title: str
    # Markdown or a picture.
    content: str | Figure


@dataclass(frozen=True)
class Experiment:
    # It may name more once these have ended.
    needs: Callable[[Study], list[Run]]
    parts: Callable[[Study], Iterable[Part]]


def on_each_task(rows: Callable[[Task], list[Row]]) -> Callable[[Study], list[Run]]:
    return lambda study: [run for task in study.tasks for row in rows(task) for run in study.runs(task, row)]


def full_runs(study: Study) -> list[Run]:
    return [run for task in study.tasks for row in FULL_PRESET for run in study.runs(at_full_preset(task), row)]


def table1(study: Study) -> Iterator[Part]:
    yield Part("overview", "MAE and log-likelihood on every task", overview(study))
    for task in study.tasks:
        yield Part(f"table1-{task.program}", f"Table 1: {task.title}", score_table(study, task, methods(task)))


def ablations(task: Task) -> list[Row]:
    return ABLATIONS if task.program == "super_resolution" else []


def table2(study: Study) -> Iterator[Part]:
    for task in study.task("super_resolution"):
        yield Part("table2", "Table 2: temperatures and priors", score_table(study, task, ABLATIONS))


def figure4(study: Study) -> Iterator[Part]:
    yield Part("figure4", "Figure 4: validation error and ECE by step", curves.training_curves(study))
    yield Part("steps", "Steps to a common validation MAE / NLL", claims.steps_to_common_levels(study))


def pictured(task: Task) -> list[Row]:
    wanted = ("posta", "nll", "dropout") if task.program in pictures.BY_TASK else ()
    return [row for row in methods(task) if row.label in wanted]


def figure5(study: Study) -> Iterator[Part]:
    for task in study.tasks:
        if shown := {row.label: runs[0] for row in pictured(task) if (runs := study.chosen(task, row))}:
            yield Part(f"figure5-{task.program}", f"Figure 5: {task.title}", pictures.BY_TASK[task.program](shown))


def noise_runs(study: Study) -> list[Run]:
    needed = []
    for task in study.task("mri"):
        needed += [run for row in methods(task) for run in study.runs(task, row)]
        needed += [run for levels in curves.noisy_tests(study, task).values() for runs in levels for run in runs]
    return needed


def figure6(study: Study) -> Iterator[Part]:
    for task in study.task("mri"):
        tests = {
            label: levels
            for label, levels in curves.noisy_tests(study, task).items()
            if all(run.finished for runs in levels for run in runs)
        }
        if tests:
            yield Part("figure6", "Figure 6: MRI with noisy inputs", curves.noise_curves(tests))
        if "posta" in tests:
            shown = {f"Noise {runs[0].noise or 0:.0%}": runs[0] for runs in tests["posta"]}
            yield Part("figure6-scans", "Figure 6: posta on one scan", pictures.images(shown))


EXPERIMENTS = {
    "full": Experiment(full_runs, lambda study: [Part("full", "At the full presets", claims.full_presets(study))]),
    "table1": Experiment(on_each_task(methods), table1),
    "table2": Experiment(on_each_task(ablations), table2),
    "figure4": Experiment(on_each_task(methods), figure4),
    "figure5": Experiment(on_each_task(pictured), figure5),
    "figure6": Experiment(noise_runs, figure6),
    "headline": Experiment(
        on_each_task(lambda task: [row for duel in duels_on(task) for row in (duel.annealing, duel.nll)]),
        lambda study: [Part("headline", "Annealing against the NLL", claims.duels(study))],
    ),
    "search": Experiment(
        on_each_task(lambda _: defaults.SEARCHED),
        lambda study: [
            Part("search", "Schedules: the change in validation MAE / NLL", defaults.schedule_search(study))
        ],
    ),
    "gains": Experiment(
        on_each_task(lambda _: GAINS),
        lambda study: [Part("gains", "Loss and optimiser: the change in validation MAE / NLL", defaults.gains(study))],
    ),
    "surfaces": Experiment(
        lambda _: [],
        lambda _: [
            Part("figure1", "Figure 1: the loss", surfaces.loss_and_slope()),
            Part("figure3", "Figure 3: the loss as it cools", surfaces.cooling()),
        ],
    ),
}

# The others would take several times as long.
QUICK = [name for name in EXPERIMENTS if name not in ("full", "search", "gains")]
