"""The RBF kernel, for NumPy and for JAX."""

from kljax.runtime.namespaces import Array, namespace


def gaussian_kernel(rates: Array, distances: Array) -> Array:
    """exp(−Σ rate × distance) − 1, for a stack of squared distances and a rate for each.

    Taking 1 away changes no centred result, and keeps a broad kernel's small variations in float32.
    """
    xp = namespace(rates, distances)
    return xp.expm1(xp.tensordot(-rates, distances, axes=1))
