"""Plots that draw on a matplotlib `Axes` and return it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from kljax.retrieval.verification import ROC
from kljax.text import printable

# Okabe and Ito's colours, each with its own dashes, so that no line depends on colour alone.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9", "#777777")
DASHES = ("-", "--", "-.", ":", (0, (6, 1.5)), (0, (3, 1, 1, 1, 1, 1)), (0, (1, 2.5)), (0, (5, 4)))
STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS, linestyle=DASHES),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "grid.color": "#E4E4E4",
    "font.size": 9,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "svg.hashsalt": "kljax",
}


def plot_cmc(ax: Axes, curves: Mapping[str, ArrayLike], max_rank: int = 20) -> Axes:
    """Cumulative match curves by name, each as `Scores.cmc` gives it."""
    for curve in curves.values():
        shown = np.asarray(curve)[:max_rank]
        ax.plot(np.arange(1, len(shown) + 1), 100 * shown)
    ax.set(xlabel="Rank", ylabel="Queries matched (%)", xlim=(1, max(max_rank, 2)))
    ax.set_xticks([1, *range(5, max_rank + 1, 5 * (1 + max_rank // 40))])
    return _legend(ax, curves)


def plot_distances(ax: Axes, right: ArrayLike, wrong: ArrayLike) -> Axes:
    """The distributions of the distances of matching pairs and of other pairs."""
    low, high = np.percentile(np.append(right, wrong).astype(float), (0, 99.5))
    edges = np.histogram_bin_edges([low, high], 50).tolist()
    for pairs, label, colour, dashes in (
        (right, "Right pairs", COLOURS[0], "-"),
        (wrong, "Wrong pairs", COLOURS[1], "--"),
    ):
        shares = 100 * np.histogram(pairs, edges)[0] / max(np.size(pairs), 1)
        ax.stairs(
            shares,
            edges,
            fill=True,
            facecolor=(colour, 0.3),
            edgecolor=colour,
            linestyle=dashes,
            label=label,
            linewidth=1,
        )
    ax.set(xlabel="Squared distance", ylabel="Pairs (%)")
    ax.legend()
    return ax


def plot_roc(ax: Axes, curves: Mapping[str, ROC]) -> Axes:
    """Verification ROCs by name, on a logarithmic false-accept axis."""
    rates = np.geomspace(1e-4, 1, 120)
    for roc in curves.values():
        ax.plot(100 * rates, 100 * roc.true_accept_at(rates))
    ax.set(xscale="log", xlabel="Wrong pairs accepted (%)", ylabel="Right pairs accepted (%)")
    ax.xaxis.set_major_formatter("{x:g}")
    return _legend(ax, curves)


def _legend(ax: Axes, names: Mapping[str, Any]) -> Axes:
    lines = ax.get_lines()[-len(names) :]
    for text in ax.legend(
        lines, [printable(name) for name in names], loc="lower right"
    ).get_texts():
        text.set_parse_math(False)
    return ax
