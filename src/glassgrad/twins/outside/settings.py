"""Checks what a library's own Python has read: its options, its registries and its helpers.

A library gets no hooks for that. But `watching` sees which of its code runs, and that code can
only have read its globals and closures, and from those the attributes that it names. They are noted
when the trace has ended, so that what a library sets up on first use is no change.
"""

from __future__ import annotations

import contextvars
import operator
import sys
import threading
from collections import deque
from collections.abc import Iterable, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from glassgrad.core.authors import (
    PYTHON,
    TOOLS,
    installed_package,
    is_changeable,
    is_librarys_class,
    is_users,
    is_users_class,
    package_of,
)
from glassgrad.twins.blocks.places import UNBOUND, Cell, cells
from glassgrad.twins.outside import checks
from glassgrad.twins.outside.checks import Check
from glassgrad.twins.outside.reads import CONTAINERS, FIXED, global_names

LABEL = "a library's settings"
#: NumPy's few settings have checks of their own.
PASSED_OVER = TOOLS | {"numpy", "glassgrad", PYTHON}


def has_settings(kind: type) -> bool:
    """Whether an option may bear on its operators, items and attributes."""
    if package_of(kind) == "pandas":
        return kind.__module__.startswith("pandas._config")
    return is_librarys_class(kind) and package_of(kind) not in ("numpy", "scipy")


class Settings:
    def __init__(self) -> None:
        #: By id: the code that has run, with its globals.
        self.ran: dict[int, tuple[CodeType, dict[str, Any]]] = {}
        #: The functions that were called and the classes of what they were given.
        self.roots: list[Any] = []
        #: Those of objects from outside. They may gain entries, but the old ones must stay.
        self.caches: list[Any] = []

    def checks(self) -> tuple[list[Check], list[Any]]:
        """With them, the user's own functions and objects that a library has been set to use."""
        found = _Survey(self)
        return found.checks(), found.users


class _Survey:
    def __init__(self, settings: Settings) -> None:
        self._ran = settings.ran
        self._names = {name for code, _ in self._ran.values() for name in _names_in(code)}
        self._seen: dict[int, Any] = {id(sys.modules): None}
        #: By id: namespaces, each with the keys that count.
        self._entries: dict[int, tuple[Any, dict[Any, None]]] = {}
        #: Containers that are compared whole, and namespaces that may not grow.
        self._dicts: list[Any] = []
        self._containers: list[Any] = []
        self._sized: list[Any] = []
        self._functions: list[FunctionType] = []
        self._others: list[Check] = []
        self.users: list[Any] = []
        self._pending = deque(settings.roots)
        for cache in settings.caches:
            if isinstance(cache, dict):
                self._take(cache, list(cache))
            else:
                self._pending.append(cache)
        for code, namespace in self._ran.values():
            self._take_named(namespace, global_names(code)[0])
        while self._pending:
            if not isinstance(x := self._pending.popleft(), FIXED) and id(x) not in self._seen:
                self._seen[id(x)] = x
                self._visit(x)

    def checks(self) -> list[Check]:
        """One for nearly all. There may be thousands, so no Python runs for any of them."""
        owners = [owner for owner, _ in self._entries.values()]
        getters: list[Any] = [operator.itemgetter(*keys) for _, keys in self._entries.values()]
        owners += self._functions
        getters += [operator.attrgetter("__defaults__")] * len(self._functions)
        dicts, containers, sized = self._dicts, self._containers, self._sized
        entries, lengths = list(map(operator.call, getters, owners)), list(map(len, sized))
        old_dicts, old_containers = (
            [dict(dict.items(x)) for x in dicts],
            [x.copy() for x in containers],
        )

        names = self._names - {"__slotnames__"}  # which a class gains when an instance is copied
        own = list(map(names.intersection, sized))

        def hold() -> bool:
            try:
                return (
                    list(map(operator.call, getters, owners)) == entries
                    and (
                        list(map(len, sized)) == lengths
                        or list(map(names.intersection, sized)) == own
                    )
                    and containers == old_containers
                    and all(map(dict.__eq__, dicts, old_dicts))
                )
            except Exception:  # from the `==` of something new
                return False

        return [Check(LABEL, "{0}()", (hold,)), *self._others] if owners else self._others

    def _take(self, owner: Any, keys: Iterable[Any]) -> None:
        for key in keys:
            self._entries.setdefault(id(owner), (owner, {}))[1][key] = None
            self._pending.append(owner[key])

    def _take_named(self, namespace: Mapping[str, Any], names: Iterable[str]) -> None:
        """What a library keeps for itself in a cache changes no result."""
        self._take(namespace, [x for x in names if x in namespace and "cache" not in x.lower()])

    def _visit(self, x: Any) -> None:
        kind = type(x)
        if kind is FunctionType:
            self._function(x)
        elif kind in (MethodType, staticmethod, classmethod):
            self._pending += [x.__func__, getattr(x, "__self__", None)]
        elif isinstance(x, ModuleType):
            if package_of(x) not in PASSED_OVER:
                self._take_named(vars(x), self._names.intersection(vars(x)))
        elif isinstance(x, type):
            self._class(x)
        elif kind is np.ndarray:
            self._others += [checks.unchanged_contents(LABEL, x)._replace(subject=None)]
        elif kind is contextvars.ContextVar:
            self._other("{0}.get(None)", (x,), x.get(None))
        elif isinstance(x, threading.local):
            for name in self._names.intersection(vars(x)):
                self._other("getattr({0}, {1})", (x, name), getattr(x, name))
        elif isinstance(x, (tuple, frozenset, *CONTAINERS)):
            self._container(x)
        elif _is_users(kind):
            self.users.append(x)
        elif package_of(kind) not in PASSED_OVER or kind is SimpleNamespace:
            self._instance(x)

    def _function(self, function: FunctionType) -> None:
        if _is_users(function):
            self.users.append(function)
        elif package_of(function) != "glassgrad":
            if function.__defaults__ and id(function.__code__) in self._ran:
                self._functions.append(function)
            held = [cell.get() for cell in cells(function, Cell)]
            self._pending += [x for x in held if x is not UNBOUND]

    def _class(self, kind: type) -> None:
        if _is_open(kind) and not _is_users(kind):
            self._sized.append(members := vars(kind))
            self._take_named(members, self._names.intersection(members))
        self._pending += filter(_is_open, kind.__mro__[1:])

    def _container(self, x: Any) -> None:
        base = next(each for each in (tuple, frozenset, *CONTAINERS) if isinstance(x, each))
        if base is dict:
            self._dicts.append(x)
        elif base in CONTAINERS and type(x) is base:
            self._containers.append(x)
        self._pending += dict.values(x) if base is dict else base.__iter__(x)
        if type(x) is not base:
            self._instance(x)

    def _instance(self, x: Any) -> None:
        self._pending.append(type(x))
        if type(x).__dictoffset__:
            own = object.__getattribute__(x, "__dict__")
            self._take_named(own, self._names.intersection(own))

    def _other(self, place: str, owners: tuple[Any, ...], value: Any) -> None:
        self._others.append(checks.unchanged(LABEL, place, owners, value))
        self._pending.append(value)


def _is_open(kind: type) -> bool:
    return is_changeable(kind) and package_of(kind) not in PASSED_OVER


def _is_users(x: Any) -> bool:
    """Here a package that is installed is most likely one that the library depends on."""
    if isinstance(x, type):
        is_own, file = is_users_class(x), getattr(sys.modules.get(x.__module__), "__file__", "")
    else:
        is_own, file = is_users(x), x.__globals__.get("__file__")
    return is_own and installed_package(str(file)) is None


def _names_in(code: CodeType) -> list[str]:
    """Its own too, by which its class holds it; and any that `getattr` may be given."""
    return [code.co_name, *code.co_names, *[x for x in code.co_consts if type(x) is str]]
