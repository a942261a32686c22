"""Norms of vectors and matrices. Like `abs`, each has slope 0 at 0."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from glassgrad import ops
from glassgrad.capture.arguments import plain, real
from glassgrad.capture.reductions import axes_of, root_with_flat_corner
from glassgrad.core.dispatch import implements
from glassgrad.core.primitive import Array
from glassgrad.ops.linalg import eye, per_matrix
from glassgrad.ops.structure import kept_shape


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    x, ord, over = real(x), plain(ord), {"axis": axis, "keepdims": keepdims}
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order '{ord}' for vectors")
    if ord is None or ord == 2:
        return root_with_flat_corner(np.square(x).sum(**over))
    if ord == 0:
        return (x != 0).sum(dtype=x.dtype, **over)
    sizes = np.abs(x)
    if ord == 1:
        return sizes.sum(**over)
    if np.isinf(ord):
        return sizes.max(initial=0, **over) if ord > 0 else sizes.min(**over)
    total = (sizes ** float(ord)).sum(**over)
    return np.where(total == 0, 0, total) ** (1 / float(ord))


def _of_matrices(x: Array, ord: Any, axes: tuple[int, ...]) -> Array:
    if ord in (None, "fro", "f"):
        return vector_norm(x, axis=axes)
    x = np.moveaxis(x, axes, (-2, -1))
    if ord in (2, -2, "nuc"):
        sizes = np.linalg.svdvals(x)
        sizes = np.where(sizes == 0, 0, sizes)
    elif ord in (1, -1, np.inf, -np.inf):
        sizes = np.abs(x).sum(axis=-2 if abs(ord) == 1 else -1)
    else:
        raise ValueError("Invalid norm order for matrices.")
    return sizes.sum(-1) if ord == "nuc" else sizes.max(-1) if ord > 0 else sizes.min(-1)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    x, ord = real(x), plain(ord)
    axes = axes_of(x, None) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    result = _of_matrices(x, ord, axes)
    return ops.reshape_to(result, kept_shape(x.shape, axes)) if keepdims else result


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.cond)
@np.errstate(all="ignore")
def cond(x: Any, p: Any = None) -> Array:
    x, p = real(x), plain(p)
    if p in (None, 2, -2):
        s = np.linalg.svdvals(x)
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
        return np.where(s[..., 0] == 0, np.inf, ratio)
    is_singular = np.linalg.slogdet(ops.stop_gradient(x)).sign == 0
    inverse = np.linalg.inv(np.where(per_matrix(is_singular), eye(x), x))
    return np.where(is_singular, np.inf, matrix_norm(x, ord=p) * matrix_norm(inverse, ord=p))
