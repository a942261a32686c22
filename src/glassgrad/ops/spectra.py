"""Eigenvalues, singular values and their vectors.

A vector turns at a rate of 1 / (the gap to each other value). Where values repeat, the vectors
have no derivative and the gradient is not finite. Masks keep that from the vectors nobody used.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from glassgrad.core.errors import complex_error
from glassgrad.core.primitive import Array, Masked
from glassgrad.ops import masks
from glassgrad.ops.elementwise import cast_to, stop_gradient
from glassgrad.ops.linalg import Routine, eye, solve
from glassgrad.ops.product import flipped
from glassgrad.ops.structure import broadcast_to

# Each routine packs its results into one array: a row of values, and under each value its vector.


def _packed(values: np.ndarray, *vectors: np.ndarray) -> np.ndarray:
    return np.concatenate([values[..., None, :], *vectors], axis=-2)


def _used_vectors(arriving: Masked) -> Array | None:
    """A row that says which vectors a gradient reached, or None if it is known that none was."""
    g, mask = arriving
    used = broadcast_to(np.True_ if mask is None else mask, g.shape)[..., 1:, :]
    used = used.any(axis=-2, keepdims=True)
    return None if isinstance(used, np.ndarray) and not used.any() else used


def _if_any(used: Array, gradient: Array) -> Array:
    """A product with zeros would still bring the unused vectors into the next derivative."""
    return np.where(used.any(axis=-1, keepdims=True), gradient, 0)


def _rounding(size: Array, count: int) -> Array:
    return 4 * count * np.finfo(size.dtype).eps * np.abs(stop_gradient(size))


def _resolved(gaps: Array, values: Array) -> Array:
    """A gap that is only rounding error is zero. Dividing by it would give finite nonsense."""
    largest = np.abs(stop_gradient(values)).max(axis=-1, keepdims=True, initial=0)
    return gaps * (np.abs(gaps) > _rounding(largest, values.shape[-1]))


def _through_values(arriving: Masked, values: Array, left: Array, right: Array) -> Array:
    """A value's slope is the outer product of its vectors. Equal values share their gradients."""
    g, mask = masks.dense(arriving)[..., :1, :], arriving[1]
    same = np.abs(values - flipped(values)) <= _rounding(values, values.shape[-1])
    count = cast_to(same.sum(axis=-2, keepdims=True), g.dtype)
    shared = np.where(same, flipped(g), 0).sum(axis=-2, keepdims=True) / count
    if mask is not None:  # the vectors of unused values must stay out of the next derivative
        used = broadcast_to(mask, arriving[0].shape)[..., :1, :]
        used = used | (same & flipped(used)).any(axis=-2, keepdims=True)
        left, right = np.where(used, left, 0), np.where(used, right, 0)
    return left * shared @ flipped(right)


def _eigh_backward(arriving: Masked, out: Array, a: Array, by: Any) -> list[Masked]:
    w, v = out[..., :1, :], out[..., 1:, :]
    gradient, used = _through_values(arriving, w, v, v), _used_vectors(arriving)
    if used is not None:
        turning = flipped(v) @ masks.dense(arriving)[..., 1:, :] / _resolved(w - flipped(w), w)
        gradient = gradient + _if_any(used, v @ np.where(used & ~eye(a), turning, 0) @ flipped(v))
    return [(gradient, None)]


def numpys_eigh(a: np.ndarray, UPLO: Any) -> np.ndarray:
    return _packed(*np.linalg.eigh(a, UPLO))


def _eig(a: np.ndarray) -> np.ndarray:
    packed = _packed(*np.linalg.eig(a))
    if packed.imag.any():
        raise complex_error()
    return packed.real


def _eig_backward(arriving: Masked, out: Array, a: Array) -> list[Masked]:
    g, used = masks.dense(arriving), _used_vectors(arriving)
    w, v = out[..., :1, :], out[..., 1:, :]
    gaps = _resolved(w - flipped(w), w)
    # Without symmetry, a repeated eigenvalue can itself have an infinite slope.
    is_simple = (gaps == 0).sum(axis=-2, keepdims=True) == 1
    to_values = g[..., :1, :] / is_simple
    if arriving[1] is not None:
        to_values = np.where(broadcast_to(arriving[1], g.shape)[..., :1, :], to_values, 0)
    inner = np.where(eye(a), to_values, 0)
    if used is not None:
        gv = g[..., 1:, :]
        across = gv - v * (v * gv).sum(axis=-2, keepdims=True)  # a unit vector cannot grow
        inner = np.where(used & ~eye(a), flipped(v) @ across / gaps, inner)
    return [(solve(flipped(v), inner @ flipped(v)), None)]


def _svd(a: np.ndarray) -> np.ndarray:
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return _packed(s, u, flipped(vh))


def _svd_backward(arriving: Masked, out: Array, a: Array) -> list[Masked]:
    g, used = masks.dense(arriving), _used_vectors(arriving)
    rows, columns = a.shape[-2:]
    parts = [np.s_[..., :1, :], np.s_[..., 1 : 1 + rows, :], np.s_[..., 1 + rows :, :]]
    (s, u, v), (gu, gv) = [out[part] for part in parts], [g[part] for part in parts[1:]]
    gradient = _through_values(arriving, s, u, v)
    if used is None:
        return [(gradient, None)]
    left, right = flipped(u) @ gu, flipped(v) @ gv
    together = (left + right) / (2 * _resolved(s - flipped(s), s))
    apart = (left - right) / (2 * _resolved(s + flipped(s), s))
    together, apart = [np.where(used & ~eye(left), x, 0) for x in (together, apart)]
    turned = u @ (together + flipped(together) + apart - flipped(apart)) @ flipped(v)
    # The longer vectors can also tilt out of the space that they span.
    if rows > columns:
        turned = turned + np.where(used, (gu - u @ left) / _resolved(s, s), 0) @ flipped(v)
    if rows < columns:
        turned = turned + u @ flipped(np.where(used, (gv - v @ right) / _resolved(s, s), 0))
    return [(gradient + _if_any(used, turned), None)]


def _completion_backward(g: Array, out: Array, basis: Array, rest: Array) -> list[Array | None]:
    # Two or more such columns could turn among themselves, and how they do is LAPACK's whim.
    return [out @ (flipped(g) @ basis) * (-1 if out.shape[-1] == 1 else np.nan), None]


#: For a symmetric matrix. It is computed `by` the user's own routine, whose signs the vectors keep.
eigh = Routine("eigh", lambda a, by: by(a), _eigh_backward, masked=True)
#: For a matrix whose eigenvalues are real.
eig = Routine("eig", _eig, _eig_backward, masked=True)
#: The values, then U, then V.
svd = Routine("svd", _svd, _svd_backward, masked=True)
#: `rest`, the columns that complete an orthonormal `basis`, made to follow it as it moves.
completion = Routine("completion", lambda basis, rest: np.array(rest), _completion_backward)
