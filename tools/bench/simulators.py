"""Compares posta fit with scikit-learn's Gaussian process on 1,000 rows without noise, and prints Markdown."""

import argparse
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from tables import ROOT, by_posta
from tree_peers import Array

sys.path.append(str(ROOT / "tools" / "paper"))

from markdown import table


def robot_arm(x: Array) -> Array:
    angles, lengths = np.split(x, 2, axis=1)
    return np.asarray(np.abs((lengths * np.exp(2j * np.pi * angles.cumsum(1))).sum(1)))


def circuit(x: Array) -> Array:
    """The midpoint voltage of a push-pull amplifier (Ben-Ari and Steinberg, 2007)."""
    low, high = np.array([[50, 25, 0.5, 1.2, 0.25, 50], [150, 70, 3, 2.5, 1.2, 300]])
    base1, base2, feedback, collector1, collector2, gain = (low + x * (high - low)).T
    load = gain * (collector2 + 9)
    divided = 12 * base2 / (base1 + base2) + 0.74
    return np.asarray((divided * load + 11.35 * feedback + 0.74 * feedback * load / collector1) / (load + feedback))


def waves(x: Array) -> Array:
    return np.asarray(np.sin(7 * x[:, 0]) * np.cos(4 * x[:, 1]) + np.exp(x[:, 2] * x[:, 3]))


def call_option(x: Array) -> Array:
    """Its payoff, discounted."""
    return np.asarray(np.maximum(x[:, 0] * np.exp(x[:, 1]) - x[:, 2], 0) * np.exp(-x[:, 3]))


SIMULATORS: dict[str, tuple[Callable[[Array], Array], int]] = {
    "A circuit: very smooth": (circuit, 6),
    "Waves: smooth": (waves, 4),
    "An option: a kink": (call_option, 4),
    "A robot's arm: rough": (robot_arm, 8),
}


def by_gaussian_process(train: pd.DataFrame, test: pd.DataFrame) -> Array:
    """A length for each input, fitted by the marginal likelihood."""
    # Without a least length, its search often ends with everything taken for noise.
    lengths = kernels.RBF(np.full(train.shape[1] - 1, 0.3), (0.1, 1e3))
    kernel = kernels.ConstantKernel() * lengths + kernels.WhiteKernel(1e-2, (1e-10, 1))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = GaussianProcessRegressor(kernel, normalize_y=True).fit(train.iloc[:, :-1], train["y"])
    return np.asarray(model.predict(test.iloc[:, :-1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Any other flags go to posta fit.")
    parser.add_argument("--posta", type=Path, default=ROOT / "build/bin/posta")
    flags, fit_flags = parser.parse_known_args()
    sides = [lambda train, test: by_posta(flags.posta, fit_flags, train, test)[0], by_gaussian_process]
    lines = []
    for name, (simulate, inputs) in SIMULATORS.items():
        x = np.random.default_rng(0).random((5000, inputs))
        rows = pd.DataFrame(x).add_prefix("x").assign(y=simulate(x))
        train, test = rows[:1000], rows[1000:]
        line = [name]
        for predict in sides:
            began = time.monotonic()
            error = np.sqrt(np.mean((predict(train, test) - test["y"]) ** 2)) / test["y"].std()
            line.append(f"{error:.2g} in {time.monotonic() - began:.0f} s")
        lines.append(line)
    print(table(["RMSE over the target's deviation", "posta", "Gaussian process"], lines))


if __name__ == "__main__":
    main()
