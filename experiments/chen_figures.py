"""Chen's Figures 1, 3, 4 and 5. Figure 2 is a collage of faces, and is left out."""

import numpy as np
from scipy.stats import multivariate_normal, norm

import kljax
from experiments.study import Study

VARIANCES = (0.25, 1.0, 2.25, 6.25)
SURFACE_VARIANCES = (2.0, 0.7)


def run(study: Study) -> None:
    digits = kljax.load_digits()
    shown = np.array([np.flatnonzero(digits.ids == digit)[:16] for digit in range(10)])
    with study.figure("chen_figure_1", 4.8, 3, layout="none") as figure:
        tiles = np.pad(
            digits.images[shown, :, :, 0], ((0, 0), (0, 0), (1, 1), (1, 1)), constant_values=255
        )
        ax = figure.add_axes((0, 0, 1, 1))
        ax.imshow(np.block([list(row) for row in tiles]), cmap="gray", interpolation="none")
        ax.set_axis_off()
    study.save("chen_figure_1", rows_of_scikit_learns_digits=shown)
    _new_pairs(study)
    _curves(study)
    _surfaces(study)


def _width(sigma: np.ndarray) -> float:
    return float(kljax.core.within_class_distance(sigma))


def _new_pairs(study: Study) -> None:
    """One more sample in class A adds K pairs within it, and (N − 1)K across classes."""
    corners = {"A": (0, 1.5), "B": (3, 1.5), "C": (0, 0), "D": (3, 0)}
    offsets, new = np.array([(-0.45, 0.1), (-0.05, 0.42), (0.05, -0.25)]), np.array([0.55, 1.55])
    pairs = {"within A": 0, "between classes": 0}
    with study.figure("chen_figure_3", 4.5, 3, layout="none") as figure:
        ax, handles = figure.add_axes((0, 0.1, 1, 0.9)), {}
        for name, corner in corners.items():
            kind, style = ("within A", "C0-") if name == "A" else ("between classes", "C1--")
            for number, point in enumerate(corner + offsets, 1):
                (handles[kind],) = ax.plot(*np.transpose([new, point]), style, linewidth=1)
                ax.text(
                    *point,
                    f"${name}_{number}$",
                    ha="center",
                    va="center",
                    bbox={"boxstyle": "circle", "fc": "white"},
                )
                pairs[kind] += 1
        ax.text(
            *new, "$A_4$", ha="center", va="center", bbox={"boxstyle": "circle", "fc": "#F0E442"}
        )
        figure.legend(
            handles.values(),
            [f"{count} new pairs {kind}" for kind, count in pairs.items()],
            loc="lower center",
            ncols=2,
        )
        ax.margins(0.08)
        ax.set_axis_off()
    study.save("chen_figure_3", new_pairs=pairs)


def _curves(study: Study) -> None:
    x, widths = np.linspace(-6, 6, 241), [_width(np.array([[variance]])) for variance in VARIANCES]
    with study.figure("chen_figure_4", 4.5) as figure:
        ax = figure.subplots()
        for variance, width in zip(VARIANCES, widths, strict=True):
            ax.plot(
                x, norm.pdf(x, scale=variance**0.5), label=f"σ² = {variance:g}, d = {width:.2f}"
            )
        ax.set(xlabel="x", ylabel="Density")
        ax.legend()
    study.save("chen_figure_4", variances=VARIANCES, within_class_distances=widths)


def _surfaces(study: Study) -> None:
    grid = np.mgrid[-4:4:25j, -4:4:25j]
    widths = [_width(variance * np.eye(2)) for variance in SURFACE_VARIANCES]
    with study.figure("chen_figure_5", 6.5, 3, layout="none") as figure:
        figure.subplots_adjust(0, 0.05, 0.97, 0.92, wspace=0)
        axes = figure.subplots(1, 2, subplot_kw={"projection": "3d"})
        for ax, variance, width in zip(axes, SURFACE_VARIANCES, widths, strict=True):
            ax.plot_wireframe(
                *grid,
                multivariate_normal(cov=variance * np.eye(2)).pdf(np.dstack(grid)),
                linewidth=0.5,
            )
            ax.set(zlim=(0, 0.23), title=f"|Σ| = {variance**2:.2f}, d = {width:.2f}")
    study.save("chen_figure_5", variances=SURFACE_VARIANCES, within_class_distances=widths)
