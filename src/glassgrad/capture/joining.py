"""Joining arrays and cutting them apart."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from glassgrad import ops
from glassgrad.core.dispatch import implements
from glassgrad.core.primitive import Array
from glassgrad.tracing import as_array, promoted


@implements(np.concatenate)
def concatenate(arrays: Sequence[Any], axis: int | None = 0, *, dtype: Any = None) -> Array:
    pieces = promoted(*arrays)
    if dtype is not None:
        pieces = [ops.cast_to(piece, np.dtype(dtype)) for piece in pieces]
    if axis is None:
        pieces, axis = [ops.reshape_to(piece, (piece.size,)) for piece in pieces], 0
    if pieces[0].ndim == 0:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    return ops.concatenate(*pieces, axis=normalize_axis_index(axis, pieces[0].ndim))


@implements(np.stack)
def stack(arrays: Sequence[Any], axis: int = 0, *, dtype: Any = None) -> Array:
    pieces = [as_array(array) for array in arrays]
    shape = pieces[0].shape
    if any(piece.shape != shape for piece in pieces):
        raise ValueError("all input arrays must have the same shape")
    axis = normalize_axis_index(axis, len(shape) + 1)
    expanded = (*shape[:axis], 1, *shape[axis:])
    return concatenate([ops.reshape(piece, shape=expanded) for piece in pieces], axis, dtype=dtype)


@implements(np.hstack)
def hstack(tup: Sequence[Any], *, dtype: Any = None) -> Array:
    pieces = [np.atleast_1d(as_array(piece)) for piece in tup]
    return concatenate(pieces, 0 if pieces[0].ndim == 1 else 1, dtype=dtype)


@implements(np.vstack)
def vstack(tup: Sequence[Any], *, dtype: Any = None) -> Array:
    return concatenate([np.atleast_2d(as_array(piece)) for piece in tup], 0, dtype=dtype)


@implements(np.dstack)
def dstack(tup: Sequence[Any]) -> Array:
    return concatenate([np.atleast_3d(as_array(piece)) for piece in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Sequence[Any]) -> Array:
    pieces = [as_array(piece) for piece in tup]
    return concatenate([x if x.ndim > 1 else ops.reshape(x, shape=(x.size, 1)) for x in pieces], 1)


@implements(np.append)
def append(arr: Any, values: Any, axis: int | None = None) -> Array:
    return concatenate([arr, values], axis)


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """An index that applies to one axis, which is not negative."""
    return (*[slice(None)] * axis, index)


@implements(np.array_split, aliases=True)
def array_split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    axis = normalize_axis_index(axis, ary.ndim)
    if np.iterable(indices_or_sections):
        cuts = [0, *map(int, indices_or_sections), None]
    else:
        parts = np.array_split(np.broadcast_to(0, ary.shape[axis]), int(indices_or_sections))
        cuts = [0, *itertools.accumulate(map(len, parts))]
    return [ary[along(axis, slice(*ends))] for ends in itertools.pairwise(cuts)]


@implements(np.split, aliases=True)
def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    if not np.iterable(indices_or_sections) and ary.shape[axis] % int(indices_or_sections):
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


@implements(np.vsplit, aliases=True)
def vsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, 0)


@implements(np.hsplit, aliases=True)
def hsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, 1 if ary.ndim > 1 else 0)


@implements(np.dsplit, aliases=True)
def dsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, 2)
