"""How far apart classes that a discriminant never saw will lie along each of its directions.

A direction is chosen because the training classes differ along it, so they overstate its worth.
Leaving one class out changes the between-class scatter by one outer product, and Sherman and
Morrison's formula then places that class on the directions of all the others, with no refit.
"""

from kljax.core.moments import weighted_deviations
from kljax.runtime.namespaces import Array, namespace
from kljax.runtime.products import product

SMOOTHING = 0.15  # Directions whose divergences differ by about this share are averaged together.
TRAINING_SHARE = 1e-3  # Of the training divergence. It decides where the classes are too few to.


def held_out_divergences(means: Array, counts: Array) -> Array:
    """The variance of unseen classes' means along each of a discriminant's directions.

    Under unit variance within classes, that is each direction's part in Chen's total divergence
    (eq. 7). Each class's mean is left out of the between-class scatter in turn, and measured along
    the directions that the other classes give. NumPy arrays give NumPy's.

    Args:
        means: each class's mean embedding, (classes, k), along directions that come from
            `discriminant_directions` or `discriminant_coefficients`. None may be all zeros.
        counts: each class's number of rows, (classes,).

    Returns:
        A variance for each direction, (k,).

    Example:
        >>> import numpy as np
        >>> from kljax import core
        >>> noise = np.random.default_rng(0).normal(size=(400, 200))
        >>> means = noise @ np.linalg.eigh(np.cov(noise.T))[1][:, ::-1]
        >>> means.var(axis=0)[[0, 150]].round(1).tolist()  # Chance favours some directions.
        [2.9, 0.4]
        >>> core.held_out_divergences(means, np.ones(400))[[0, 150]].round(1).tolist()
        [1.0, 1.0]
    """
    xp = namespace(means, counts)
    means, counts = xp.asarray(means), xp.asarray(counts)
    shares = counts / counts.sum()
    squares = weighted_deviations(means, shares) ** 2
    trained = squares.sum(axis=0)
    probes = trained * (1 + SMOOTHING * 1j)
    resolvent = 1 / (trained[None] - probes[:, None])
    # Without a class, the overall mean moves too, which puts the class further from it.
    squares = squares / (1 - shares)[:, None]
    own = product(squares, resolvent.real) + 1j * product(squares, resolvent.imag)
    held_out = product((1 - shares)[None], (probes[None] * own / (1 - own)).imag.T)[0]
    density = product(trained[None], resolvent.imag)[0]
    return xp.maximum(held_out / density, 0) + TRAINING_SHARE * trained


def held_out_outside(means: Array, counts: Array) -> Array:
    """The mean squared length of a left-out class's mean outside the directions of the others.

    The arguments are as for `held_out_divergences`, with one direction fewer than classes.
    """
    shares = counts / counts.sum()
    squares = weighted_deviations(means, shares) ** 2
    return ((1 - shares) ** 2 / (squares / squares.sum(axis=0)[None] ** 2).sum(axis=1)).sum()
