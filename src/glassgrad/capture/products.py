"""Products of vectors and matrices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from glassgrad import ops
from glassgrad.core.dispatch import implements
from glassgrad.core.primitive import Array
from glassgrad.tracing import as_array, promoted


@implements(np.matmul, np.linalg.matmul)
def matmul(x1: Any, x2: Any) -> Array:
    a, b = promoted(x1, x2)
    if a.ndim == 0 or b.ndim == 0 or a.shape[-1] != b.shape[max(b.ndim - 2, 0)]:
        raise ValueError(
            f"matmul: the shapes {a.shape} and {b.shape} do not fit. The first's last axis must be "
            "as long as the second's rows."
        )
    if a.ndim > 2 and b.ndim <= 2:  # a stack that shares one matrix is one tall product
        rows = ops.reshape(a, shape=(math.prod(a.shape[:-1]), a.shape[-1]))
        return ops.reshape(ops.matmul(rows, b), shape=(*a.shape[:-1], *b.shape[1:]))
    if a.ndim == 1 and b.ndim > 2:
        row = ops.matmul(ops.reshape(a, shape=(1, a.size)), b)
        return ops.reshape(row, shape=(*b.shape[:-2], b.shape[-1]))
    return ops.matmul(a, b)


@implements(np.dot)
def dot(a: Any, b: Any) -> Array:
    a, b = as_array(a), as_array(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return matmul(a, b) if b.ndim <= 2 else tensordot(a, b, ([-1], [-2]))


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    a, b = as_array(a), as_array(b)
    summed = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    in_a, in_b = normalize_axis_tuple(summed[0], a.ndim), normalize_axis_tuple(summed[1], b.ndim)
    if [a.shape[axis] for axis in in_a] != [b.shape[axis] for axis in in_b]:
        raise ValueError(f"shape-mismatch for sum: {a.shape} and {b.shape} over the axes {axes}")
    kept_a = [axis for axis in range(a.ndim) if axis not in in_a]
    kept_b = [axis for axis in range(b.ndim) if axis not in in_b]
    product = matmul(_as_matrix(a, kept_a, in_a), _as_matrix(b, in_b, kept_b))
    shape = [*[a.shape[axis] for axis in kept_a], *[b.shape[axis] for axis in kept_b]]
    return ops.reshape_to(product, tuple(shape))


def _as_matrix(x: Array, rows: Any, columns: Any) -> Array:
    shape = tuple([math.prod(x.shape[axis] for axis in axes) for axes in (rows, columns)])
    return ops.reshape_to(ops.transpose_to(x, [*rows, *columns]), shape)


@implements(np.inner)
def inner(a: Any, b: Any) -> Array:
    a, b = as_array(a), as_array(b)
    return a * b if a.ndim == 0 or b.ndim == 0 else tensordot(a, b, ([-1], [-1]))[()]


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Array:
    return matmul(np.ravel(as_array(a)), np.ravel(as_array(b)))


@implements(np.outer)
def outer(a: Any, b: Any) -> Array:
    a, b = as_array(a), as_array(b)
    return ops.reshape(a, shape=(a.size, 1)) * ops.reshape_to(b, (b.size,))
