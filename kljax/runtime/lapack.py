"""LAPACK routines that NumPy lacks. SciPy's wrappers of them hold the GIL, and so block Ctrl-C."""

import ctypes
from typing import Any

import numpy as np
from scipy.linalg import cython_lapack

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def pivoted_cholesky(matrix: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray, int]:
    """For a semidefinite matrix, which is overwritten: a factor in the lower triangle, the order
    of its rows, and its rank."""
    size, factor = len(matrix), np.asfortranarray(matrix.T)
    pivots, rank, work = (
        np.zeros(size, np.intc),
        np.zeros((), np.intc),
        np.empty(2 * size, factor.dtype),
    )
    _call("pstrf", factor.dtype, "L", size, factor, size, pivots, rank, noise, work)
    return factor, pivots - 1, int(rank)


def cholesky(matrix: np.ndarray) -> np.ndarray:
    """L, with LLᵀ = `matrix`, written over its lower triangle. NaN unless that is definite."""
    size, upper = len(matrix), np.asfortranarray(matrix.T)
    if _call("potrf", upper.dtype, "U", size, upper, size):
        upper[:] = np.nan
    return upper.T


def inverse_cholesky(matrix: np.ndarray) -> np.ndarray:
    """The inverse of `cholesky`, with zeros above its diagonal."""
    size, upper = len(matrix), cholesky(matrix).T
    _call("trtri", upper.dtype, "U", "N", size, upper, size)
    return np.tril(upper.T)


def solve_lower(triangle: np.ndarray, right: np.ndarray, transposed: bool = False) -> np.ndarray:
    """T⁻¹B or T⁻ᵀB, in the dtype of the lower triangle T."""
    size, answer = len(triangle), np.array(right, triangle.dtype, order="F")
    upper = np.asfortranarray(triangle.T)
    form = ("U", "N" if transposed else "T", "N")
    _call("trtrs", upper.dtype, *form, size, answer.shape[1], upper, size, answer, size)
    return answer


def _call(routine: str, dtype: np.dtype, *arguments: Any) -> int:
    """Pass everything by reference, as Fortran takes it. Gives the routine's status."""
    capsule = cython_lapack.__pyx_capi__[{"f": "s", "d": "d"}[dtype.char] + routine]
    kinds: dict[type, Any] = {str: "S1", int: np.intc}
    arrays = [
        value if isinstance(value, np.ndarray) else np.array(value, kinds.get(type(value), dtype))
        for value in (*arguments, 0)
    ]
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arrays))
    signature(_address_of(capsule, _name_of(capsule)))(*(array.ctypes.data for array in arrays))
    return int(arrays[-1])
