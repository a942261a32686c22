"""Tells when an array may be overwritten because nothing else can see it."""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import Any

import numpy as np


def _references(holder: Any) -> int:
    return sys.getrefcount(holder.value)


# Measured, since interpreters differ in how many references a call itself adds.
_ALONE = _references(SimpleNamespace(value=np.empty(0)))


def is_sole_holder(holder: Any) -> bool:
    """Whether `holder.value` is a writeable array that nothing else refers to or views."""
    return (
        type(holder.value) is np.ndarray
        and holder.value.base is None
        and holder.value.flags.writeable
        and sys.getrefcount(holder.value) == _ALONE
    )


def read_only(value: Any) -> Any:
    """A view of an array through which it cannot be changed. Scalars pass through."""
    if isinstance(value, np.ndarray):
        value = value.view()
        value.setflags(False)
    return value


def owner_of(array: np.ndarray) -> np.ndarray:
    """The array at the bottom of a chain of views."""
    base = array.base
    while base is not None:  # `as_strided` puts a plain object between a view and its array
        array = base if isinstance(base, np.ndarray) else array
        base = getattr(base, "base", None)
    return array
