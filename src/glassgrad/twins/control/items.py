"""Items and attributes in a twin for `jit`, where an index may be traced and a store undone."""

from __future__ import annotations

import functools
import math
import operator
from collections import defaultdict
from types import MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from glassgrad.core import probing
from glassgrad.core.authors import class_member, is_librarys, is_users_class
from glassgrad.core.inert import Inert
from glassgrad.core.ownership import read_only
from glassgrad.surface.optional import is_table
from glassgrad.tracing import Tracer, concrete, is_traced, traced, value_of
from glassgrad.tracing.handles import NO_USER_CODE, any_tracer, replace_tracers
from glassgrad.tracing.speculation import NotARegion
from glassgrad.twins import access, implicit
from glassgrad.twins.blocks import (
    converting,
    integers,
    lists,
    masks,
    purity,
    records,
    slices,
    spans,
)
from glassgrad.twins.blocks.choices import Choice, settled
from glassgrad.twins.blocks.lists import Rows
from glassgrad.twins.blocks.places import Attribute, Item
from glassgrad.twins.blocks.spans import Span
from glassgrad.twins.blocks.state import Staging, thread
from glassgrad.twins.control import branches, frames, lookups
from glassgrad.twins.following import users_method
from glassgrad.twins.outside import access as outside
from glassgrad.twins.outside.calls import computed
from glassgrad.twins.outside.reads import CONTAINERS
from glassgrad.twins.outside.settings import has_settings
from glassgrad.twins.outside.text import Text


def length(x: Any) -> Any:
    x = lists.proxy(x)
    if type(x) is Rows:
        return x._count
    if (staging := thread.staging) and staging.world.reads.is_outside(x):
        if isinstance(x, CONTAINERS) and not users_method(type(x), "__len__"):
            return staging.world.length(x)
        if isinstance(x, np.ndarray) or is_table(x):
            staging.world.reads.length(x)
        elif not (users_method(type(x), "__len__") or isinstance(x, tuple)):
            staging.world.walk(x)
    if type(x) not in NO_USER_CODE and (own := users_method(type(x), "__len__")):
        return own(x)
    if isinstance(x, Tracer) or (is_table(x) and any_tracer(x)):
        return probing.lengths((len(x),))[0]
    return integers.python(x._shape[0]) if type(x) is Span else len(x)


def each(x: Any) -> Any:
    """What to loop over in Python."""
    if (staging := thread.staging) is not None:
        purity.check_not_consumed(x, staging)
        if type(x) is np.ndarray and x.ndim > 1:
            return x  # whose rows are views
        staging.world.look(x)
    return implicit.each(x)


def attribute(owner: Any, name: str) -> Any:
    staging = thread.staging
    if staging is None or isinstance(owner, (Tracer, Inert)):
        is_ours = staging and not isinstance(owner, Tracer)
        return getattr(owner, name) if is_ours else access.get_attribute(owner, name)
    if probing.probes and name in ("shape", "size") and is_table(owner) and any_tracer(owner):
        shape = probing.lengths(owner.shape)
        return shape if name == "shape" else math.prod(shape)
    outside.note_attribute(owner, name, staging.world)
    is_cached = type(class_member(type(owner), name)) is functools.cached_property
    if is_cached and name not in vars(owner) and is_users_class(type(owner)):
        Attribute(owner, name).note(staging)
    if outside.is_computed_by_library(owner, name):
        value = computed(access.get_attribute, owner, name, staging.world)
    else:
        value = access.get_attribute(owner, name)
    if staging.world.reads.is_outside(owner):
        outside.note_result(owner, name, value, staging.world)
    return value


def attributes(owner: Any, name: str) -> Any:
    """Only a stand-in learns how Python spells a private name."""
    return access.attributes(owner, name) if isinstance(owner, Tracer) else attribute_target(owner)


def _is_numeric_array(x: Any) -> bool:
    return isinstance(x, Tracer) or (type(x) is np.ndarray and x.dtype.kind in "fiubc")


def item(owner: Any, index: Any) -> Any:
    staging = thread.staging
    if staging is not None:
        index = _noted_index(owner, index, staging)
        is_missing = type(owner) is defaultdict and index not in owner and owner.default_factory
        if is_missing and staging.world.reads.is_outside(owner):
            set_item(owner, index, staging.note_made(staging.route(owner.default_factory)()))
        if not isinstance(owner, (Tracer, np.ndarray)) and has_settings(type(owner)):
            return computed(access.item, owner, _without_proxies(index), staging.world)
    if staging is None or type(index) is int:
        return access.item(owner, index) if type(owner) not in (Rows, Span) else owner[index]
    if type(owner) is Span and (picked := masks.picked(owner, index)) is not None:
        return picked._now()._stored()
    if type(owner) in (Rows, Span, frames.Row):
        return owner[index]
    if _is_numeric_array(owner):
        if slices.needs_span(index):
            whole = owner if isinstance(owner, Tracer) else Tracer(None, None, read_only(owner))
            span = spans.selected(whole, index)
            if type(span) is Span and whole is not owner:
                span._base = owner
            return span
        if (picked := masks.picked(owner, index)) is not None:
            return picked._now()._stored()
    elif lookups.has_keys_for(owner, index):
        return lookups.looked_up(owner, index)
    elif (
        staging.tape.speculation and frames.is_indexed(owner) and any_tracer(index, integers.varies)
    ):
        return frames.item(owner, index)
    elif integers.is_whole(index) and integers.varies(index):
        if type(owner) is range:
            owner = list(owner)
        if isinstance(owner, (list, tuple, str)) and len(owner):
            try:
                return lookups.at_position(owner, index)
            except NotARegion:
                if staging.tape.speculation:
                    raise
    elif type(owner) in (list, tuple) and type(index) is slice and slices.needs_span(index):
        can_copy = lists.could_be_rows(list(owner), anywhere=True)
        return (converting.copy_of(owner) if can_copy else owner)[index]
    return access.item(owner, _without_proxies(index) if staging.has_proxies else index)


def _noted_index(owner: Any, index: Any, staging: Staging) -> Any:
    """Note what `owner[index]` reads from outside."""
    world, index = staging.world, _noted_parts(owner, index, staging)
    if not world.reads.is_outside(owner):
        return index
    parts = index if type(index) is tuple else (index,)
    if not isinstance(owner, np.ndarray):
        if type(index) is Choice or any_tracer(index, is_traced):
            world.look(owner)
        else:
            outside.note_item(owner, index, world)
    elif not _is_numeric_array(owner):
        world.walk(owner)
    elif all(type(x) is int for x in parts) and len(parts) == owner.ndim:
        world.reads.entry(owner, index)
    elif not any(is_traced(x) or type(x) is Span for x in parts):
        is_entry = len(parts) == owner.ndim and all(map(np.isscalar, parts))
        if is_entry or not slices.is_basic(index):
            world.reads.consume(owner)
    return index


def _noted_parts(owner: Any, index: Any, staging: Staging) -> Any:
    """An array of positions from outside is read afresh by compiled code."""
    if type(index) is tuple:
        parts = tuple([_noted_parts(owner, x, staging) for x in index])
        return index if all(map(operator.is_, parts, index)) else parts
    if type(index) is Text:
        return index.now()
    if type(index) is np.ndarray and index.dtype.kind in "iu" and is_traced(owner):
        return traced(index, staging.tape) if staging.world.reads.is_outside(index) else index
    if not isinstance(index, (int, str)) and not is_traced(index):
        staging.world.walk(index, follows=True)
    return index


def _without_proxies(x: Any) -> Any:
    if type(x) is tuple:
        return tuple(map(_without_proxies, x))
    if type(x) is Choice:
        return settled(x)
    return spans.fixed(x._array() if type(x) is Rows else x)


def set_item(owner: Any, index: Any, value: Any) -> None:
    staging = thread.staging
    if staging is None:
        access.set_item(owner, index, value)
        return
    index = _noted_parts(owner, index, staging)
    if isinstance(owner, dict) and type(index) is tuple:  # It must hash alike when it is undone.
        index = replace_tracers(index, concrete)
    owner = staging.world.writable(owner)
    if _is_numeric_array(owner) and not is_traced(value):
        value = as_operand(value, is_traced(owner), staging)
    is_computed = type(owner) is list and integers.is_whole(index) and integers.varies(index)
    if is_computed and (staging.tape.speculation or lists.could_be_rows(owner)):
        owner = converting.as_rows(owner, value, grows=False)
    is_single = not np.ndim(value_of(value)) if records.is_numbers(value) else False
    if type(owner) is Rows:
        owner[index] = value
    elif lookups.has_keys_for(owner, index) and (tests := lookups.matches(owner, index)):
        for key, test in tests:
            branches.branch(test, lambda: set_item(owner, key, value))()  # noqa: B023
    elif (
        not (is_single and is_traced(index)) and (picked := masks.picked(owner, index)) is not None
    ):
        spans.assign(picked, value._array() if type(value) is Rows else value)
    elif type(owner) is Span or (_is_numeric_array(owner) and slices.needs_span(index)):
        if not (type(value) is Span and value._is_result_for(owner, index)):
            value = value._array() if type(value) is Rows else value
            spans.assign(spans.selected(owner, index, keeps_view=True), value)
    else:
        if staging.has_proxies and _is_numeric_array(owner):
            value = _without_proxies(value)
        index = _without_proxies(index) if staging.has_proxies else index
        _before_store(owner, index, value, staging)
        access.set_item(owner, index, value)


def as_operand(x: Any, meets_traced: bool, staging: Staging) -> Any:
    """Compiled code reads an array from outside afresh, if it only meets a traced one."""
    if meets_traced and records.is_numbers(x) and staging.world.reads.is_outside(x):
        return traced(x, staging.tape)
    staging.world.walk(x, follows=True)
    return x


def _before_store(owner: Any, index: Any, value: Any, staging: Staging) -> None:
    if isinstance(owner, Tracer) or users_method(type(owner), "__setitem__"):
        return
    if isinstance(owner, dict):
        Item(owner, _key(index)).note(staging)
    elif type(owner) is list and integers.is_whole(index):
        if staging.world.reads.is_outside(owner):
            staging.world.reads.length(owner)
        Item(owner, range(len(owner))[index]).note(staging)
    else:
        deleting(owner.obj if is_table(getattr(owner, "obj", None)) else owner)  # as for `df.loc`


def _key(index: Any) -> Any:
    return int(index) if is_traced(index) and integers.is_whole(index) else index


def deleting(owner: Any) -> Any:
    """Before a change to an object that could not be undone."""
    if thread.staging is not None and not isinstance(owner, (Tracer, Inert)):
        thread.staging.note_change(owner)
    return owner


def delete_attribute(owner: Any, name: str) -> None:
    delattr(deleting(owner), name)


def set_attribute(owner: Any, name: str, value: Any) -> None:
    staging, member = thread.staging, class_member(type(owner), name)
    if staging is not None and not isinstance(owner, Tracer):
        if isinstance(owner, ModuleType):
            staging.world.reads.mark(vars(owner), owner.__name__)
            Item(vars(owner), name).note(staging)
        elif is_librarys(owner):
            deleting(owner)
        elif type(member) is MemberDescriptorType or not hasattr(type(member), "__set__"):
            Attribute(owner, name).note(staging)
    access.set_attribute(owner, name, value)


item_target = access.item_hook(set_item)
attribute_target = access.attribute_hook(attribute, set_attribute)
