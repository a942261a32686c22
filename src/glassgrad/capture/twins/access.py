"""Attributes, items and iteration in a twin.

A store, as in `a.name = v`, goes through a stand-in for `a`. The stand-in lives for that one step,
and it lets the store stay where Python allows any target: in a tuple, a `for` or a `with`.
"""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Iterator
from types import FunctionType, MemberDescriptorType, MethodDescriptorType, ModuleType
from typing import Any

import numpy as np

from glassgrad.capture.twins import constructors
from glassgrad.capture.twins.authors import (
    LIBRARIES,
    class_member,
    is_users,
    package_of,
    users_method,
)
from glassgrad.capture.twins.handles import TRACERS, any_tracer, fresh, note_store, plain, refuse
from glassgrad.capture.twins.making import twin_of
from glassgrad.core.ownership import read_only
from glassgrad.tracing import Tracer, advice, concrete, indexing, is_active, is_traced
from glassgrad.tracing.views import View

_BUILT_IN = frozenset({list, tuple, dict, str, range, deque, zip, enumerate})
_NO_USER_CODE = _BUILT_IN | TRACERS | {np.ndarray, np.float64, ModuleType, type}
_PLAIN_MEMBERS = {FunctionType, MemberDescriptorType, MethodDescriptorType, float, int}
_NUMBERS = frozenset({float, int, np.float64})


def _is_librarys(x: Any) -> bool:
    package = package_of(type(x))
    return package in LIBRARIES and package != "glassgrad"


# Attributes


def attributes(owner: Any, name: str) -> Any:
    """`owner`, to read `name` from; or a stand-in, if that would run the user's code."""
    kind = type(owner)
    if kind in _NO_USER_CODE:
        return owner
    member = class_member(kind, name)
    if member is None:  # only the stand-in learns how Python spells a private name
        return _Attributes(owner) if name.startswith("__") else owner
    return owner if type(member) in _PLAIN_MEMBERS else _Attributes(owner)


def get_attribute(owner: Any, name: str) -> Any:
    member = class_member(type(owner), name)
    if isinstance(member, property):
        if is_users(getter := member.fget) and not hasattr(type(owner), "__getattr__"):
            return twin_of(getter)(owner)  # type: ignore[arg-type]
    elif member is not None and name not in getattr(owner, "__dict__", ()):
        if type(member) is functools.cached_property and is_users(member.func):
            value = vars(owner)[name] = fresh(twin_of(member.func)(owner))  # type: ignore[arg-type]
            note_store(owner, name, value)
            return value
        if getter := users_method(type(member), "__get__"):
            return getter(member, owner, type(owner))
    return getattr(owner, name)


def set_attribute(owner: Any, name: str, value: Any) -> None:
    kind = type(owner)
    member = class_member(kind, name)
    if setter := users_method(kind, "__setattr__"):
        setter(owner, name, value)
    elif isinstance(member, property) and is_users(member.fset):
        twin_of(member.fset)(owner, value)  # type: ignore[arg-type]
    else:
        setattr(owner, name, plain(value) if any_tracer(value) and _is_librarys(owner) else value)
    note_store(owner, name, value)


class _Attributes:
    __slots__ = ("owner",)

    def __init__(self, owner: Any) -> None:
        _owner.__set__(self, owner)

    def __getattribute__(self, name: str) -> Any:
        return get_attribute(_owner.__get__(self), name)

    def __setattr__(self, name: str, value: Any) -> None:
        set_attribute(_owner.__get__(self), name, value)


_owner = vars(_Attributes)["owner"]
attribute_target = _Attributes


# Items


def item(owner: Any, index: Any) -> Any:
    """`owner[index]`."""
    kind = type(owner)
    if kind in TRACERS:
        return owner.value[index] if _is_plain_entry(owner, index) else indexing.read(owner, index)
    if kind in _BUILT_IN:
        return owner[index]
    if kind is np.ndarray:
        if type(index) is int or not any_tracer(_parts(index)):
            return owner[index]
        return _gathered(owner, index)
    if method := users_method(kind, "__getitem__"):
        return method(owner, index)
    if (owner is np.r_ or owner is np.c_) and any_tracer(_parts(index), is_traced):
        return constructors.joined(owner, index)
    return owner[plain(index)]


def _parts(index: Any) -> list[Any]:
    parts = index if type(index) is tuple else (index,)
    return [(x.start, x.stop, x.step) if type(x) is slice else x for x in parts]


def _is_plain_entry(x: Tracer, index: Any) -> bool:
    """One entry of an untraced handle: a loop that assembles a constant should not be slow."""
    if x.tape is not None or type(x) is View:
        return False
    if type(index) is tuple:
        return len(index) == x.value.ndim and all(type(part) is int for part in index)
    return type(index) is int and x.value.ndim == 1


def _gathered(array: np.ndarray, index: Any) -> Any:
    """A plain array at a traced index. Compiled code gathers, so a new index needs no new trace."""
    if array.dtype.kind not in "fiub" or not array.dtype.isnative:
        return array[plain(index)]
    if not any_tracer(_parts(index), lambda x: is_traced(x) and x.tape.replays):
        return array[plain(index)]
    result = indexing.read(Tracer(None, None, read_only(array)), index)
    if isinstance(result, View):
        result.read_only = True  # a write could not reach the array
    return result


def set_item(owner: Any, index: Any, value: Any) -> None:
    kind = type(owner)
    if kind in TRACERS:
        if (
            type(value) in _NUMBERS
            and _is_plain_entry(owner, index)
            and owner.value.flags.writeable
        ):
            owner.value[index] = value
        else:
            indexing.write(owner, index, value if is_traced(owner) else plain(value))
    elif isinstance(owner, np.ndarray):
        if owner.dtype.kind == "f" and any_tracer(value, is_active):
            refuse(advice.plain_array_error("A traced value"))
        is_whole = type(value) in TRACERS and owner.dtype.kind != "O" and value.ndim > 0
        owner[plain(index)] = concrete(value) if is_whole else value
    elif kind not in _BUILT_IN and (method := users_method(kind, "__setitem__")):
        method(owner, index, value)
    elif isinstance(owner, (list, dict, deque)):
        owner[index] = value
        note_store(owner, None, value)
    else:
        owner[plain(index)] = plain(value)


class _Items:
    __slots__ = ("owner",)

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def __setitem__(self, index: Any, value: Any) -> None:
        set_item(self.owner, index, value)


item_target = _Items


# Iteration


def each(owner: Any) -> Any:
    """What to loop over in place of `owner`."""
    start = None if type(owner) in _NO_USER_CODE else users_method(type(owner), "__iter__")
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
