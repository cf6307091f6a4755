"""How soon validation figures reach a level."""

import random
from dataclasses import dataclass
from statistics import fmean, quantiles

from runs import Run


@dataclass(frozen=True)
class Curve:
    steps: list[float]
    values: list[float]

    def steps_to(self, level: float) -> float | None:
        """When it first falls to that level, linearly between epochs."""
        for epoch, value in enumerate(self.values):
            if value > level:
                continue
            if epoch == 0:
                return self.steps[0]
            share = (level - value) / (self.values[epoch - 1] - value)
            return self.steps[epoch] - share * (self.steps[epoch] - self.steps[epoch - 1])
        return None


def mean_curve(runs: list[Run], column: str) -> Curve:
    return Curve(
        *(
            [fmean(epoch) for epoch in zip(*(run.history(name) for run in runs), strict=True)]
            for name in ("step", column)
        )
    )


def common_level(curves: list[Curve], column: str) -> float:
    """Just above the worst of their bests. Without the slack, a flat tail's noise would decide."""
    worst = max(min(curve.values) for curve in curves)
    return worst * 1.02 if column == "validation_mae" else worst + 0.02


def speed_up(runs: list[Run], rivals: list[Run], column: str) -> float:
    """The rivals' steps to a common level, over the runs' own."""
    curves = [mean_curve(side, column) for side in (runs, rivals)]
    own, theirs = (curve.steps_to(common_level(curves, column)) for curve in curves)
    assert own and theirs
    return theirs / own


def speed_up_range(runs: list[Run], rivals: list[Run], column: str) -> tuple[float, float]:
    """The middle 80% of speed-ups, when the splits are drawn again with replacement."""
    draw = random.Random(0)
    resamples = (draw.choices(range(len(runs)), k=len(runs)) for _ in range(50))
    found = [speed_up([runs[i] for i in some], [rivals[i] for i in some], column) for some in resamples]
    deciles = quantiles(found, n=10)
    return deciles[0], deciles[-1]


def still_falling(runs: list[Run]) -> bool:
    """Whether the last quarter of training took more than 1% off the best validation MAE."""
    errors = mean_curve(runs, "validation_mae").values
    return min(errors) < 0.99 * min(errors[: max(3 * len(errors) // 4, 1)])
