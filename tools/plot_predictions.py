"""Plots a run's predictions against its targets, with 95% intervals. It needs matplotlib and safetensors."""

import argparse
from pathlib import Path

from matplotlib import pyplot
from safetensors.numpy import load_file

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", type=Path, help="the folder that a program wrote")
parser.add_argument("picture", type=Path)
parser.add_argument("--label", default="target")
flags = parser.parse_args()

saved = load_file(flags.run / "predictions.safetensors")
mean, sigma, target = (saved[name].ravel() for name in ("mean", "sigma", "target"))
figure, axes = pyplot.subplots(figsize=(5, 4.5), layout="constrained")
axes.axline((target[0], target[0]), slope=1, color="grey", linewidth=0.7)
axes.errorbar(target, mean, 1.96 * sigma, fmt=".", markersize=3, ecolor="orange", elinewidth=0.6)
axes.set(xlabel=f"True {flags.label}", ylabel="Prediction, with its 95% interval")
figure.savefig(flags.picture, dpi=110)
