"""Finds what a function reads from outside its arguments, and makes a check for each value.

The search runs before the trace, and never runs the user's code. It follows each path in the
function's bytecode through the live objects, as far as it can. The value at a path's end might
be used in any way, so it *escapes*:

- a function's own paths are followed in turn;
- a container or array is checked whole, and its items escape;
- any other object is checked along each *loose* path: one that starts at a value unknown to us.

So `for layer in self.layers: layer.scale` checks the list and every layer's `scale`.
Checking too much only costs time. Checking too little would give stale results.
"""

from __future__ import annotations

import array
import builtins
import contextvars
import dataclasses
import enum
import functools
import io
import sys
from collections import deque
from collections.abc import Callable, Iterator
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from glassgrad.tracing import Tracer, is_traced
from glassgrad.transforms.jitting import objects
from glassgrad.transforms.jitting.authors import Author, author_of
from glassgrad.transforms.jitting.checks import (
    Check,
    unchanged,
    unchanged_contents,
    unchanged_items,
)
from glassgrad.transforms.jitting.objects import UNKNOWN, Inert
from glassgrad.transforms.jitting.randomness import Draws
from glassgrad.transforms.jitting.reads import Path, Step, paths_read

#: The search goes outward from the function, and stops after this many objects.
MOST_VALUES = 20_000
# How many calls deep the search goes into installed packages.
_MOST_HOPS = 2

_ATOMS = (str, bytes, int, float, complex, type(None), np.generic, np.dtype, np.ufunc, enum.Enum)
_CONTAINERS = (list, dict, set, deque, bytearray, array.array)
_ONLY_WRITES = {"append", "appendleft", "extend", "add", "insert", "update", "clear"}
_NOT_CONTENTS = {"shape", "ndim", "size", "dtype"}
# With one of these, code can read attributes whose names it does not spell out.
_REFLECTION = {"getattr", "hasattr", "vars", "__dict__", "attrgetter", "methodcaller"}
_NO_BEARING = {"__repr__", "__str__", "__hash__", "__setattr__", "__delattr__", "__del__"}
_CONSTRUCTORS = {"__new__", "__init__", "__post_init__"}


class Found(NamedTuple):
    value: Any
    label: str
    #: How many of a library's functions or objects stand between the user's code and the value.
    hops: int = 0


class Captured:
    """Call `add` for each starting point, then `search`."""

    def __init__(self) -> None:
        self.draws = Draws()
        self.has_traced_values = False
        #: The first value that the search had no room for.
        self.unchecked: str | None = None
        self._checks: dict[tuple[Any, ...], Check] = {}
        self._seen: dict[Any, Any] = {}  # It holds the objects, so that no id is used again.
        self._pending: deque[Callable[[], None]] = deque()
        self._objects: list[tuple[Found, set[str]]] = []  # each with its attributes' names
        self._loose: dict[Path, None] = {}
        self._reflects = False
        self._home: str | None = None  # the package of the first function met

    def add(self, value: Any, label: str) -> None:
        self._escape(Found(value, label))

    def search(self, all_attributes: bool = False) -> list[Check]:
        if all_attributes:
            self._note_reflection()
        while self._pending:
            self._pending.popleft()()
        return list(self._checks.values())

    # Bookkeeping

    def _is_new(self, *things: Any) -> bool:
        return self._seen.setdefault(tuple(map(id, things)), things) is things

    def _later(self, function: Callable[..., None], *args: Any) -> None:
        self._pending.append(functools.partial(function, *args))

    def _check(self, check: Check) -> None:
        self._checks.setdefault((check.template, *map(id, check.operands[:2])), check)

    def _author(self, thing: Any) -> Author:
        author, package = author_of(thing)
        return Author.USER if author is Author.INSTALLED and package == self._home else author

    def _escape(self, found: Found) -> None:
        value = found.value
        if value is not UNKNOWN and not isinstance(value, (Inert, *_ATOMS)) and self._is_new(value):
            if len(self._seen) <= MOST_VALUES:
                self._later(self._explore, found)
            else:
                self.unchecked = self.unchecked or found.label

    def _note_loose(self, path: Path, steps: tuple[Step, ...]) -> None:
        while steps and not steps[0].is_attribute:
            steps = steps[1:]  # Whatever had these keys has escaped, with all its items.
        path = Path("optional" if path.root == "optional" else "other", "", steps, path.is_written)
        if steps and path not in self._loose:
            self._loose[path] = None
            self.draws.note_names(step.key for step in steps)
            for found, names in self._objects:
                self._try_loose(found, names, path)

    def _note_reflection(self) -> None:
        if not self._reflects:
            self._reflects = True
            for found, _ in self._objects:
                self._later(self._reflect_on, found)

    # Values that escape

    def _explore(self, found: Found) -> None:
        value, label = found.value, found.label
        if isinstance(value, Tracer):
            self.has_traced_values |= is_traced(value)
        elif isinstance(value, np.ndarray):
            self._check(unchanged_contents(label, value))
        elif self.draws.note(value, label):
            pass
        elif isinstance(value, FunctionType):
            self._function(found, UNKNOWN)
        elif isinstance(value, MethodType) and isinstance(value.__func__, FunctionType):
            self._function(found._replace(value=value.__func__), value.__self__)
        elif parts := objects.wrapped_values(value):
            if isinstance(value, contextvars.ContextVar):
                self._check(unchanged(label, "{0}.get(None)", (value,), parts[0]))
            for part in parts:
                self._escape(found._replace(value=part))
        elif objects.is_table(value):
            self._check(Check(label, "{0}.equals({1})", (value, value.copy())))
        elif value is sys.modules:
            for name, module in value.copy().items():
                if isinstance(module, ModuleType) and self._author(module) is Author.USER:
                    self._escape(found._replace(value=module, label=name))
        elif isinstance(value, Iterator) and not isinstance(value, io.IOBase):
            self._check(Check(label, "False", ()))  # Nobody can tell what comes next.
        else:
            self._items(found)
            if type(value) not in (tuple, frozenset, *_CONTAINERS):
                self._object(found)

    def _items(self, found: Found) -> None:
        value, label, hops = found
        is_mapping = objects.is_mapping(value)
        if is_mapping or isinstance(value, _CONTAINERS):
            self._check(unchanged_items(label, value))
        elif not isinstance(value, (tuple, frozenset)):
            return
        for key, item in value.items() if is_mapping else enumerate(value):
            if is_mapping:
                self._escape(Found(key, label, hops))
            if not isinstance(item, _ATOMS):
                self._escape(Found(item, f"{label}[{key!r}]", hops))

    def _object(self, found: Found) -> None:
        value, author = found.value, self._author(found.value)
        if isinstance(value, type) and author is not Author.USER:
            return
        names = {*objects.stored_names(value)}.union(*map(vars, objects.classes_of(value)))
        self._objects.append((found, names))
        for path in self._loose:
            self._try_loose(found, names, path)
        is_instance = not isinstance(value, (type, ModuleType))
        # We do not read a library's methods, so they may use any attribute and call any method.
        has_library_methods = is_instance and self._has_library_methods(value)
        is_record = is_instance and dataclasses.is_dataclass(type(value))
        if is_record or (has_library_methods and author is Author.GLASSGRAD):
            self._all_attributes(found)
        elif has_library_methods and found.hops == 0:
            # A package of settings keeps each one deep inside. NumPy and SciPy do not.
            self._all_attributes(found._replace(hops=int(author is Author.NUMERICAL)))
        elif self._reflects:
            self._reflect_on(found)
        if author is Author.USER and not isinstance(value, ModuleType):
            self._unnamed_methods(found, has_library_methods)

    def _has_library_methods(self, value: Any) -> bool:
        authors = {self._author(owner) for owner in objects.classes_of(value)}
        return bool(authors - {Author.USER, Author.PYTHON})

    def _unnamed_methods(self, found: Found, every_method: bool) -> None:
        """Operators and calls reach methods without naming them, and `super()` overridden ones."""
        is_class, overriding = isinstance(found.value, type), set()
        for owner in objects.classes_of(found.value):
            for name, member in vars(owner).items() if self._author(owner) is Author.USER else ():
                is_reached = every_method or name.startswith("__") or name in overriding
                is_ruled_out = name in _NO_BEARING or (name in _CONSTRUCTORS and not is_class)
                overriding.add(name)
                if isinstance(member, FunctionType) and is_reached and not is_ruled_out:
                    receiver = UNKNOWN if is_class else found.value
                    self._function(found._replace(value=member), receiver)

    def _reflect_on(self, found: Found) -> None:
        if found.hops == 0 or self._author(found.value) is Author.USER:
            self._all_attributes(found)

    def _all_attributes(self, found: Found) -> None:
        value, author = found.value, self._author(found.value)
        if isinstance(value, ModuleType) and author is not Author.USER:
            return
        if author is Author.PYTHON and not objects.is_namespace(value):
            return
        names = list(objects.stored_names(value))
        if self._reflects and names:
            self._check(Check(found.label, "len({0}.__dict__) == {1}", (value, len(names))))
        for owner in objects.classes_of(value):
            is_own = self._reflects and self._author(owner) is Author.USER
            members = vars(owner).items()
            names += [n for n, m in members if is_own or isinstance(m, MemberDescriptorType)]
        for name in names:
            if isinstance(name, str) and not name.startswith("__"):
                # From SciPy 1.18 on, a curve keeps its coefficients in a second object.
                holder = found._replace(hops=0) if name == "_delegate_to" else found
                self._follow(holder, Path("other", "", (Step(True, name),)))

    # Functions

    def _function(self, found: Found, receiver: Any) -> None:
        function, label, hops = found
        if not self._is_new(function, receiver):
            return
        author, package = author_of(function)
        if self._home is None and author in (Author.USER, Author.INSTALLED):
            self._home = package
        author = self._author(function)
        if author is Author.USER or (author is Author.INSTALLED and hops < _MOST_HOPS):
            self._code(function, receiver, 0 if author is Author.USER else hops + 1)
            return
        # A library's function can only lead to the user's values through what it was given.
        self._escape(Found(receiver, label.rpartition(".")[0] or label, hops))
        for name, cell in _cells(function).items():
            value = objects.cell_contents(cell)
            if callable(value) or author is Author.GLASSGRAD:
                self._escape(Found(value, label, hops))
            if author is Author.GLASSGRAD and self._author(value) is Author.USER:
                for path in paths_read(function.__code__):  # such as the user's `optimizer.step`
                    if path.root == "cell" and path.name == name:
                        self._follow(Found(value, name, hops), path)

    def _code(self, function: FunctionType, receiver: Any, hops: int) -> None:
        code, name, cells = function.__code__, function.__name__, _cells(function)
        self._check(unchanged(name, "{0}.__code__", (function,), code))  # %autoreload swaps it.
        for defaults in ("__defaults__", "__kwdefaults__"):
            self._escape(Found(getattr(function, defaults), f"{name}.{defaults}", hops))
        for path in paths_read(code):
            if _REFLECTION.intersection([path.name, *(step.key for step in path.steps)]):
                self._note_reflection()
            if path.root == "global":
                value = self._global(function.__globals__, path.name)
            elif path.root == "cell":
                value = objects.cell_contents(cell := cells[path.name])
                if value is not UNKNOWN:
                    self._check(unchanged(path.name, "{0}.cell_contents", (cell,), value))
            elif path.root == "import":
                self.draws.note_names(path.name.split("."))
                value = objects.imported_modules(function.__globals__, path.name)
            else:
                value = receiver if path.root == "self" else UNKNOWN
            self._follow(Found(value, path.name, hops), path)

    def _global(self, namespace: dict[str, Any], name: str) -> Any:
        if name in namespace:
            self._check(unchanged(name, "{0}[{1}]", (namespace, name), namespace[name]))
            return namespace[name]
        self._check(Check(name, "{1} not in {0}", (namespace, name)))
        return getattr(builtins, name, UNKNOWN)

    # Paths

    def _try_loose(self, found: Found, names: set[str], path: Path) -> None:
        if path.steps[0].key in names or path.root == "optional":
            self._later(self._follow, found, path)

    def _follow(self, found: Found, path: Path) -> None:
        steps = path.steps
        while steps and found.value is not UNKNOWN:
            step, steps = steps[0], steps[1:]
            label = f"{found.label}{step}"
            read = self._attribute if step.is_attribute else self._item
            found = Found(read(found, step.key, label), label, found.hops)
        if found.value is UNKNOWN:
            self._note_loose(path, steps)
        elif not path.is_written:
            self._escape(found)

    def _item(self, found: Found, key: Any, label: str) -> Any:
        owner = found.value
        if objects.has_column(owner, key):
            self._check(Check(label, "{0}[{1}].equals({2})", (owner, key, owner[key].copy())))
            return UNKNOWN
        if type(owner) is dict:
            is_there = key in owner
        else:
            is_sequence = type(owner) in (list, tuple) and isinstance(key, int)
            is_there = is_sequence and -len(owner) <= key < len(owner)
        if not is_there:
            self._escape(found)
            return UNKNOWN
        if type(owner) is not tuple:
            self._check(unchanged(label, "{0}[{1}]", (owner, key), owner[key]))
        return owner[key]

    def _attribute(self, found: Found, name: str, label: str) -> Any:
        owner = found.value
        self.draws.note_names([name])
        is_library = self._author(owner) not in (Author.USER, Author.INSTALLED)
        if isinstance(owner, ModuleType) and is_library:
            return getattr(owner, name, UNKNOWN)
        if isinstance(owner, np.ndarray) and name in _NOT_CONTENTS:
            return UNKNOWN
        if isinstance(owner, _CONTAINERS) and name in _ONLY_WRITES:
            return UNKNOWN
        if objects.has_column(owner, name) and not hasattr(type(owner), name):
            return self._item(found, name, label)
        if isinstance(owner, (np.ndarray, Tracer, *_ATOMS)) or objects.is_table(owner):
            self._escape(found)
            return UNKNOWN
        member = objects.class_member(owner, name)
        is_stored = name in objects.stored_names(owner) and not hasattr(type(member), "__set__")
        if not is_stored and not objects.is_plain_member(member):
            self._computed_attribute(found, name, member, label)
            return UNKNOWN
        value = getattr(owner, name, UNKNOWN)
        is_fixed = objects.is_field(member) or (is_stored and objects.is_frozen(owner))
        if value is not UNKNOWN and not is_fixed:
            place = f"{{0}}.{name}" if objects.is_spelled_plainly(name) else "getattr({0}, {1})"
            self._check(unchanged(label, place, (owner, name), value))
        return value

    def _computed_attribute(self, found: Found, name: str, member: Any, label: str) -> None:
        """A property, a descriptor or `__getattr__` gives it, or it is not there yet."""
        owner = found.value
        if type(owner).__dictoffset__ and not hasattr(type(member), "__set__"):
            self._check(Check(label, "{1} not in {0}.__dict__", (owner, name)))
        if isinstance(member, functools.cached_property):
            member = property(member.func)
        if isinstance(member, property) and isinstance(member.fget, FunctionType):
            receiver = UNKNOWN if isinstance(owner, type) else owner
            self._function(Found(member.fget, label, found.hops), receiver)
        else:
            self._escape(found)
            self._escape(Found(member, label, found.hops))


def _cells(function: FunctionType) -> dict[str, Any]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
