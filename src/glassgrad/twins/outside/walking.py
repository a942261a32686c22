"""Checks all that can be reached from a value, for code that no hook sees into.

A library may use what it is given in any way, and may call the user's functions as they are. So
containers and objects are checked whole, and functions by every name that their code mentions.
"""

from __future__ import annotations

import array
import contextvars
import copy
import dataclasses
import decimal
import functools
import gc
import io
import logging
import operator
import os
import pickle
import sys
import threading
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, MappingView
from types import (
    BuiltinMethodType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

import numpy as np

from glassgrad.core import tree
from glassgrad.core.authors import (
    PYTHON,
    TOOLS,
    is_users,
    is_users_class,
    is_users_module,
    is_wholly_users,
    package_of,
)
from glassgrad.core.dispatch import WRAPPERS
from glassgrad.core.errors import trace_error
from glassgrad.core.inert import Inert
from glassgrad.tracing import is_traced
from glassgrad.tracing.handles import ATOMS, TRACERS
from glassgrad.twins.blocks.places import UNBOUND, Attribute, Cell, Item, cells
from glassgrad.twins.blocks.state import give_up
from glassgrad.twins.outside import checks, generators, routines
from glassgrad.twins.outside.checks import Check, unchanged
from glassgrad.twins.outside.reads import CONTAINERS, FIXED, Reads, global_names
from glassgrad.twins.outside.settings import has_settings
from glassgrad.twins.rewriting.source import nested_codes

_PLAIN = ATOMS - {np.ndarray, type}
#: No result is computed from these, or only through calls that `watching` sees.
_PASSED_OVER = (Inert, io.IOBase, logging.Logger, logging.LoggerAdapter, threading.Thread)
_STATELESS = {"_abc_data", "lock", "RLock", "Intracomm", "SuperLU", "PyCapsule", "code"}
_STATELESS |= {"ellipsis", "NotImplementedType"}
_BY_NAME = {"globals", "eval", "exec", "query"}


class Walk:
    """`follows` is for code that runs the user's functions and methods only as twins."""

    def __init__(self, reads: Reads, follows: bool = False, names: Iterable[str] = ()) -> None:
        self.reads, self.follows = reads, follows
        self._seen: dict[int, Any] = {}
        self._pending: deque[tuple[Any, str, bool, bool]] = deque()
        self._names = set(names)
        self._modules: list[ModuleType] = []
        self.generators: list[Any] = []
        self.streams: list[Any] = []
        #: Whether it has met code that might do anything, a traced value, and things from outside
        #: that could be changed.
        self.has_code = self.has_traced = self.has_objects = False
        #: What it leaves to others: compiled routines, and libraries' classes and caches.
        self.routines: list[Any] = []
        self.classes: list[type] = []
        self.caches: list[Any] = []

    def over(self, *things: Any) -> Walk:
        for thing in things:
            self._add(thing, self.reads.label(thing), False, False)
        while self._pending:
            while self._pending:
                self._visit(*self._pending.popleft())
            for module in self._modules:
                self._names_in(module)
        is_inert = not (self.follows or self.has_code or self.has_traced or self._modules)
        is_inert &= not any(map(has_settings, self.classes))
        if is_inert and not (self.generators or self.streams or self.routines):
            self.reads.walked.update(self._seen.keys() & self.reads.labels.keys())
        return self

    def _add(self, x: Any, label: str, is_outside: bool, is_in_library: bool) -> None:
        if type(x) in TRACERS:
            self.has_traced |= is_traced(x)
            x = x.value if x.tape is None and self.reads.is_outside(x.value) else None
        if isinstance(x, FIXED) or x is UNBOUND or id(x) in self._seen:
            return
        if id(x) in self.reads.walked:
            self.has_objects = True
            return
        self._seen[id(x)] = x
        if is_outside:
            self.reads.mark(x, label)
        self._pending.append((x, label, self.reads.is_outside(x), is_in_library))

    def _visit(self, x: Any, label: str, is_outside: bool, is_in_library: bool) -> None:
        def add(part: Any, step: str = "", is_hidden: bool = is_in_library) -> None:
            self._add(part, label + step, is_outside, is_hidden)

        def check(made: Check, is_hidden: bool = is_in_library) -> None:
            if is_outside:
                self.reads.add(
                    ("items", id(x)), made._replace(label=label, is_in_library=is_hidden)
                )

        kind = type(x)
        self.has_objects |= is_outside and not (callable(x) or isinstance(x, np.ndarray))
        if isinstance(x, _PASSED_OVER) or package_of(kind) in TOOLS:
            self.streams += [x] * (is_outside and isinstance(x, io.IOBase))
        elif kind.__name__ == "LowLevelCallable":
            give_up("it hands SciPy a routine whose state cannot be seen", routines.FIX)
        elif not isinstance(x, type) and (
            routines.has_hidden_state(x) or routines.is_shared_library(x)
        ):
            self.routines += [x] * is_outside
        elif package_of(kind) == "h5py":
            give_up(f"`{label}` stands for a file, which may change", "Read it into an array.")
        elif generators.is_generator(x):
            self.generators.append(x)
        elif kind.__name__.endswith("_gen") and package_of(kind) == "scipy":  # a distribution
            add(x._random_state)
            add(kind)
            check(checks.unchanged_items("", vars(x)), True)
        elif kind is decimal.Decimal or x is decimal.Decimal:
            self.reads.again("the decimal context", _decimal_rules, (), _decimal_rules())
        elif kind in WRAPPERS and WRAPPERS[kind].tracers(x):
            self.has_traced = True
        elif package_of(kind) == "pandas" and hasattr(kind, "equals"):
            if is_outside and ("items", id(x)) not in self.reads.checks:
                check(unchanged_table(label, "{0}", (x,), x))
                for column in _columns_of_objects(x):
                    add(tuple(column))
        elif isinstance(x, ModuleType):
            self._modules += [x] * (not self.follows)
        elif kind is FunctionType:
            self._function(x, is_outside)
        elif isinstance(x, type):
            self._class(x)
        elif (parts := _wrapped(x)) is not None:
            if kind is contextvars.ContextVar:
                check(unchanged(label, "{0}.get(None)", (x,), parts[0]))
            for part in parts:
                add(part)
        elif isinstance(x, Iterator):
            if is_outside:
                give_up(
                    f"it takes items from the iterator `{label}`", "Pass the item as an argument."
                )
        elif isinstance(x, (bytearray, array.array, memoryview)):
            check(checks.unchanged_contents(label, np.asarray(memoryview(x))))
        else:
            self._contents(x, add, check, is_outside and not is_in_library)
            if kind not in (np.ndarray, tuple, frozenset, *CONTAINERS):
                self._object(x, add, check, is_outside and not is_in_library)

    def _contents(self, x: Any, add: Any, check: Any, is_own: bool) -> None:
        if isinstance(x, np.ndarray):
            self.reads.consume(x)
            x = x.ravel().tolist() if x.dtype.kind == "O" else ()
        elif x is sys.modules:
            give_up("code that cannot be followed looks into `sys.modules`", "Import the module.")
        elif isinstance(x, CONTAINERS):
            is_lifted = any(map(is_traced, x.values() if isinstance(x, dict) else x))
            if is_own or (is_lifted and self.reads.is_outside(x)):
                self.reads.contents(x)
            elif self.reads.is_outside(x) and ("items", id(x)) not in self.reads.checks:
                check(checks.unchanged_items("", x))
        items = dict.values(x) if isinstance(x, dict) else x
        if isinstance(x, (tuple, frozenset, *CONTAINERS)) and not _PLAIN.issuperset(
            map(type, items)
        ):
            for key, item in list(dict.items(x) if isinstance(x, dict) else enumerate(x)):
                add(item, f"[{key!r}]")

    def _object(self, x: Any, add: Any, check: Any, is_own: bool) -> None:
        kind = type(x)
        if self.follows and is_wholly_users(kind) and not dataclasses.is_dataclass(kind):
            return
        is_known = is_users_class(kind) or package_of(kind) in ("glassgrad", PYTHON)
        is_hidden = not (is_own and is_known)
        add(kind)
        if kind.__dictoffset__ or isinstance(x, threading.local):
            self._attributes(x, add, is_hidden)
        members = [each for base in kind.__mro__ for each in vars(base).values()]
        slots = [each.__name__ for each in members if type(each) is MemberDescriptorType]
        for name in slots:
            if self.reads.is_outside(x):
                self.reads.place(Attribute(x, name), f"{self.reads.label(x)}.{name}", False)
            add(getattr(x, name, None), f".{name}", is_hidden)
        known = len(slots) + (kind.__dictoffset__ > 0) + (kind.__weakrefoffset__ > 0)
        has_more = kind.__basicsize__ > object.__basicsize__ + 8 * known
        is_known = isinstance(x, (np.ndarray, tuple, frozenset, threading.local, *CONTAINERS))
        if has_more and not is_known and self.reads.is_outside(x):
            self._compiled(x, check)

    def _attributes(self, x: Any, add: Any, is_hidden: bool) -> None:
        if is_hidden:
            caches = [value for name, value in vars(x).items() if "cache" in name.lower()]
            self._seen.update({id(cache): cache for cache in caches})
            self.caches += caches * self.reads.is_outside(x)
            add(vars(x), "", True)
            return
        label, names = self.reads.label(x), tuple(vars(x))

        def undo() -> None:
            for name in vars(x).keys() - {*names}:
                del vars(x)[name]

        test = Check(label, "len({0}.__dict__) == {1}", (x, len(names)), undo=undo)
        if id(x) not in self.reads.owners:
            self.reads.add(("len", id(x)), test)
        for name in names:
            self.reads.stored(x, name)
            add(vars(x)[name], f".{name}")

    def _compiled(self, x: Any, check: Any) -> None:
        """An object whose state is not in its attributes. One that hashes by value has none."""
        kind: Any = type(x)
        label = self.reads.label(x)
        is_value = kind.__hash__ not in (None, object.__hash__) and not hasattr(x, "__setitem__")
        is_value &= kind.__mro__[-2].__module__ != "_ctypes"  # whose hash only raises
        is_checked = ("items", id(x)) in self.reads.checks
        if is_value or is_checked or kind.__name__ in _STATELESS or hasattr(kind, "__get__"):
            return
        try:
            state = copy.deepcopy(x.__reduce_ex__(2)[2:3]) if _is_cythons(kind) else ()
            undo = functools.partial(x.__setstate__, *state) if any(state) else None
            operands = x, pickle.dumps, pickle.dumps(x)
            check(Check(label, "{1}({0}) == {2}", operands, undo=undo), True)
        except Exception:
            if not callable(x):
                give_up(f"nothing shows whether `{label}` has changed", "Pass its numbers in.")

    def _class(self, kind: type) -> None:
        self.classes.append(kind)
        for base in filter(is_users_class, kind.__mro__) if not self.follows else ():
            is_outside = self.reads.is_outside(base)
            if is_outside:
                check = Check(base.__name__, "len({0}) == {1}", (vars(base), len(vars(base))))
                self.reads.add(("len", id(base)), check)
            for name, member in list(vars(base).items()):
                if name[:2] != "__" or type(member) is FunctionType:
                    if is_outside:
                        self.reads.stored(base, name)
                    self._add(member, f"{base.__name__}.{name}", is_outside, False)

    def _function(self, function: FunctionType, is_outside: bool) -> None:
        name, code = function.__name__, function.__code__
        if is_users(function):
            if self.follows:
                return
            self.has_code = True
            self.reads.function(function)
            codes = list(nested_codes(code))
            names = {name for inner in codes for name in inner.co_names}
            texts = {x for inner in codes for x in inner.co_consts if type(x) is str}
            words = {word for text in texts for word in words_in(text)}
            self._names |= names | words
            read, written = global_names(code)
            for each in (*read, *written, *(words if names & _BY_NAME else ())):
                value = self.reads.place(Item(function.__globals__, each), each)
                self._add(value, each, True, False)
            for each in names:  # which it may import
                for module in (each, f"{function.__globals__.get('__package__')}.{each}"):
                    self._add(sys.modules.get(module), module, True, False)
            self._add((function.__defaults__, function.__kwdefaults__), name, is_outside, False)
            self._add(vars(function), name, is_outside, False)
        elif hasattr(function, "only_hands_on"):  # what it holds, to a twin
            return
        else:  # `functools.singledispatch` keeps its functions there
            self._add(vars(function).get("registry"), name, is_outside, False)
        for cell in cells(function, Cell):
            if is_users(function) or package_of(function) == "glassgrad" or callable(cell.get()):
                self._add(cell.get(), cell.name, is_outside, False)

    def _names_in(self, module: ModuleType) -> None:
        is_own, namespace = is_users_module(module), vars(module)
        for name in list(self._names if is_own else self._names & namespace.keys()):
            label = f"{module.__name__}.{name}"
            value = self.reads.place(Item(namespace, name), label)
            is_method = isinstance(value, (MethodType, BuiltinMethodType))
            if is_own or is_method or not callable(value) or routines.has_hidden_state(value):
                self._add(value, label, True, not is_own)


def _is_cythons(kind: type) -> bool:
    """Cython's own pickling gives all of an object's fields, and sets them again in place."""
    return "cython" in getattr(getattr(kind, "__setstate__", None), "__name__", "")


def _decimal_rules() -> tuple[int, str]:
    return decimal.getcontext().prec, decimal.getcontext().rounding


def refuse_hidden_results(results: tree.Structure, arguments: tree.Structure, why: str) -> None:
    """Every replay returns the same static parts, so they may hold nothing that was computed."""
    given = {id(static.value) for _, static in tree.paths(arguments) if static}
    for path, static in tree.paths(results):
        if (
            static
            and id(static.value) not in given
            and Walk(Reads(())).over(static.value).has_traced
        ):
            raise trace_error(
                f"The result{path} is a {type(static.value).__name__} that holds computed "
                f"values, which {why}.",
                "Return arrays and numbers, alone or in tuples, lists, dicts and dataclasses.",
            )


def words_in(text: str) -> list[str]:
    letters = "".join(x if f"a{x}".isidentifier() else " " for x in text)
    return [word for word in letters.split() if word.isidentifier()]


def unchanged_table(label: str, place: str, owners: tuple[Any, ...], table: Any) -> Check:
    then, details = table.copy(), _details(table)

    def is_same(now: Any) -> bool:
        return bool(now.equals(then) and _details(now) == details)

    template = f"{{{len(owners)}}}({place})"
    return Check(label, template, (*owners, is_same), nbytes=table.size * 8)


def _columns_of_objects(table: Any) -> list[Any]:
    arrays = [x.values for x in table._mgr.blocks] if hasattr(table, "_mgr") else []
    return [x.ravel() for x in arrays if type(x) is np.ndarray and x.dtype.kind == "O"]


def _details(table: Any) -> list[Any]:
    """What pandas' `equals` passes over."""
    axes = getattr(table, "axes", [table] * hasattr(table, "names"))
    dtypes = [x.dtype for x in table._mgr.blocks] if table.ndim == 2 else [table.dtype]
    return [
        table.ndim == 1 and getattr(table, "name", None),
        repr(getattr(table, "attrs", None)),
        [(*axis.names, axis.dtype) for axis in axes],
        [list(x.categories) for x in dtypes if hasattr(x, "categories")],
    ]


def _wrapped(x: Any) -> tuple[Any, ...] | None:
    """What one of Python's own wrappers holds."""
    if isinstance(x, (functools.partial, functools.partialmethod)):
        return x.func, x.args, x.keywords
    if isinstance(x, (MethodType, BuiltinMethodType, MethodWrapperType)):
        owner = None if isinstance(x.__self__, ModuleType) else x.__self__
        return owner, getattr(x, "__func__", None)
    if isinstance(x, (staticmethod, classmethod, functools._lru_cache_wrapper)):
        return (x.__wrapped__,)
    if isinstance(x, property):
        return x.fget, x.fset
    if isinstance(x, slice):
        return x.start, x.stop, x.step
    if isinstance(x, MappingView) or type(x) is type(vars(type)):
        return tuple(gc.get_referents(x))  # the mapping that it shows
    if x is os.environ:
        return (vars(x)["_data"],)  # Reading it as a mapping would decode every entry.
    if isinstance(x, weakref.ref):
        return (x(),)
    if isinstance(x, contextvars.ContextVar):
        return (x.get(None),)
    return () if isinstance(x, (operator.attrgetter, operator.itemgetter)) else None
