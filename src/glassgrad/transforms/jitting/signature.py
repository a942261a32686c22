"""What must stay the same about the arguments for compiled code to serve them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from glassgrad.core.tree import Static, Structure
from glassgrad.transforms.jitting.checks import value_key


def signature_of(structure: Structure, leaves: Sequence[Any]) -> Hashable:
    return _structure_key(structure), tuple(map(_leaf_key, leaves))


def _structure_key(structure: Structure) -> Hashable:
    if structure is None:
        return None
    if isinstance(structure, Static):
        return (value_key(structure.value, containers=True),)
    children = tuple(map(_structure_key, structure.children))
    return structure.type, structure.keys, children, structure.default_factory


def _leaf_key(leaf: Any) -> Hashable:
    """Strides count, since they decide whether `reshape` gives a view or a copy."""
    if not isinstance(leaf, np.ndarray):
        return type(leaf)
    return type(leaf), leaf.shape, leaf.dtype, is_direct(leaf) or leaf.strides


def is_direct(array: np.ndarray) -> bool:
    """Whether native code can read the array where it lies."""
    flags = array.flags
    return (
        type(array) is np.ndarray and flags.c_contiguous and flags.aligned and array.dtype.isnative
    )


def made_direct(array: np.ndarray) -> np.ndarray:
    return np.require(np.asarray(array), array.dtype.newbyteorder("="), ("C", "A"))


def private_copy(leaf: Any) -> Any:
    """A copy with the same strides, so that the same operations give views of it."""
    if not isinstance(leaf, np.ndarray):
        return leaf
    if leaf.flags.forc or 0 in leaf.strides:
        return np.array(leaf, order="K")
    reaches = [stride * (n - 1) for stride, n in zip(leaf.strides, leaf.shape, strict=True)]
    memory = np.empty(sum(map(abs, reaches)) + leaf.itemsize, np.uint8)
    start = -sum(reach for reach in reaches if reach < 0)
    copy = np.ndarray(leaf.shape, leaf.dtype, memory, start, leaf.strides)
    copy[...] = leaf
    return copy
