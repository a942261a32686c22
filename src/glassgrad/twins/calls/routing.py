"""Decides what really runs when a twin calls something.

the user's function, method, class, partial ──> its twin
NumPy, SciPy, math, float, isinstance ...   ──> a version that knows tracers
pandas                                      ──> itself, given columns for traced arrays
other Python in a library                   ──> its twin, if traced values can reach it
matplotlib, compiled code                   ──> itself, given real arrays for handles
glassgrad and the rest of Python's library  ──> itself
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import sys
from collections import deque
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

import numpy as np

from glassgrad.core.authors import (
    LIBRARIES,
    PYTHON,
    class_member,
    is_followable,
    is_users,
    module_of,
    package_of,
)
from glassgrad.core.transformed import Transformed
from glassgrad.surface.numpy import applying, callbacks, constructors
from glassgrad.surface.optional import tables
from glassgrad.surface.python import maths
from glassgrad.surface.python.callables import DISPATCHER, Call, name_of
from glassgrad.tracing import current_tape, value_of
from glassgrad.tracing.handles import fresh
from glassgrad.twins import access, parsing, protocols
from glassgrad.twins.calls import draws, libraries, python
from glassgrad.twins.following import can_follow
from glassgrad.twins.implicit import each
from glassgrad.twins.instances import construct
from glassgrad.twins.making import needs_no_twin, thread, twin_codes, twin_of

_STORES = {"append", "appendleft", "extend", "insert", "setdefault", "update"}
LOGS = {"debug", "info", "warning", "error", "exception", "critical", "log"}
_WANT_BUFFERS = {"_hashlib", "_blake2", "hashlib", "zlib", "_struct", "_io", "ctypes"}
# These look up `@name` in the frame that called them.
READ_THEIR_CALLER = {"query", "eval"}

_NEW_ARRAY = np.ndarray.__new__
MAKE_TEXT = (
    np.array2string, np.array_str, np.array_repr, np.format_float_positional,
    np.format_float_scientific,
)  # fmt: skip
SAVE = (np.save, np.savez, np.savez_compressed, np.savetxt)

# What to call for things that never change, by id. The second table keeps those ids in use.
_routes: dict[int, Call] = {}
_routed: list[Any] = []


def route(g: Any) -> Any:
    """What to call in place of `g`."""
    found = _routes.get(id(g))
    if found is not None:
        return found
    kind = type(g)
    if kind is Transformed:
        return g.func
    if g is print:
        return parsing.only_shown(g)
    if kind is FunctionType:
        return twin_of(g) if id(g.__code__) in twin_codes or is_users(g) else _library_function(g)
    if kind is MethodType:
        return _method(g)
    if kind is BuiltinFunctionType:
        return _built_in(g)
    if isinstance(g, type):
        return _class(g)
    return _instance(g) if callable(g) else g


def route_any(g: Any) -> Any:
    """The same, for code of ours that may be called by a staged twin too."""
    return route(g) if thread.staging is None else thread.staging.route(g)


def _always(g: Any, replacement: Call) -> Call:
    _routed.append(g)
    _routes[id(g)] = parsing.watched(g, replacement)
    return _routes[id(g)]


def _library(g: Any) -> Any:
    package, name = package_of(g), name_of(g)
    if package == "glassgrad" and module_of(g) == "glassgrad.surface.pandas.windows":
        return _routing_callbacks(g, route)  # for `rolling(3).apply(f)`
    if package == "glassgrad" or name in READ_THEIR_CALLER:
        return g
    if package == "numpy" and not _is_numpys_python(g):
        is_random = module_of(g).startswith("numpy.random")
        return (draws.random_call if is_random else libraries.numpy_call)(g)
    if package == "pandas":
        return _routing_callbacks(libraries.pandas_call(g), _giving_real_arrays)
    if package == "scipy":
        return libraries.scipy_call(g)
    if package == PYTHON:
        return _standard(g, module_of(g), name)
    if package in LIBRARIES or isinstance(g, type):
        return libraries.library_call(g, package)
    return libraries.compiled_call(g)


def _is_numpys_python(g: Any) -> bool:
    """NumPy's classes that are written in Python, and `np.ma`, are a library like any other."""
    if module_of(g).startswith("numpy.random"):
        return False
    is_class = isinstance(g, type) and can_follow(g)
    return is_class or type(g) is MethodType or module_of(g).startswith("numpy.ma")


def _standard(g: Any, module: str, name: str) -> Any:
    if module == "logging" and name in LOGS:
        return python.logging_call(g)
    if module == "statistics" and name in maths.STATISTICS:
        return maths.formula(g, maths.STATISTICS[name])
    if module == "json" and name in ("dump", "dumps"):
        return python.on_values(g)
    if is_followable(getattr(g, "__func__", g)):
        return libraries.library_call(g, PYTHON)
    return python.on_real_arrays(g) if module in _WANT_BUFFERS else g


def _library_function(g: FunctionType) -> Any:
    """It may be a library's decorator around a function of the user's."""
    if package_of(g) == "glassgrad":
        needs_no_twin(g.__code__)
        return g
    inner = g.__dict__.get("__wrapped__")
    if not leads_to_user(inner):
        is_permanent = g.__globals__.get(g.__name__) is g
        is_permanent &= module_of(g) != "logging"
        return _always(g, _library(g)) if is_permanent else parsing.watched(g, _library(g))
    if "dispatch" in g.__dict__ and "registry" in g.__dict__:  # functools.singledispatch
        choose = g.__dict__["dispatch"]
        return lambda x, *args, **kwargs: route(choose(type(value_of(x))))(x, *args, **kwargs)
    cells = [
        CellType(route(inner)) if _holds(cell, inner) else cell for cell in g.__closure__ or ()
    ]
    copy = FunctionType(g.__code__, g.__globals__, g.__name__, g.__defaults__, tuple(cells))
    copy.__kwdefaults__ = g.__kwdefaults__
    return copy


def leads_to_user(function: Any) -> bool:
    while type(function) in (FunctionType, Transformed) and not is_users(function):
        function = function.__dict__.get("__wrapped__")
    return is_users(function)


def _holds(cell: CellType, value: Any) -> bool:
    return cell != CellType() and cell.cell_contents is value


def _method(g: MethodType) -> Any:
    function: Any = g.__func__
    is_known = type(function) is FunctionType and id(function.__code__) in twin_codes
    if is_known or is_users(function):
        return MethodType(twin_of(function), g.__self__)
    if type(function) is not FunctionType and package_of(function) in ("numpy", "scipy"):
        return _library(g)
    if type(function) is not FunctionType or leads_to_user(function):
        return MethodType(route(function), g.__self__)
    return parsing.watched(g, _library(g))


def _built_in(g: Any) -> Any:
    owner = g.__self__
    if protocols.is_subclass(owner):
        return _array_method(g.__name__, owner)
    if g is _NEW_ARRAY:
        return lambda *args, **kwargs: g(*protocols.held(args), **protocols.held(kwargs))
    if isinstance(owner, (np.ndarray, np.generic)):
        return parsing.watched(g, libraries.array_method(g))
    if isinstance(owner, list) and g.__name__ == "sort":
        return _routing_callbacks(g)
    if isinstance(owner, (list, dict, deque)):
        method = python.storing(g) if g.__name__ in _STORES else g
        is_lookup = g.__name__ in ("get", "setdefault")
        return functools.partial(_looked_up, method) if is_lookup else method
    if type(owner).__name__ == "SuperLU":  # SciPy's, though it may name no module
        return libraries.scipy_call(g)
    if isinstance(owner, np.ufunc):
        return libraries.ufunc_method(g)
    is_permanent = isinstance(owner, ModuleType)
    return _always(g, _library(g)) if is_permanent else _library(g)


def _looked_up(method: Call, key: Any, *rest: Any, **kwargs: Any) -> Any:
    parsing.note_key(key)
    return method(key, *rest, **kwargs)


def _array_method(name: str, *array: Any) -> Any:
    if name == "__setitem__":
        return functools.partial(_write, *array)
    if name == "__setattr__":
        return functools.partial(access.store_attribute, *array)
    return functools.partial(protocols.base_method, name, route, *array)


def _write(array: Any, index: Any, value: Any) -> None:
    (access.write if protocols.is_subclass(array) else access.set_item)(array, index, value)


def _instance(g: Any) -> Any:
    kind = type(g)
    if kind is MethodWrapperType:  # as in `super().__setattr__`
        if g.__name__ == "__call__" and g.__objclass__ is not type:
            return route_any(g.__self__)
        if g.__objclass__ is np.ndarray:
            return _array_method(g.__name__, g.__self__)
        if g.__objclass__ is object and g.__name__ == "__setattr__":
            return functools.partial(route_any(object.__setattr__), g.__self__)
        if g.__objclass__ is type and g.__name__ == "__call__":
            return functools.partial(construct, route_any, g.__self__)
        if g.__objclass__ is property and g.__name__ in ("__get__", "__set__"):
            return _of_property(g)
    if kind is np.ufunc:
        if hasattr(np, g.__name__) and getattr(np, g.__name__) is g:
            return _always(g, libraries.ufunc_call(g))
        return libraries.scipy_call(g)
    if kind is DISPATCHER:
        return _always(g, libraries.numpy_call(g))
    if kind is functools.partial:
        return functools.partial(route(g.func), *g.args, **g.keywords)
    if kind is np.vectorize and g.pyfunc is not np._NoValue:
        return functools.partial(callbacks.vectorized, g, route(g.pyfunc))
    if is_users(call := class_member(kind, "__call__")):
        return MethodType(twin_of(call), g)
    if package_of(kind) == "numba" and hasattr(g, "py_func"):
        return route(g.py_func)
    if getattr(g, "__objclass__", None) is np.ndarray:  # as in `np.ndarray.dot(G, x)`
        return _array_method(g.__name__)
    if type(call) is FunctionType:  # inherited from a library
        return libraries.scipy_call(g) if package_of(call) == "scipy" else route(g.__call__)
    if hasattr(g, "cache_info"):  # what a cache keeps outlives the trace, so it keeps real arrays
        return libraries.library_call(g, PYTHON)
    return _library(g)


def _of_property(g: Any) -> Any:
    if g.__name__ == "__set__":
        return route_any(g.__self__.fset) if g.__self__.fset else g
    return lambda owner, *rest: (
        g(None, *rest) if owner is None else route_any(g.__self__.fget)(owner)
    )


def _class(kind: type) -> Any:
    if is_users(call := class_member(type(kind), "__call__")):
        return MethodType(twin_of(call), kind)
    makers = [kind.__new__, kind.__init__]  # type: ignore[misc]
    if call is type.__dict__["__call__"] and any(map(is_users, makers)):
        return functools.partial(construct, route_any, kind)
    package = package_of(kind)
    if package == PYTHON or package in LIBRARIES:
        is_permanent = getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind
        return _always(kind, _library(kind)) if is_permanent else _library(kind)
    return libraries.library_call(kind, package) if can_follow(kind) else kind


# Functions that are given a function


def _routing_callbacks(g: Call, router: Call = route_any) -> Call:
    def routed(x: Any) -> Any:
        if type(x) is list and any(map(callable, x)):  # np.piecewise takes several
            return [routed(item) for item in x]
        return router(x) if (callable(x) and not isinstance(x, type)) or x is float else x

    def call(*args: Any, **kwargs: Any) -> Any:
        return g(*map(routed, args), **{name: routed(x) for name, x in kwargs.items()})

    return call


def _giving_real_arrays(callback: Any) -> Any:
    """pandas knows NumPy's functions and the built-ins by identity, and the user's by name."""
    if package_of(callback) in (PYTHON, *LIBRARIES) and module_of(callback) != "math":
        return callback
    routed = route(callback)
    return functools.wraps(callback)(
        lambda *args, **kwargs: tables().for_pandas(routed(*args, **kwargs))
    )


def _map(function: Any, *iterables: Any, **kwargs: Any) -> Any:
    routed = route_any(function)
    return map(lambda *args: fresh(routed(*args)), *map(each, iterables), **kwargs)


def _replace(record: Any, /, **changes: Any) -> Any:
    """`dataclasses.replace`, with `__post_init__` as a twin."""
    if not hasattr(type(record), "__post_init__"):
        return dataclasses.replace(record, **changes)
    names = [field.name for field in dataclasses.fields(record) if field.init]
    return route(type(record))(**{name: getattr(record, name) for name in names} | changes)


def _in_trace(ours: Call, original: Call) -> Call:
    """A function that a twin defined may be called after the trace, or by a library within it."""
    return lambda *args, **kwargs: (ours if current_tape() else original)(*args, **kwargs)


def _fill_table() -> None:
    for g, replacement in python.REPLACEMENTS.items():
        _always(g, replacement)
    _always(map, _map)
    _always(dataclasses.replace, _replace)
    _always(memoryview, python.on_real_arrays(memoryview))
    for g in (sorted, filter, functools.reduce, itertools.accumulate, itertools.starmap):
        _always(g, _routing_callbacks(g))
    for g in (min, max):
        _always(g, _routing_callbacks(functools.partial(python.extreme, g)))
    for g in (np.zeros, np.ones, np.empty, np.eye, np.identity):
        _always(g, constructors.blank(g))
    _always(np.fromiter, constructors.fromiter)
    _always(np.fromfunction, _routing_callbacks(np.fromfunction))
    _always(np.ndenumerate, callbacks.ndenumerate)
    _always(np.nditer, callbacks.nditer)
    for g in (np.apply_along_axis, np.piecewise):
        _always(g, _in_trace(_routing_callbacks(getattr(applying, g.__name__)), g))
    for g in (*MAKE_TEXT, *SAVE):
        _always(g, python.on_values(g))
    for g in (np.isscalar, np.iterable, np.ndim, np.finfo):
        _always(g, python.on_type(g))


_fill_table()
