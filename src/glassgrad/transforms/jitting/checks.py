"""Checks that a value from outside the function is still what the trace saw.

A check is a Python expression, so that many can be joined into one quick function.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping
from types import BuiltinMethodType, MethodType
from typing import Any, NamedTuple

import numpy as np

#: Larger arrays are only sampled, or checking them would cost as much as using them.
LARGEST_ARRAY_COMPARED = 65_536  # bytes
_SAMPLES = 64

#: What a check raises when the thing that it reads has gone, or has become an array.
FAILURES = (AttributeError, LookupError, TypeError, ValueError)

_PLAIN = (str, bytes, int, bool, type(None), range, np.dtype)


class Check(NamedTuple):
    label: str  # what the user calls the value
    template: str  # `{0}` stands for the first operand
    operands: tuple[Any, ...]
    array: np.ndarray | None = None  # set if the check compares this array's contents

    def as_function(self) -> Callable[[], Any]:
        """It may raise one of `FAILURES`."""
        return functools.partial(_test(self.template, len(self.operands)), *self.operands)

    def holds(self) -> bool:
        try:
            return bool(self.as_function()())
        except FAILURES:
            return False


@functools.cache
def _test(template: str, count: int) -> Callable[..., Any]:
    names = [f"x{position}" for position in range(count)]
    return eval(f"lambda {', '.join(names)}: {template.format(*names)}", dict(HELPERS))


class Identity:
    """Stands for one object, whatever its own `==` and `hash` do."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other.value is self.value


def value_key(value: Any, containers: bool = False) -> Any:
    """Equal for values that no code can tell apart, so not for 1 and 1.0, or 0.0 and -0.0.

    With `containers`, lists, dicts and sets count by what they hold now.
    """
    kind = type(value)
    if kind is float or kind is complex or isinstance(value, (np.number, np.bool_)):
        return kind, np.asarray(value).tobytes()
    if kind in _PLAIN or isinstance(value, np.dtype):
        return kind, value
    if isinstance(value, tuple) or (containers and kind is list):
        return kind, *[value_key(item, containers) for item in value]
    if kind is slice:
        return kind, value_key((value.start, value.stop, value.step))
    if kind is frozenset or (containers and kind is set):
        return kind, frozenset(map(value_key, value))
    if containers and kind is dict:
        return kind, value_key(tuple(value.items()), containers)
    if kind is MethodType or kind is BuiltinMethodType:  # These are made anew on each lookup.
        return (
            kind,
            Identity(value.__self__),
            Identity(getattr(value, "__func__", None)),
            _name(value),
        )
    return Identity(value)


def _name(method: Any) -> str:
    return getattr(method, "__name__", "")


def same(now: Any, then: Any) -> bool:
    return now is then or (type(now) is type(then) and value_key(now) == value_key(then))


def same_items(now: Any, then: tuple[Any, ...]) -> bool:
    return len(now) == len(then) and (
        all(map(operator.is_, now, then)) or all(map(same, now, then))
    )


HELPERS = {"same": same, "same_items": same_items, "value_key": value_key}


def unchanged(label: str, place: str, owners: tuple[Any, ...], value: Any) -> Check:
    """`place`, an expression in the `owners`, still gives this object or an equal number."""
    then = f"{{{len(owners)}}}"
    if isinstance(value, (MethodType, BuiltinMethodType)):
        template = f"({place} == {then}) is True"
    elif isinstance(value_key(value), Identity):
        template = f"{place} is {then}"
    else:
        template = f"({place} is {then} or same({place}, {then}))"
    return Check(label, template, (*owners, value))


def unchanged_items(label: str, container: Any) -> Check:
    if isinstance(container, Mapping):
        template = "same_items({0}, {1}) and same_items({0}.values(), {2})"
        return Check(label, template, (container, tuple(container), tuple(container.values())))
    return Check(label, "same_items({0}, {1})", (container, tuple(container)))


def unchanged_contents(label: str, array: np.ndarray) -> Check:
    part = array
    if array.nbytes > LARGEST_ARRAY_COMPARED:
        each_axis = round(_SAMPLES ** (1 / max(1, sum(n > 1 for n in array.shape))))
        part = array[tuple([slice(None, None, max(1, n // each_axis)) for n in array.shape])]
    elif type(array) is np.ndarray and array.flags.forc and not array.dtype.hasobject:
        # A bytearray compares with any buffer by `memcmp`, without a copy.
        live = array.ravel("K").view(np.uint8).data
        return Check(label, "{0} == {1}", (bytearray(live), live), array)
    return Check(label, "{0}.tobytes() == {1}", (part, part.tobytes()), array)
