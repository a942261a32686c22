"""Checks that a value from outside the function is still what the trace saw.

A check is a Python expression, so that many can be joined into one quick function.
"""

from __future__ import annotations

import functools
import keyword
import operator
from collections import OrderedDict, deque
from collections.abc import Callable
from types import BuiltinMethodType, MethodType
from typing import Any, NamedTuple

import numpy as np

from glassgrad.core.bits import same_bits
from glassgrad.tracing.speculation import is_strict

#: What a check raises when the thing that it reads has gone, or has become an array.
FAILURES = (AttributeError, LookupError, TypeError, ValueError)

#: In bytes. A smaller array takes next to no time to compare.
LARGE = 65_536

_PLAIN = (str, bytes, int, bool, type(None), range, np.dtype)


class Check(NamedTuple):
    label: str  # what the user calls the value
    template: str  # `{0}` stands for the first operand
    operands: tuple[Any, ...]
    #: The place or the array that it is on, if that could be an input of the code instead.
    subject: Any = None
    #: Puts back what it expects.
    undo: Callable[[], Any] | None = None
    nbytes: int = 0  # of the copies that it keeps
    is_in_library: bool = False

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
        function, name = getattr(value, "__func__", None), getattr(value, "__name__", "")
        return kind, Identity(value.__self__), Identity(function), name
    return Identity(value)


def same(now: Any, then: Any) -> bool:
    return now is then or (type(now) is type(then) and value_key(now) == value_key(then))


def same_items(now: Any, then: tuple[Any, ...]) -> bool:
    return len(now) == len(then) and (
        all(map(operator.is_, now, then)) or all(map(same, now, then))
    )


def same_entries(now: np.ndarray, then: np.ndarray) -> bool:
    if now.dtype.kind in "OT":
        return same_items(now.ravel(), tuple(then.ravel()))
    is_numbers = now.dtype.kind in "fiub" and now.itemsize <= 8
    return same_bits(now, then) if is_numbers else now.tobytes() == then.tobytes()


HELPERS = {x.__name__: x for x in (same, same_items, same_entries, value_key)}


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


def same_error_state() -> Check:
    """NumPy is to raise for the same floating-point errors as now."""

    def strict() -> list[bool]:
        return list(map(is_strict, np.geterr().values()))

    settings = np._core._ufunc_config._extobj_contextvar.get  # type: ignore[attr-defined]
    return Check(
        "np.errstate", "({0}() is {1} or {2}() == {3})", (settings, settings(), strict, strict())
    )


def attribute_at(name: str) -> str:
    """The expression for an attribute of `{0}`, whose name is `{1}`."""
    return f"{{0}}.{name}" if is_spelled_plainly(name) else "getattr({0}, {1})"


def is_spelled_plainly(name: str) -> bool:
    """Whether `x.name` is valid Python that reads exactly this name."""
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name)


def unchanged_items(label: str, container: Any) -> Check:
    """Of what it really holds. A subclass, such as a sparse matrix, may show something else."""
    base: Any = next(x for x in (OrderedDict, dict, list, set, deque) if isinstance(container, x))
    is_mapping = isinstance(container, dict)
    views = (base.keys(container), base.values(container)) if is_mapping else (container, ())
    keys, values = map(tuple, views)

    def undo() -> None:
        base.clear(container)
        if is_mapping:
            for pair in zip(keys, values, strict=True):
                base.__setitem__(container, *pair)
        else:
            (base.update if base is set else base.extend)(container, keys)

    template = "same_items({0}, {2})" + " and same_items({1}, {3})" * is_mapping
    return Check(label, template, (*views, keys, values), undo=undo)


def unchanged_contents(label: str, array: np.ndarray) -> Check:
    """A read-only array is compared too: it can be unlocked, or changed through an older view."""
    plain = array.view(np.ndarray)
    if array.flags.forc and array.dtype.kind not in "OT" and not array.dtype.hasobject:
        # A bytearray compares with any buffer by `memcmp`, without a copy.
        live = plain.ravel("K").view(np.uint8)
        memory = bytearray(live.data)
        copy = np.frombuffer(memory, np.uint8)
        template, operands = "{0} == {1}", (memory, live.data)
    else:
        live, copy = plain, plain.copy()
        template, operands = "same_entries({0}, {1})", (live, copy)  # type: ignore[assignment]
    undo = functools.partial(np.copyto, live, copy) if live.flags.writeable else None
    return Check(label, template, operands, array, undo, array.nbytes)
