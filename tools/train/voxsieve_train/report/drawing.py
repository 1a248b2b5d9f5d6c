"""A plot as SVG."""

import io
from itertools import cycle

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from scipy.special import ndtri

from voxsieve_train.report.sections import Plot

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#444444")  # Safe for the colour-blind.
_DASHES = ("-", "--", ":")  # Curves that coincide all stay visible.
_MOST_MARKERS = 16
_DET_TICKS = (0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60, 80)


def _deviates(percents: object) -> np.ndarray:
    """Rates of 0 and 100% lie infinitely far out, so they are drawn at the axes' ends."""
    return ndtri(np.clip(np.asarray(percents, float), _DET_TICKS[0] / 2, 90) / 100)


def svg(plot: Plot) -> bytes:
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "voxsieve", "text.parse_math": False}):
        figure = Figure((5.4, 3.8), layout="constrained")
        axes = figure.subplots()
        for line, colour, marker, dashes in zip(
            plot.lines, cycle(_COLOURS), cycle("os^Dvx+"), cycle(_DASHES)
        ):
            x, y = (_deviates(line.x), _deviates(line.y)) if plot.scale == "probit" else (line.x, line.y)
            shape = marker if len(x) <= _MOST_MARKERS else ""
            axes.plot(x, y, color=colour, marker=shape, markersize=4, linestyle=dashes, label=line.label)
        _scale(axes, plot)
        axes.set(title=plot.title, xlabel=plot.x_label, ylabel=plot.y_label)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.legend(fontsize="small")
        file = io.BytesIO()
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return file.getvalue()


def _scale(axes: Axes, plot: Plot) -> None:
    if plot.scale == "probit":
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(_deviates(_DET_TICKS), [f"{tick:g}" for tick in _DET_TICKS])
        limits = _deviates([0, 100]) + np.array([-0.05, 0])
        axes.set(xlim=limits, ylim=limits)
    elif plot.scale == "log":
        whole = all(x == round(x) for line in plot.lines for x in line.x)
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(2) if whole else LogLocator(10, (1, 3)))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:,.10g}"))
        axes.xaxis.set_minor_locator(NullLocator())
