"""The tables behind the choice of the default schedule and optimiser. They use validation data alone."""

from statistics import fmean

from markdown import MISSING, estimate, signed, table
from rows import GAINS, PLAIN_NLL, SCHEDULES, SQUARED_ERROR, Row
from runs import Study
from tasks import Task

SEARCHED = [SQUARED_ERROR, PLAIN_NLL, *SCHEDULES]


def validation_figure(study: Study, task: Task, row: Row, metric: str) -> float | None:
    runs = study.chosen(task, row)
    return fmean(run.metric(metric) for run in runs) if len(runs) == task.repeats else None


def changes(study: Study, rows: list[Row], error_from: Row, nll_from: Row) -> str:
    """Each row's validation MAE beside one row's, and its NLL beside another's."""

    def cells(task: Task) -> list[str]:
        def figures(of_error: Row, of_nll: Row) -> tuple[float, float] | None:
            error = validation_figure(study, task, of_error, "validation_mae")
            nll = validation_figure(study, task, of_nll, "validation_nll_raw")
            return None if error is None or nll is None else (error, nll)

        if not (base := figures(error_from, nll_from)):
            return [MISSING] * (1 + len(rows))
        found = (figures(row, row) for row in rows)
        return [
            " / ".join(estimate([value]) for value in base),
            *(signed(f"{own[0] / base[0] - 1:+.1%} / {own[1] - base[1]:+.2f}") if own else MISSING for own in found),
        ]

    labels = [" / ".join(dict.fromkeys([error_from.label, nll_from.label])), *(row.label for row in rows)]
    lines = [list(line) for line in zip(labels, *map(cells, study.tasks), strict=True)]
    return table(["", *(task.title for task in study.tasks)], lines)


def schedule_search(study: Study) -> str:
    return changes(study, SEARCHED, SQUARED_ERROR, PLAIN_NLL)


def gains(study: Study) -> str:
    return changes(study, GAINS[1:], GAINS[0], GAINS[0])
