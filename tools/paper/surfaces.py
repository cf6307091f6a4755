"""The loss of one target over its residual and sigma: the paper's Figures 1 and 3."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from pictures import Array

ANNEALED, NLL = "#e69f00", "#0072b2"


def loss(residual: Array, sigma: Array, temperature: float) -> Array:
    """Equation 4 with T2 = T3."""
    return np.log(sigma) + residual**2 / (2 * sigma**2) + temperature * (residual**2 + (sigma - abs(residual)) ** 2)


def draw_surfaces(axes: Axes, temperature: float) -> None:
    residual, sigma = np.meshgrid(np.linspace(-2, 2, 41), np.geomspace(0.2, 3, 31))
    axes.plot_surface(residual, sigma, loss(residual, sigma, 0), color=NLL, alpha=0.8, lw=0)
    axes.plot_wireframe(
        residual, sigma, loss(residual, sigma, temperature), color=ANNEALED, lw=0.6, rcount=16, ccount=21
    )
    axes.set(xlabel="Residual", ylabel="Sigma", title=f"T2 = T3 = {temperature:g}")
    axes.locator_params(nbins=4)
    axes.view_init(22, 55)


def add_key(figure: Figure) -> None:
    patches = [Patch(color=NLL, label="NLL"), Patch(color=ANNEALED, label="Equation 4")]
    figure.legend(handles=patches, loc="lower center", ncol=2, frameon=False)


def loss_and_slope() -> Figure:
    figure = Figure((10, 4.2))
    draw_surfaces(figure.add_subplot(1, 2, 1, projection="3d"), 1)
    axes = figure.add_subplot(1, 2, 2)
    # Along sigma = |r|, where the NLL is least in sigma, and where the T3 term has no slope.
    size = np.geomspace(0.01, 10, 200)
    for temperature, colour in ((0, NLL), (1, ANNEALED)):
        slope = (loss(size * 1.000001, size, temperature) - loss(size * 0.999999, size, temperature)) / (size * 2e-6)
        axes.loglog(size, slope, color=colour)
    axes.set(title="The pull on the mean, where sigma is the error", xlabel="Error", ylabel="Slope of the loss")
    axes.grid(color="#e6e6e6")
    add_key(figure)
    figure.subplots_adjust(0, 0.2, 0.97, 0.92)
    return figure


def cooling() -> Figure:
    figure = Figure((10, 3.1))
    for place, temperature in enumerate((100, 10, 1, 0.01), 1):
        draw_surfaces(figure.add_subplot(1, 4, place, projection="3d"), temperature)
    add_key(figure)
    figure.subplots_adjust(0.04, 0.17, 0.98, 0.95, 0.25)
    return figure
