"""What is noted when a twin reads an attribute or an item of something from outside."""

from __future__ import annotations

from collections.abc import Hashable
from types import (
    BuiltinMethodType,
    FunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from glassgrad.core.authors import class_member, is_users, is_users_class
from glassgrad.surface.optional import is_table
from glassgrad.twins.blocks.places import UNBOUND, Item
from glassgrad.twins.blocks.state import give_up
from glassgrad.twins.outside import generators
from glassgrad.twins.outside.checks import Check
from glassgrad.twins.outside.settings import has_settings
from glassgrad.twins.outside.walking import unchanged_table
from glassgrad.twins.outside.world import World

_METHODS = (FunctionType, MethodDescriptorType, classmethod, staticmethod, BuiltinMethodType)
_RAW_MEMORY = ("flat", "data", "ctypes", "__array_interface__")


def note_attribute(owner: Any, name: str, world: World) -> None:
    reads = world.reads
    if type(owner) is super:
        kinds: Any = owner.__self_class__.__mro__  # type: ignore[attr-defined]
        for kind in filter(is_users_class, kinds):
            reads.stored(kind, name)
    elif isinstance(owner, ModuleType):
        reads.mark(vars(owner), owner.__name__)
        if name in vars(owner) or "__getattr__" not in vars(owner):
            reads.place(Item(vars(owner), name), f"{owner.__name__}.{name}")
        elif is_users(vars(owner)["__getattr__"]):
            world.walk(vars(owner)["__getattr__"])
    elif type(owner) is np.ndarray:
        if name in _RAW_MEMORY:
            reads.consume(owner)
        elif name in ("shape", "size", "ndim") and id(owner) in reads.labels:
            check = Check(reads.label(owner), "{0}.shape == {1}", (owner, owner.shape))
            reads.add(("shape", id(owner)), check)
    elif isinstance(owner, type):
        reads.member(owner, name)
    elif name == "__dict__":
        if reads.is_outside(owner):
            reads.mark(vars(owner), reads.label(owner))
    else:
        _of_instance(owner, name, world)


def _of_instance(owner: Any, name: str, world: World) -> None:
    reads, kind = world.reads, type(owner)
    member, is_outside = class_member(kind, name), reads.is_outside(owner)
    own = getattr(owner, "__dict__", None) if kind.__dictoffset__ or is_outside else None
    takes_over = hasattr(type(member), "__set__") and hasattr(type(member), "__get__")
    if type(member) is MemberDescriptorType or (own and name in own and not takes_over):
        if is_outside:
            reads.stored(owner, name)
        return
    reads.member(kind, name)
    if not is_outside:
        return
    if is_table(owner) and member is None and owner.ndim == 2 and name in owner.columns:
        _column(owner, name, world)
        return
    if own is not None and not takes_over and (member is None or is_users_class(kind)):
        reads.stored(owner, name)
    reads.kind(owner)
    if name == "attrs" and is_table(owner):
        reads.stored(owner, "_attrs")
        return
    if not _is_followed(kind, name, member):
        if generators.is_generator(owner):
            give_up("it looks into a random number generator", "Only draw from it.")
        world.walk(owner)


def _is_followed(kind: type, name: str, member: Any) -> bool:
    """Whether all else that the attribute depends on will come through hooks."""
    if type(kind.__getattribute__) is FunctionType:
        return False
    if member is None:
        fallback = class_member(kind, "__getattr__")
        return fallback is None or is_users(fallback)
    getter = getattr(member, "fget", None) or getattr(member, "func", None)
    if is_users(getter) or is_users(class_member(type(member), "__get__")):
        return True
    is_field = type(member).__name__ == "_tuplegetter" or name == "__class__"
    is_method = isinstance(member, _METHODS) or (
        callable(member) and not hasattr(member, "__set__")
    )
    return is_field or is_method or not hasattr(type(member), "__get__")


def is_computed_by_library(owner: Any, name: str) -> bool:
    kind = type(owner)
    return has_settings(kind) and not _is_followed(kind, name, class_member(kind, name))


def note_result(owner: Any, name: str, value: Any, world: World) -> None:
    """What an attribute of something from outside gives may be outside too."""
    is_new = isinstance(value, (MethodType, BuiltinMethodType, np.ndarray)) or is_table(owner)
    if name == "attrs" and is_table(owner):
        world.reads.mark(value, f"{world.reads.label(owner)}.attrs")
    elif not is_new and (isinstance(owner, ModuleType) or name in ("__class__", "__dict__")):
        world.reads.mark(value, name)


def note_item(owner: Any, index: Any, world: World) -> None:
    """For anything but an array of numbers."""
    kind = type(owner)
    is_plain = isinstance(index, Hashable) and not isinstance(index, slice)
    if id(owner) in world.pending:
        world.check_readable(owner)
    if kind is tuple or is_users(class_member(kind, "__getitem__")):
        return
    if is_plain and (kind is list or class_member(kind, "__getitem__") is dict.__getitem__):
        if kind is list and Item(owner, index).get() is UNBOUND:
            world.reads.length(owner)
        else:
            world.reads.item(owner, index)
    elif is_plain and is_table(owner) and owner.ndim == 2 and index in owner.columns:
        _column(owner, index, world)
    else:
        world.look(owner)


def _column(table: Any, name: Any, world: World) -> None:
    if (id(table), name) not in world.reads.checks:
        label = f"{world.reads.label(table)}[{name!r}]"
        check = unchanged_table(label, "{0}[{1}]", (table, name), table[name])
        world.reads.add((id(table), name), check)
