"""Where Python itself calls the user's methods or tests a type: loops and `match`."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from glassgrad.capture.twins.authors import NO_USER_CODE, users_method
from glassgrad.capture.twins.handles import TRACERS

# Iteration


def each(owner: Any) -> Any:
    """What to loop over in place of `owner`."""
    start = None if type(owner) in NO_USER_CODE else users_method(type(owner), "__iter__")
    if start is None:
        return owner
    iterator = start(owner)
    step = users_method(type(iterator), "__next__")
    return iterator if step is None else _stepped(iterator, step)


def _stepped(iterator: Any, step: Any) -> Iterator[Any]:
    while True:
        try:
            value = step(iterator)
        except StopIteration:
            return
        yield value


# Patterns


def pattern_class(kind: Any) -> Any:
    """What `case kind():` should test against, so that a tracer matches as its value would."""
    if not any(issubclass(number, kind) for number in _STANDS_FOR):
        return kind
    return _matcher(kind)


_STANDS_FOR = (np.ndarray, float, int, bool, np.float64, np.float32, np.int64, np.bool_)


@functools.cache
def _matcher(kind: type) -> type:
    class Matches(type):
        def __instancecheck__(cls, x: Any) -> bool:
            return isinstance(x.value if type(x) in TRACERS else x, kind)

    return Matches(kind.__name__, (float,), {})  # as with `float`, `case kind(v)` binds the subject
