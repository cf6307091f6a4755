"""Scores posta fit's 95% intervals where new rows are unlike the old, on generated tables, and prints Markdown.

A simulator is sampled on its box less a ball, and tested inside, in that hole, and up to 30% past a face. The width is
over that of a Gaussian with the region's true error, so 1 is ideal. Rows of novelty above 0.99 count as flagged.
"""

import argparse
import io
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]


def borehole(x: Array) -> Array:
    low, high = np.array(
        [[0.05, 1120, 100, 63070, 990, 63.1, 700, 9855], [0.15, 1680, 5e4, 115600, 1110, 116, 820, 12045]]
    )
    radius, length, reach, upper, head, lower, foot, conductivity = (low + x * (high - low)).T
    log = np.log(reach / radius)
    resistance = log * (1 + upper / lower) + 2 * length * upper / (radius**2 * conductivity)
    return np.asarray(2 * np.pi * upper * (head - foot) / resistance)


def duffing(x: Array) -> Array:
    force, frequency, damping, stiffening = (np.array([0.2, 0.6, 0.2, 0.1]) + x * [0.8, 1, 0.3, 0.9]).T
    place, speed = np.zeros((2, len(x)))
    for time in np.arange(300) * 0.02:
        speed += 0.02 * (force * np.cos(frequency * time) - damping * speed - place - stiffening * place**3)
        place += 0.02 * speed
    return np.asarray(place)


def arm(x: Array) -> Array:
    return np.asarray(abs(1 + ((0.3 + x[:, 3:]) * np.exp(3.8j * x[:, :3].cumsum(1))).sum(1)))


# Each has its number of inputs, and its noise as a share of its deviation.
SIMULATORS: list[tuple[Callable[[Array], Array], int, float]] = [
    (borehole, 8, 0),
    (duffing, 4, 0),
    (arm, 6, 0),
    (lambda x: np.sin(7 * x[:, 0]) * np.cos(4 * x[:, 1]) + x[:, 2], 4, 0.1),
    (lambda x: np.exp(2.5 * x[:, 0] * (1 + 0.3 * x[:, 2])) * (1 + x[:, 1]) + 2 * x[:, 3], 6, 0.05),
    (
        lambda x: np.arctan2((1 + x[:, 2]) * (0.1 + 0.4 * x[:, 0]), (0.7 + x[:, 1]) ** 2 - (0.4 + 1.4 * x[:, 0]) ** 2),
        3,
        0.01,
    ),
]


@dataclass
class Case:
    """The target is the last column, and a group or a time the first."""

    train: Array
    tests: dict[str, Array]
    flags: list[str] = field(default_factory=list)


def cases(random: np.random.Generator) -> Iterator[Case]:
    for function, inputs, noise in SIMULATORS:
        x = random.random((5000, inputs))
        radius = np.hypot(x[:, 0] - 0.5, x[:, 1] - 0.5)
        x[-500:, 0] = 1.05 + 0.25 * x[-500:, 0]
        y = function(x)
        rows = np.c_[x, random.normal(y, noise * y[:-500].std())]
        seen, hole = (rows[:-500][kept[:-500]] for kept in (radius > 0.28, radius < 0.2))
        yield Case(seen[:800], {"Inside": seen[800:1800], "In a hole": hole, "Outside the box": rows[-500:]})

    own = random.normal(size=(400, 5)).repeat(15, 0)
    dose = random.random(6000)
    rows = np.c_[np.arange(6000) // 15, own[:, :4], dose, own[:, 0] + dose + random.normal(own[:, 4], 0.2)]
    yield Case(rows[:1500], {"New patients": rows[1500:]}, ["--group", "x0"])

    x = random.normal(size=(3300, 6))
    rows = np.c_[x, random.normal(x[:, 0] + np.sin(2 * x[:, 1]))]
    yield Case(rows[:300].repeat(4, 0), {"After repeated rows": rows[300:]})

    hours = np.arange(3000)
    series = np.sin(hours * np.pi / 12) + random.normal(0, 0.1, 3000).cumsum() + random.normal(0, 0.2, 3000)
    rows = np.column_stack([hours, *(np.roll(series, lag) for lag in (12, 13, 24, 48)), series])[48:]
    yield Case(rows[:2350], {"The future of a series": rows[2350:]}, ["--time", "x0"])


def score(posta: Path, case: Case, flags: list[str]) -> Iterator[tuple[str, list[float]]]:
    def run(*arguments: str, rows: Array) -> str:
        text = io.StringIO()
        header = ",".join([*(f"x{i}" for i in range(rows.shape[1] - 1)), "y"])
        np.savetxt(text, rows, delimiter=",", header=header, comments="")
        return subprocess.run(
            [posta, *arguments], input=text.getvalue(), capture_output=True, text=True, check=True
        ).stdout

    with tempfile.TemporaryDirectory() as folder:
        run("fit", "--out", f"{folder}/model", *case.flags, *flags, rows=case.train)
        for region, rows in case.tests.items():
            text = run("predict", f"{folder}/model", *([] if "--no-novelty" in flags else ["--novelty"]), rows=rows)
            mean, _, lower, upper, *novelty = np.loadtxt(io.StringIO(text), delimiter=",", skiprows=1).T
            truth = rows[:, -1]
            width = np.sqrt(np.mean((upper - lower) ** 2) / np.mean((truth - mean) ** 2)) / 3.92
            yield (
                region,
                [np.mean((lower <= truth) & (truth <= upper)), width, np.mean(novelty[0] > 0.99) if novelty else 0],
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Any other flags go to posta fit.")
    parser.add_argument("--posta", type=Path, default=Path(__file__).resolve().parents[2] / "build/bin/posta")
    options, flags = parser.parse_known_args()
    found = defaultdict(list)
    for case in cases(np.random.default_rng(1)):
        for region, figures in score(options.posta, case, flags):
            found[region].append(figures)
    print("| New rows | Coverage: mean | Worst | Median width | Flagged |\n|---|---|---|---|---|")
    for region, rows in found.items():
        coverage, width, flagged = np.array(rows).T
        mean, worst = coverage.mean(), coverage.min()
        print(f"| {region} | {mean:.3f} | {worst:.3f} | {np.median(width):.2f} | {flagged.mean():.2f} |")


if __name__ == "__main__":
    main()
