"""Predictions to look at: the paper's Figure 5, and the inputs of its Figure 6."""

import json
import math
from typing import TypeAlias

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from runs import Run

Array: TypeAlias = NDArray[np.float64]


def read_predictions(run: Run) -> dict[str, Array]:
    content = (run.folder / "predictions.safetensors").read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    kinds = {"F32": "<f4", "F64": "<f8", "I64": "<i8"}
    return {
        name: np.frombuffer(content, kinds[entry["dtype"]], math.prod(entry["shape"]), start + entry["data_offsets"][0])
        .reshape(entry["shape"])
        .astype(float)
        for name, entry in json.loads(content[8:start]).items()
        if name != "__metadata__"
    }


def first_image(run: Run, most: int = 160) -> dict[str, Array]:
    """The middle of each of its parts, with the input enlarged to the target's size."""
    saved = read_predictions(run)
    height, width, channels = map(int, saved["shapes"][0])
    parts = {
        name: saved[name][: height * width * channels].reshape(height, width, -1)
        for name in ("mean", "sigma", "target")
    }
    scale = height // len(saved["first_input"])
    parts["input"] = saved["first_input"].repeat(scale, 0).repeat(scale, 1)
    top, left = max(height - most, 0) // 2, max(width - most, 0) // 2
    return {name: part[top : top + most, left : left + most] for name, part in parts.items()}


def images(runs: dict[str, Run]) -> Figure:
    """A row for each run. All errors and sigmas share one scale."""
    shown = {label: first_image(run) for label, run in runs.items()}
    hottest = max(np.nanquantile(abs(parts["mean"] - parts["target"]), 0.99) for parts in shown.values())
    figure = Figure((10, 1.85 * len(runs) + 0.3), layout="constrained")
    grid = figure.subplots(len(runs), 5, squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for row, (label, parts) in zip(grid, shown.items(), strict=True):
        row[0].set_ylabel(label)
        for axes, name in zip(row, ("input", "mean", "target"), strict=False):
            values = parts["input" if name == "input" else "target"]
            low, high = min(np.nanmin(values), 0), max(np.nanmax(values), 1)
            picture = np.clip((parts[name] - low) / (high - low), 0, 1)
            axes.imshow(picture if picture.shape[2] == 3 else picture.mean(2), cmap="gray", vmin=0, vmax=1)
        for axes, part in zip(row[3:], (abs(parts["mean"] - parts["target"]), parts["sigma"]), strict=True):
            heat = axes.imshow(part.mean(2), cmap="inferno", vmin=0, vmax=hottest)
    for axes, title in zip(grid[0], ("Input", "Prediction", "Truth", "Absolute error", "Sigma"), strict=True):
        axes.set_title(title)
    figure.colorbar(heat, ax=grid, aspect=10 * len(runs), pad=0.01)
    return figure


def parities(runs: dict[str, Run]) -> Figure:
    figure = Figure((10, 3.4), layout="constrained")
    row = figure.subplots(1, len(runs), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (label, run) in zip(row, runs.items(), strict=True):
        saved = read_predictions(run)
        mean, sigma, target = (saved[name].ravel()[:1000] for name in ("mean", "sigma", "target"))
        axes.axline((target[0], target[0]), slope=1, color="#777777", lw=0.7)
        axes.errorbar(target, mean, 1.96 * sigma, fmt=".", ms=3, color="#0072b2", ecolor="#e69f00", elinewidth=0.6)
        axes.set(title=label, xlabel="Truth")
    row[0].set_ylabel("Prediction and 95% interval")
    return figure


def trajectories(runs: dict[str, Run]) -> Figure:
    """The first channel against the last; below, the first channel's errors within its intervals."""
    figure = Figure((10, 5.2), layout="constrained")
    grid = figure.subplots(2, len(runs), sharey="row", squeeze=False, gridspec_kw={"height_ratios": (3, 2)})
    for (above, below), (label, run) in zip(grid.T, runs.items(), strict=True):
        saved = read_predictions(run)
        noisy, mean, sigma, target = (
            saved[name].reshape(-1, saved[name].shape[-1])[:120] for name in ("first_input", "mean", "sigma", "target")
        )
        above.plot(target[:, 0], target[:, -1], color="#bbbbbb", lw=2.5, label="Truth")
        above.plot(noisy[:, 0], noisy[:, -1], ".", color="#e69f00", ms=4, label="Noisy")
        above.plot(mean[:, 0], mean[:, -1], color="#0072b2", lw=0.8, label="Denoised")
        above.set(title=label, xlabel="First channel")
        below.fill_between(range(len(mean)), -1.96 * sigma[:, 0], 1.96 * sigma[:, 0], color="#56b4e9", alpha=0.4, lw=0)
        below.plot(target[:, 0] - mean[:, 0], color="#000000", lw=0.8)
        below.set_xlabel("Time step")
    grid[0, 0].set_ylabel("Last channel")
    grid[0, 0].legend(fontsize="small")
    grid[1, 0].set_ylabel("Error and 95% interval")
    return figure


BY_TASK = {"lorenz": trajectories, "molecules": parities, "super_resolution": images, "mri": images}
