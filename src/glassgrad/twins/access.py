"""Attributes and items in a twin.

A store, as in `a.name = v`, goes through a stand-in for `a`. The stand-in lives for that one step,
and it lets the store stay where Python allows any target: in a tuple, a `for` or a `with`.
"""

from __future__ import annotations

import contextlib
import functools
import gc
from collections import deque
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, MethodDescriptorType
from typing import Any

import numpy as np

from glassgrad.core.authors import class_member, is_librarys
from glassgrad.core.dispatch import WRAPPERS
from glassgrad.core.errors import trace_error
from glassgrad.core.ownership import read_only
from glassgrad.surface import optional
from glassgrad.surface.numpy import constructors
from glassgrad.surface.optional import is_table, tables
from glassgrad.surface.python.callables import Call
from glassgrad.tracing import (
    Tracer,
    adoption,
    advice,
    concrete,
    detached,
    indexing,
    is_active,
    is_traced,
    open_tape,
)
from glassgrad.tracing.handles import (
    NO_USER_CODE,
    TRACERS,
    any_tracer,
    fresh,
    plain,
    refuse,
    replace_tracers,
    unwrapped,
)
from glassgrad.tracing.speculation import NotARegion
from glassgrad.tracing.stores import note_store
from glassgrad.tracing.views import View, rebind
from glassgrad.tracing.writes import must_record_writes
from glassgrad.twins import protocols
from glassgrad.twins.following import method_for, reaches, users_method, version
from glassgrad.twins.parsing import note_key

_BUILT_IN = frozenset({list, tuple, dict, str, range, deque, zip, enumerate})
_PLAIN_MEMBERS = {FunctionType, MemberDescriptorType, MethodDescriptorType, float, int}
#: No array has these. `getattr(x, "value", x)` is how much code takes off units.
_TRACERS_OWN = frozenset(dir(View)) - {*dir(np.ndarray), *dir(float)}
_NUMBERS = frozenset({float, int, np.float64})


# Attributes


def attributes(owner: Any, name: str) -> Any:
    """`owner`, to read `name` from; or a stand-in, if that would run the user's code."""
    kind = type(owner)
    if kind in NO_USER_CODE:
        return owner.value if name in _TRACERS_OWN and kind in TRACERS else owner
    member = class_member(kind, name)
    if member is None:  # only the stand-in learns how Python spells a private name
        is_computed = name.startswith("__") or kind is super or class_member(kind, "__getattr__")
        return attribute_target(owner) if is_computed else owner
    return owner if type(member) in _PLAIN_MEMBERS else attribute_target(owner)


def get_attribute(owner: Any, name: str) -> Any:
    if type(owner) in TRACERS:
        return getattr(attributes(owner, name), name)
    if type(owner) is super:
        return _inherited(owner, name)
    fallback = class_member(type(owner), "__getattr__")
    if fallback is None:
        return _found(owner, name, getattr)
    with contextlib.suppress(AttributeError):
        return _found(owner, name, type(owner).__getattribute__)
    return (version(fallback, owner) or fallback).__get__(owner)(name)


def _inherited(proxy: Any, name: str) -> Any:
    owner, bases = proxy.__self__, proxy.__self_class__.__mro__
    later = [vars(base) for base in bases[bases.index(proxy.__thisclass__) + 1 :]]
    member = next((members[name] for members in later if name in members), None)
    if isinstance(member, property) and not isinstance(owner, type):
        return (version(member.fget, owner) or member.__get__)(owner)
    return getattr(proxy, name)


def _found(owner: Any, name: str, otherwise: Any) -> Any:
    member = class_member(type(owner), name)
    if name == "values" and type(owner) in WRAPPERS and any_tracer(owner):
        return unwrapped(owner)
    if name == "T" and is_table(owner) and any_tracer(owner):
        return tables().call(owner.transpose, (), {})
    if name in ("dtype", "dtypes") and is_table(owner) and any_tracer(owner):
        return getattr(WRAPPERS[type(owner)].shown(owner), name)
    if type(member) is GetSetDescriptorType and name == "flat" and adoption.is_adopted(owner):
        return adoption.bare(owner).flat
    is_own = name in getattr(owner, "__dict__", ()) and not hasattr(type(member), "__set__")
    if member is None or is_own or type(member) in _PLAIN_MEMBERS:
        return otherwise(owner, name)
    if type(member) is functools.cached_property:
        if getter := version(member.func, owner):
            value = vars(owner)[name] = fresh(getter(owner))
            note_store(owner, name, value)
            return value
    elif getter := method_for(member, "__get__", owner):
        return getter(member, owner, type(owner))
    elif isinstance(member, property) and (getter := version(member.fget, owner)):
        return adoption.resolved(getter(owner)) if adoption.ADOPTERS else getter(owner)
    return otherwise(owner, name)


def set_attribute(owner: Any, name: str, value: Any) -> None:
    if setter := method_for(owner, "__setattr__", value):
        setter(owner, name, value)
    else:
        store_attribute(owner, name, value, setattr)


def store_attribute(owner: Any, name: str, value: Any, store: Any = object.__setattr__) -> None:
    """What `object.__setattr__` does."""
    member = class_member(type(owner), name)
    if setter := method_for(member, "__set__", owner, value):
        setter(member, owner, value)
    elif isinstance(member, property) and (setter := version(member.fset, owner, value)):
        setter(owner, value)
    elif type(owner) in TRACERS and name in ("shape", "dtype"):
        _change_form(owner, name, value)
    elif isinstance(owner, np.ndarray) and type(member) is GetSetDescriptorType:
        if name in ("real", "imag", "flat") and _is_for_tracer(owner, value):
            getattr(adoption.adopt(owner), name)[:] = value
        else:
            store(owner, name, plain(value))
    elif not is_librarys(owner):
        store(owner, name, value)
    elif name == "data" and optional.is_sparse(owner) and _needs_tracing(value):
        optional.sparse().set_data(owner, value)
    elif is_table(owner) and name in getattr(owner, "columns", ()):
        set_item(owner, name, value)
    elif isinstance(owner, np.ndarray) and type(value) in TRACERS and value.dtype.kind == "b":
        store(owner, name, np.array(concrete(value))[()] if is_traced(value) else value.value)
    else:
        store(owner, name, plain(value))
    note_store(owner, name, value)


def _change_form(x: Tracer, name: str, value: Any) -> None:
    """Views hold the steps from their base, so only an array that has none may change."""
    if name == "shape" and x.shape == np.empty(x.shape, "V0").reshape(value).shape:
        return
    if name == "dtype" or type(x) is View or any(type(y) is View for y in gc.get_referrers(x)):
        problem = f"The {name} of an array that shares its memory cannot be changed in place."
        refuse(trace_error(problem, "Write `a = a.reshape(shape)` or `a = a.astype(dtype)`."))
    if x.node is None and not must_record_writes(x, open_tape()):
        x.value = x.value.reshape(value).copy()
    elif open_tape().speculation:
        raise NotARegion("it changes an array's shape in place", "Write `a = a.reshape(shape)`.")
    else:
        rebind(x, detached(x.reshape(value)))


def _is_for_tracer(array: np.ndarray, value: Any) -> bool:
    """Whether a write of this value must go to a tracer that stands for the array."""
    is_floats = array.dtype.kind in "fc"
    return is_floats and (any_tracer(value, is_traced) or reaches((array, value), is_active))


def attribute_hook(get: Call, store: Call) -> type:
    """A class of stand-ins, whose attributes are read and stored by these."""

    class Attributes:
        __slots__ = ("owner",)

        def __init__(self, owner: Any) -> None:
            slot.__set__(self, owner)

        def __getattribute__(self, name: str) -> Any:
            return get(slot.__get__(self), name)

        def __setattr__(self, name: str, value: Any) -> None:
            store(slot.__get__(self), name, value)

    slot = vars(Attributes)["owner"]
    return Attributes


attribute_target = attribute_hook(get_attribute, set_attribute)


# Items


def item(owner: Any, index: Any) -> Any:
    """`owner[index]`."""
    kind = type(owner)
    if kind in TRACERS:
        return owner.value[index] if _is_plain_entry(owner, index) else indexing.read(owner, index)
    if isinstance(owner, dict):
        note_key(index)
    if kind in _BUILT_IN:
        return owner[index]
    if kind is np.ndarray:
        if type(index) is int or not any_tracer(_parts(index)):
            return owner[index]
        return _gathered(owner, index)
    if method := method_for(owner, "__getitem__", index):
        return method(owner, index)
    if isinstance(owner, np.ndarray) and adoption.is_adopted(owner):
        return protocols.base_method("__getitem__", lambda g: g, owner, index)
    if (owner is np.r_ or owner is np.c_) and any_tracer(_parts(index), is_traced):
        return constructors.joined(owner, index)
    return owner[_index_for(owner, index)]


def _index_for(owner: Any, index: Any) -> Any:
    """A library would take a traced integer or mask for a label or a sequence."""
    if not is_librarys(owner):
        return plain(index)
    return replace_tracers(index, lambda x: x if is_active(x) else concrete(x))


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
    is_numbers = array.dtype.kind in "fiubc" and array.dtype.isnative
    if not is_numbers or not any_tracer(_parts(index), lambda x: is_traced(x) and x.tape.replays):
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
            and not must_record_writes(owner, open_tape())
        ):
            owner.value[index] = value
        else:
            indexing.write(owner, index, value if is_traced(owner) else plain(value))
    elif kind not in _BUILT_IN and (method := _setter(owner, index, value)):
        method(owner, index, value)
    elif isinstance(owner, np.ndarray) and kind.__setitem__ is np.ndarray.__setitem__:
        write(owner, index, value)
    elif kind not in _BUILT_IN and optional.is_sparse(owner) and _needs_tracing(value):
        optional.sparse().taken_over(owner)[index] = value
    elif isinstance(owner, (list, dict, deque)):
        owner[index] = value
        note_store(owner, None, value)
    elif is_table(getattr(owner, "obj", owner)) and any_tracer(value, is_traced):  # or `df.loc`
        tables().store(owner, _index_for(owner, index), value)
    else:
        owner[_index_for(owner, index)] = plain(value)


def _setter(owner: Any, index: Any, value: Any) -> Any:
    if optional.is_sparse(owner):
        return users_method(type(owner), "__setitem__")
    return method_for(owner, "__setitem__", index, value)


def write(array: np.ndarray, index: Any, value: Any) -> None:
    """What `np.ndarray.__setitem__` does."""
    if array.dtype.kind != "O" and protocols.is_subclass(value):
        value = adoption.bare(value)
    if _is_for_tracer(array, value):
        indexing.write(adoption.adopt(array), adoption.bare(index), value)
        return
    if array.dtype.names and any_tracer(value, is_active):
        refuse(trace_error("A structured array cannot be traced.", "Use a dict of arrays."))
    is_whole = type(value) in TRACERS and array.dtype.kind != "O" and value.ndim > 0
    if is_whole and is_active(value):
        refuse(advice.plain_array_error(array))
    np.ndarray.__setitem__(array, plain(index), concrete(value) if is_whole else value)


def _needs_tracing(value: Any) -> bool:
    return any_tracer(value, is_traced) or optional.is_traced_matrix(value)


def item_hook(store: Call) -> type:
    """A class of stand-ins, whose items are stored by this."""

    class Items:
        __slots__ = ("owner",)

        def __init__(self, owner: Any) -> None:
            self.owner = owner

        def __setitem__(self, index: Any, value: Any) -> None:
            store(self.owner, index, value)

    return Items


item_target = item_hook(set_item)
