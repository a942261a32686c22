"""Matrices built from parts, and functions of a matrix."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg as sl

from glassgrad.core.values import Array, conjugated
from glassgrad.ops.scipy_routines import matrix_functions
from glassgrad.surface.arguments import array, arrays, double, for_a_test
from glassgrad.surface.scipy.fidelity import Doubtful, implements
from glassgrad.surface.scipy.linalg.inputs import square
from glassgrad.tracing import is_active


def _edges(*edges: Any) -> list[Array]:
    vectors = [np.atleast_1d(edge) for edge in arrays(*edges)]
    stack = np.broadcast_shapes(*[x.shape[:-1] for x in vectors])
    return [np.broadcast_to(x, (*stack, x.shape[-1])) for x in vectors]


def _places(c: Array, r: Array) -> tuple[np.ndarray, np.ndarray]:
    return np.arange(c.shape[-1])[:, None], np.arange(r.shape[-1])


@implements(sl.toeplitz)
def toeplitz(c: Any, r: Any = None) -> Array:
    c, r = _edges(c, conjugated(array(c)) if r is None else r)
    row, column = _places(c, r)
    return np.concatenate([c[..., ::-1], r[..., 1:]], axis=-1)[..., len(row) - 1 - row + column]


@implements(sl.hankel)
def hankel(c: Any, r: Any = None) -> Doubtful:
    c, r = array(c), np.zeros_like(array(c)) if r is None else array(r)
    is_odd = c.ndim != 1 or r.ndim != 1
    c, r = _edges(np.ravel(c), np.ravel(r))
    row, column = _places(c, r)
    return Doubtful(np.concatenate([c, r[1:]])[row + column], is_odd)


@implements(sl.circulant)
def circulant(c: Any) -> Array:
    [c] = _edges(c)
    row, column = _places(c, c)
    return c[..., (row - column) % len(row)]


@implements(sl.block_diag)
def block_diag(*arrs: Any) -> Array:
    blocks = [np.atleast_2d(block) for block in arrays(*map(array, arrs))]
    stack = np.broadcast_shapes(*[block.shape[:-2] for block in blocks])
    before, width, rows = 0, sum(block.shape[-1] for block in blocks), []
    for block in blocks:
        margins = [(0, 0)] * (len(stack) + 1) + [(before, width - before - block.shape[-1])]
        rows.append(np.pad(np.broadcast_to(block, (*stack, *block.shape[-2:])), margins))
        before += block.shape[-1]
    return np.concatenate(rows, axis=-2)


def _square_for_function(a: Any) -> Array:
    try:
        return square(a)
    except ValueError as error:
        raise np.linalg.LinAlgError(*error.args) from None


@implements(sl.expm)
def expm(A: Any) -> Array:
    return matrix_functions.expm(_square_for_function(A))


@implements(sl.sqrtm)
def sqrtm(A: Any) -> Array:
    return matrix_functions.sqrtm(_square_for_function(A))


@implements(sl.fractional_matrix_power)
def fractional_matrix_power(A: Any, t: Any) -> Any:
    """SciPy's own code has short cuts for triangular matrices, which would lose slopes."""
    A = square(A, check_finite=True)
    if not is_active(t) and t == int(t):
        return np.linalg.matrix_power(A, int(t))
    sizes = np.linalg.svd(for_a_test(A), compute_uv=False)
    is_singular = np.any(sizes[..., -1:] <= 1e-7 * sizes[..., :1])
    return Doubtful(A * np.nan, True) if is_singular else expm(t * logm(A))


@implements(sl.logm)
def logm(A: Any) -> Array:
    return matrix_functions.logm(double(square(A, check_finite=True)))
