"""Arrays become handles, so that traced values can be written into them, and turn back.

    fresh(array) ──> handle ──> plain(handle)      when a library is given it
                        └─────> the array again    when the trace ends, wherever a twin stored it

Only an array that nothing else refers to becomes a handle, so no other code can miss a write.
"""

from __future__ import annotations

import sys
import threading
from collections import deque
from collections.abc import Callable
from types import CellType
from typing import Any, NoReturn

import numpy as np

from glassgrad.core.errors import TraceError
from glassgrad.tracing import Tracer, handle, is_traced, open_tape
from glassgrad.tracing.views import View

TRACERS = frozenset({Tracer, View})
_CONTAINERS = frozenset({list, tuple, dict, deque})
_MAY_HOLD = TRACERS | _CONTAINERS
# No array has more axes than this. It also ends the search of a list that holds itself.
_DEEPEST = 64


def _references(value: Any) -> int:
    return sys.getrefcount(value)


def _base_references(value: np.ndarray) -> int:
    return sys.getrefcount(value.base)


# Measured, since interpreters differ in how many references a call itself adds.
_ALONE = _references(np.empty(0))
_BASE_ALONE = _base_references(np.empty(1)[:])


def fresh(value: Any) -> Any:
    """A handle for a new float array. Anything else, and memory that others own, stays as it is."""
    if type(value) is not np.ndarray or sys.getrefcount(value) != _ALONE:
        return value
    if value.dtype.kind != "f" or not value.dtype.isnative or not value.flags.writeable:
        return value
    if value.base is None:
        return handle(value) if value.flags.owndata else value
    # As in `np.arange(6.0).reshape(2, 3)`, where only this view keeps the memory alive.
    is_private = type(value.base) is np.ndarray and value.base.flags.owndata
    if is_private and value.base.size == value.size and _base_references(value) == _BASE_ALONE:
        return handle(value)
    return value


def each_fresh(result: Any) -> Any:
    """`fresh` for the arrays in a new tuple, which `X, Y = np.meshgrid(x, y)` unpacks."""
    if type(result) is not tuple:
        return result
    items = list(result)
    del result
    return tuple([fresh(items.pop(0)) for _ in range(len(items))])


def any_tracer(x: Any, test: Callable[[Any], bool] | None = None, depth: int = 0) -> bool:
    """Whether x is or holds a tracer, or one that passes `test`."""
    kind = type(x)
    if kind in TRACERS:
        return test is None or test(x)
    if kind not in _CONTAINERS or depth > _DEEPEST:
        return False
    items = x.values() if kind is dict else x
    if _MAY_HOLD.isdisjoint(map(type, items)):
        return False
    for item in items:  # noqa: SIM110 (a generator would double the cost of a NumPy call)
        if any_tracer(item, test, depth + 1):
            return True
    return False


def replace_tracers(x: Any, change: Callable[[Any], Any], depth: int = 0) -> Any:
    """x with `change` applied to each tracer. Containers that hold none keep their identity."""
    kind = type(x)
    if kind in TRACERS:
        return change(x)
    if not any_tracer(x, None, depth):
        return x
    if kind is dict:
        return {key: replace_tracers(item, change, depth + 1) for key, item in x.items()}
    return kind([replace_tracers(item, change, depth + 1) for item in x])


def plain(x: Any) -> Any:
    """x with the real array, not a copy, in place of each handle that holds no traced data."""
    return replace_tracers(x, _unwrapped)


def values(x: Any) -> Any:
    """x with the value in place of every tracer, for code that only shows it."""
    return replace_tracers(x, _shown)


def is_handle(x: Any) -> bool:
    return type(x) in TRACERS and x.tape is None


def _unwrapped(x: Tracer) -> Any:
    return x.value if x.tape is None else x


def _shown(x: Tracer) -> Any:
    return x.value.copy() if is_traced(x) and isinstance(x.value, np.ndarray) else x.value


def refuse(error: TraceError) -> NoReturn:
    """Raise now, and again when the trace ends in case the user's code swallows it."""
    open_tape().refuse(error)


# Handles in places that may outlive the trace


class _Thread(threading.local):
    #: Objects with the name of an attribute, and containers with a key or None, by their ids.
    places: dict[tuple[int, Any], Any] | None = None


_thread = _Thread()


def note_store(owner: Any, name: str | None, value: Any) -> None:
    """A twin has put `value` in a container, or in an attribute or variable of that `name`."""
    if type(value) in _MAY_HOLD and _thread.places is not None and any_tracer(value, is_handle):
        _thread.places[id(owner), name] = owner


def note_variable(reader: Any) -> None:
    """A twin has assigned to the global or nonlocal variable that `reader` returns."""
    if reader.__closure__:
        note_store(reader.__closure__[0], "cell_contents", reader())
    else:
        note_store(reader.__globals__, reader.__code__.co_names[0], reader())


def start_lending() -> bool:
    """Says whether this call is the outermost, and so must `take_back` when it ends."""
    is_outermost = _thread.places is None
    if is_outermost:
        _thread.places = {}
    return is_outermost


def take_back() -> None:
    """Put the real array wherever a twin stored a handle that still holds no traced data."""
    places, _thread.places = _thread.places or {}, None
    for (_, name), owner in places.items():
        if name is None:
            _restored(owner)
        elif type(owner) is dict:
            if name in owner:
                owner[name] = _restored(owner[name])
        elif name in getattr(owner, "__dict__", ()) and not isinstance(owner, type):
            vars(owner)[name] = _restored(vars(owner)[name])
        elif type(owner) is CellType or isinstance(owner, type) or hasattr(owner, "__slots__"):
            _restore_attribute(owner, name)


def _restore_attribute(owner: Any, name: str) -> None:
    try:
        value = getattr(owner, name)
    except (AttributeError, ValueError):  # deleted since
        return
    if (restored := _restored(value)) is not value:
        (setattr if isinstance(owner, type) else object.__setattr__)(owner, name, restored)


def _restored(x: Any, depth: int = 0) -> Any:
    """As `plain`, but lists and dicts change in place, since the user holds them."""
    if not isinstance(x, (list, dict, deque)):
        return plain(x)
    items = list(x.values()) if isinstance(x, dict) else x
    if depth <= _DEEPEST and not _MAY_HOLD.isdisjoint(map(type, items)):
        for key, item in list(x.items() if isinstance(x, dict) else enumerate(x)):
            if type(item) in _MAY_HOLD and (restored := _restored(item, depth + 1)) is not item:
                x[key] = restored
    return x
