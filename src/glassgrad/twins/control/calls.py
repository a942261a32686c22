"""Calls in a twin for `jit`: what stays traced there, and what a library may be given."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Hashable
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from glassgrad import ops
from glassgrad.autodiff.ancestry import in_order
from glassgrad.core import probing
from glassgrad.core.authors import class_member, is_users, package_of
from glassgrad.core.ownership import references
from glassgrad.core.source import user_frame
from glassgrad.core.transformed import Transformed
from glassgrad.surface.optional import is_table
from glassgrad.surface.python import maths
from glassgrad.surface.python.callables import Call, by_id, ids, makers_of
from glassgrad.tracing import Tracer, handle, handles, is_traced, value_of
from glassgrad.tracing.speculation import check
from glassgrad.twins import following
from glassgrad.twins.blocks import (
    converting,
    forms,
    integers,
    lists,
    masks,
    purity,
    records,
    span_functions,
    spans,
)
from glassgrad.twins.blocks.choices import Choice, narrowed, settled
from glassgrad.twins.blocks.lists import Rows
from glassgrad.twins.blocks.places import Attribute
from glassgrad.twins.blocks.spans import Span
from glassgrad.twins.blocks.state import Staging, current, thread
from glassgrad.twins.calls import python, routing
from glassgrad.twins.control import branches, faults, items, lookups
from glassgrad.twins.outside import calls as outside
from glassgrad.twins.outside import routines
from glassgrad.twins.outside.text import Text

#: By the id of `sum`, `min` and their kin: how to run one as a loop. `reducing` fills this.
REDUCERS: dict[int, Call] = {}
#: By id, or by a method's name. `idioms` fills this.
IDIOMS: dict[Any, Call] = {}
_PROXIES = (Rows, Span, Choice, Text)
_NUMBERS = frozenset({float, int, bool, complex, np.float64, np.float32, np.int64, np.bool_})
_UNWRAPPED = ids(super, locals, globals, eval, exec)
_JOINS = (np.stack, np.vstack, np.hstack, np.concatenate, np.column_stack)


def fresh(value: Any) -> Any:
    """As in any twin. A new object is noted too, and any new array of numbers becomes a handle."""
    staging = thread.staging
    if staging is None or references(value) != handles.ALONE:
        return value
    if type(value) is not np.ndarray:
        is_fixed = type(value) in handles.ATOMS or isinstance(value, (Tracer, tuple, np.generic))
        return value if is_fixed else staging.note_made(value)
    if value.dtype.kind in "iub" and value.flags.owndata and value.flags.writeable:
        return handle(value) if value.dtype.isnative else value
    box = [value]
    del value
    return handles.fresh(box.pop())


def route(g: Any) -> Any:
    staging = thread.staging
    if staging is None or id(g) in _UNWRAPPED:
        return routing.route(g)
    if type(g) is Transformed:
        return route(g.func)
    if type(g) is MethodType and type(g.__func__) is Transformed:
        return route(MethodType(g.__func__.func, g.__self__))
    if type(g) is functools.partial and g.func is spans.call:
        return g
    if type(g) is functools.partial:
        staging.world.look(g.keywords)
        return functools.partial(route(g.func), *g.args, **g.keywords)
    function = getattr(g, "__func__", g) if type(g) in (FunctionType, MethodType) else None
    if any(map(is_users, (function, *makers_of(g), class_member(type(g), "__call__")))):
        return routing.route(g)
    owner = getattr(g, "__self__", None)
    if is_table(owner) and g.__name__ in routing.READ_THEIR_CALLER:
        staging.world.look(owner)
        return g
    if type(owner) is list and g.__name__ in ("append", "extend"):
        return functools.partial(append if g.__name__ == "append" else extend, owner)
    return OWN.get(id(g)) or (
        g if type(owner) is Rows and g.__name__ != "index" else functools.partial(_call, g, staging)
    )


def without_twin(function: Any) -> Call:
    def call(*args: Any, **kwargs: Any) -> Any:
        if (staging := thread.staging) is None:
            return function(*args, **kwargs)
        if staging.tape.speculation:
            purity.check_call(function, args, kwargs, staging)
        args, kwargs = _replaced((args, kwargs), as_python)
        return outside.reading(function, following.followed(function), args, kwargs, staging.world)

    return functools.wraps(function)(call)


def applied(g: Any, *args: Any) -> Any:
    """What `g(*args)` does in a twin."""
    return branches.known(fresh(route(g)(*args)))


def _call(g: Any, staging: Staging, /, *args: Any, **kwargs: Any) -> Any:
    """Of a library's function."""
    run, owner = functools.partial(_with_proxies, g, staging), getattr(g, "__self__", None)
    idiom = IDIOMS.get(id(g))
    if type(owner) in (list, tuple, Rows) and g.__name__ == "index" and len(args) == 1:
        idiom = functools.partial(IDIOMS["index"], owner)
    if idiom and (found := idiom(*args, **kwargs)) is not NotImplemented:
        return found
    labelled = (
        [at for at, x in enumerate(args) if lookups.is_labels(x)] if staging.has_proxies else ()
    )
    if len(labelled) == 1 and _only_looks_up(g):
        before, (label, *after) = args[: labelled[0]], args[labelled[0] :]
        return lookups.by_label(label, lambda x: _call(g, staging, *before, x, *after, **kwargs))
    faults.check_special_errors(g, staging)
    is_plain = (
        type(g) is np.ufunc and not kwargs and len(args) == g.nin and all(map(is_inert, args))
    )
    is_plain = is_plain and not routines.has_hidden_state(g)
    result = run(*args) if is_plain else outside.call(g, run, args, kwargs, staging.world)
    if isinstance(result, Tracer) and package_of(g) == "numpy":
        faults.guard_against(getattr(g, "__name__", ""), result, args)
    if probing.thread.probe and handles.any_tracer((args, kwargs), is_traced):
        probing.thread.probe.check_result(result)
    return result


def _only_looks_up(g: Any) -> bool:
    owner = getattr(g, "__self__", None)
    is_search = type(owner) in (list, tuple, dict) and g.__name__ in ("index", "count", "get")
    return is_search or type(owner) is str or getattr(g, "__objclass__", None) is str or g is ord


def is_inert(x: Any) -> bool:
    """Whether it is a number or a traced array, in which there is nothing to check."""
    return type(x) in _NUMBERS or (isinstance(x, Tracer) and x.tape is not None)


def _with_proxies(g: Any, staging: Staging, /, *args: Any, **kwargs: Any) -> Any:
    special = _SPECIAL.get(id(g))
    return special(*args, **kwargs) if special else _as_usual(g, staging, *args, **kwargs)


def _as_usual(g: Any, staging: Staging, /, *args: Any, **kwargs: Any) -> Any:
    is_reduced = id(g) in REDUCERS and not kwargs and (len(args) == 1 or (g is sum and args))
    if is_reduced and _is_long(args[0]):
        if g is sum and not _holds_records(args[0]):
            return sum(args[1:], route(np.sum)(args[0], axis=0))
        return REDUCERS[id(g)](g, *args)
    takes_proxies = type(getattr(g, "__self__", None)) in (list, dict)
    if takes_proxies or not (staging.has_proxies and _has_proxy((args, kwargs), 4)):
        return routing.route(g)(*args, **kwargs)
    if package_of(g) in ("numpy", "scipy") or g is abs:
        joins_rows = g in _JOINS and type(args[0]) is Rows and not _holds_records(args[0])
        if joins_rows and (joined := _joined(g, args[0]._array(), *args[1:], **kwargs)) is not None:
            return joined
        args, kwargs = _replaced((args, kwargs), lambda x: x._array() if type(x) is Rows else x)
        if any(type(x) is Span for x in args) and isinstance(g, Hashable):
            owner = getattr(g, "__self__", None)
            if isinstance(owner, np.ndarray) and getattr(g, "__name__", "") == "dot":
                g, args = np.dot, (owner, *args)
            if g is abs or g in spans.FUNCTIONS or isinstance(g, np.ufunc):
                return abs(*args) if g is abs else spans.call(g, *args, **kwargs)
    return routing.route(g)(*_replaced(args, as_python), **_replaced(kwargs, as_python))


def _is_long(x: Any) -> bool:
    is_array = isinstance(x, Tracer) and x.ndim > 0
    return type(x) in (Rows, Span) or (is_array and len(x) >= 16)


def _holds_records(x: Any) -> bool:
    return type(x) is Rows and type(x._form) is not forms.Leaf


def _joined(g: Any, array: Any, axis: Any = 0) -> Any:
    """`np.stack` and its kin, for the list of an array's rows."""
    if g is np.stack and (axis == 0 or type(array) is not Span):
        return array if axis == 0 else np.moveaxis(array, 0, axis)
    if g is np.vstack and array.ndim <= 2:
        return array if array.ndim == 2 else array[:, None]
    if g is np.column_stack and array.ndim == 2:
        return array.T
    joins_rows = array.ndim == 2 if g is np.hstack else array.ndim >= 2
    if axis == 0 and joins_rows and g is not np.column_stack:
        array = spans.fixed(array)
        return array.reshape(-1, *array.shape[2:])
    return None


def _has_proxy(x: Any, depth: int) -> bool:
    if type(lists.proxy(x)) in _PROXIES:
        return True
    if not depth or type(x) not in (tuple, list, dict):
        return False
    parts = x.values() if type(x) is dict else x
    return not handles.ATOMS.issuperset(map(type, parts)) and any(
        _has_proxy(part, depth - 1) for part in parts
    )


def _replaced(x: Any, change: Callable[[Any], Any], depth: int = 4) -> Any:
    if type(found := lists.proxy(x)) in _PROXIES:
        return change(found)
    if not _has_proxy(x, depth):
        return found
    if type(x) is dict:
        return {key: _replaced(part, change, depth - 1) for key, part in x.items()}
    return type(x)([_replaced(part, change, depth - 1) for part in x])


def as_python(x: Any) -> Any:
    """What a proxy stands for, under whatever guards that takes."""
    if type(x) is Choice:
        x = narrowed(x, False)
        return ordinary(settled(x) if type(x) is Choice else x)
    if type(x) is Text:
        return x.now()
    return x._restored() if type(x) is Rows else spans.fixed(x)


def ordinary(result: Any) -> Any:
    """A function's result with no proxy left in it."""
    staging = thread.staging
    if staging is None:
        return result
    _note_containers(result, 8)
    return _without_proxies(result, 8) if staging.has_proxies else result


def _note_containers(x: Any, depth: int) -> None:
    if depth and (isinstance(x, (tuple, list, dict)) or dataclasses.is_dataclass(x)):
        records.note_parts(x)
        for part in records.parts_of(x):
            _note_containers(part, depth - 1)


def _without_proxies(x: Any, depth: int) -> Any:
    if type(found := lists.proxy(x)) in _PROXIES:
        return as_python(found)
    is_opened = depth and not thread.staging.world.reads.is_outside(found)
    if not is_opened or (parts := records.taken_apart(found)) is None:
        return found
    new = [_without_proxies(part, depth - 1) for part in parts[1]]
    return found if all(map(operator.is_, new, parts[1])) else parts[0].build(new)


# Lists


def append(target: Any, value: Any) -> None:
    staging = thread.staging
    if type(target) is list and staging is not None:
        if staging.world.reads.is_outside(target):
            staging.world.defer(target.append, (value,), {})
            return
        staging.note_owner(target)
        if staging.is_old(target):
            target = converting.as_rows(target, value, grows=True)
        else:
            staging.note_change(target)
    routing.route(target.append)(value)


def extend(target: Any, values: Any) -> None:
    for value in list(items.each(values)):
        append(lists.proxy(target), value)


# Python's own functions


def _whole(original: Call, ufunc: np.ufunc) -> Call:
    """`int` and its kin, whose result need not be fixed by a guard."""

    def call(*args: Any, **kwargs: Any) -> Any:
        x: Any = args[0] if len(args) == 1 and not kwargs else None
        if not is_traced(x) or x.shape:
            return routing.route(original)(*_replaced(args, as_python), **kwargs)
        if x.dtype.kind == "f":
            x = ufunc(x)
            if not check(abs(x) < 2.0**63):
                return original(*args)
        return integers.python(ops.cast_to(x, integers.INTEGER))

    return call


def _flag(original: Call, compute: Call) -> Call:
    def call(*args: Any, **kwargs: Any) -> Any:
        if not any(map(is_traced, args)) or any(np.ndim(value_of(x)) for x in args):
            return routing.route(original)(*args, **kwargs)
        return branches.as_bool(compute(*args, **kwargs))

    return call


def _type_of(x: Any) -> Any:
    if type(x) in (Choice, Text):
        return as_python(x) if type(x) is Choice else ""
    return [] if type(x) is Rows else np.empty((0,) * x.ndim) if type(x) is Span else x


def _about_type(original: Call) -> Call:
    ours = routing.route(original)

    def call(x: Any, *args: Any, **kwargs: Any) -> Any:
        answers = {ours(each, *args, **kwargs) for each in _alternatives(x)}
        if len(answers) > 1:
            cause = "it asks the type of a number that has another on other turns or paths"
            fix = "Start it as the type that it becomes, such as `0.0` for `0`."
            current().give_up(current().open[-1] if current().open else None, cause, fix)
        return ours(_type_of(x), *args, **kwargs)

    return call


def _alternatives(x: Any) -> list[Any]:
    """A number of each type that x may have in Python, if a region has made one type of several."""
    mixed = current().mixed
    if not (mixed and is_traced(x) and not x.ndim):
        return []
    sources = in_order([x.node], lambda node: () if node.shape else node.inputs)
    found = {mixed[node] for node in sources if node in mixed}
    return [x.value, 0.0, np.float64(0), *[0] * (True in found)] if found else []


def _nonzero(original: Call) -> Call:
    def call(*args: Any, **kwargs: Any) -> Any:
        if kwargs or len(args) != 1 or not masks.varies(args[0]):
            return _as_usual(original, current(), *args, **kwargs)
        found = masks.nonzero(args[0])
        return found if original is np.flatnonzero else (found,)

    return call


def _arange(*args: Any, **kwargs: Any) -> Any:
    if not kwargs and all(map(integers.is_whole, args)) and any(map(integers.varies, args)):
        if len(args) <= 2:
            start, stop = (0, *args)[-2:]
            length = integers.difference(stop, start)
            return span_functions.arange(*args) if length is None else start + np.arange(length)
        if len(args) == 3 and type(args[2]) is int and args[2]:
            return span_functions.arange(*args)
    return routing.route(np.arange)(*args, **kwargs)


def _list(*args: Any) -> Any:
    if args and type(args[0]) is Rows:
        return args[0].copy()
    return routing.route(list)(*map(items.each, _replaced(args, as_python, 1)))


def _object_setattr(owner: Any, name: str, value: Any) -> None:
    if thread.staging is not None:
        Attribute(owner, name).note(thread.staging)
    object.__setattr__(owner, name, value)


_getattr = python.with_default(lambda owner, name: items.attribute(owner, str(name)))


def _hasattr(owner: Any, name: Any) -> bool:
    return _getattr(value_of(_type_of(owner)), name, _hasattr) is not _hasattr


def _vars(*owner: Any) -> Any:
    frame = user_frame()
    return items.attribute(owner[0], "__dict__") if owner or frame is None else frame.f_locals


#: By id: replacements that see to what is from outside by themselves.
OWN = by_id(
    {
        len: items.length,
        bool: branches.as_bool,
        getattr: _getattr,
        hasattr: _hasattr,
        vars: _vars,
        setattr: lambda owner, name, value: items.set_attribute(owner, str(name), value),
        delattr: lambda owner, name: items.delete_attribute(owner, str(name)),
        object.__setattr__: _object_setattr,
    }
)
_SPECIAL = by_id(
    {
        list: _list,
        type: _about_type(type),
        isinstance: _about_type(isinstance),
        np.isscalar: _about_type(np.isscalar),
        np.arange: _arange,
        **{g: _nonzero(g) for g in (np.where, np.nonzero, np.flatnonzero)},
        int: _whole(int, np.trunc),
        round: _whole(round, np.rint),
        math.trunc: _whole(math.trunc, np.trunc),
        math.floor: _whole(math.floor, np.floor),
        math.ceil: _whole(math.ceil, np.ceil),
        math.isnan: _flag(math.isnan, np.isnan),
        math.isinf: _flag(math.isinf, np.isinf),
        math.isfinite: _flag(math.isfinite, np.isfinite),
        math.isclose: _flag(math.isclose, maths.is_close),
    }
)
