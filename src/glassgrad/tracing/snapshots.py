"""Frozen copies of plain arrays, which may be refilled after a trace has used them."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from glassgrad.core.bits import same_bits
from glassgrad.core.ownership import owner_of

_ALWAYS_COPY = 1 << 16  # bytes
_VIEWS_REMEMBERED = 4

# Large data seldom changes, and comparing is cheaper than copying. So its last copy is kept for as
# long as it lives: by id of the owning array, then by the part of it that was viewed.
_copies: dict[int, dict[tuple[Any, ...], np.ndarray]] = {}


def snapshot(array: np.ndarray) -> np.ndarray:
    """A read-only array with the contents that `array` has now."""
    if array.nbytes <= _ALWAYS_COPY or array.itemsize > 8 or not array.dtype.isnative:
        return _frozen_copy(array)
    owner = owner_of(array)
    views = _copies.get(id(owner))
    if views is None:
        views = _copies[id(owner)] = {}
        weakref.finalize(owner, _copies.pop, id(owner), None)
    key = (array.ctypes.data, array.shape, array.strides, array.dtype)
    copy = views.get(key)
    # A bytearray compares with other memory in one pass, and with no array of truth values.
    memory = array.ravel("K").data if array.flags.forc else None
    if copy is None or not (copy.base == memory if memory else same_bits(copy, array)):
        if len(views) >= _VIEWS_REMEMBERED:
            views.clear()
        if memory:
            copy = np.ndarray(array.shape, array.dtype, bytearray(memory), strides=array.strides)
            copy.setflags(write=False)
        else:
            copy = _frozen_copy(array)
        views[key] = copy
    return copy


def _frozen_copy(array: np.ndarray) -> np.ndarray:
    copy = np.array(array, None if array.dtype.isnative else array.dtype.newbyteorder("="))
    copy.setflags(write=False)
    return copy
