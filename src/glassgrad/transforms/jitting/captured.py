"""Finds what a function reads from outside its arguments, and makes a check for each value.

The search runs before the trace, and never runs the user's code. It follows each path in the
function's bytecode through the live objects, as far as it can. The value at a path's end might
be used in any way, so it *escapes*:

- a function's own paths are followed in turn;
- a container or array is checked whole, and its items escape;
- any other object is checked for each attribute that the code reads from values unknown to us.

So `for layer in self.layers: layer.scale` checks the list and every layer's `scale`.
Checking too much only costs time. Checking too little would give stale results.
"""

from __future__ import annotations

import array
import builtins
import dataclasses
import enum
import functools
import io
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from types import (
    BuiltinMethodType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np

from glassgrad.core.errors import TraceError
from glassgrad.core.primitive import Traced
from glassgrad.transforms.jitting.authors import Author, author_of
from glassgrad.transforms.jitting.checks import (
    Check,
    unchanged,
    unchanged_contents,
    unchanged_items,
)
from glassgrad.transforms.jitting.randomness import Draws
from glassgrad.transforms.jitting.reads import Path, Step, paths_read

MOST_VALUES = 200_000
# How many calls deep the search goes into installed packages.
_MOST_HOPS = 2

_ATOMS = (str, bytes, int, float, complex, type(None), np.generic, np.dtype, np.ufunc, enum.Enum)
_CONTAINERS = (list, dict, set, deque, bytearray, array.array)
_ONLY_WRITES = {"append", "appendleft", "extend", "add", "insert", "update", "clear"}
_NOT_CONTENTS = {"shape", "ndim", "size", "dtype"}
# With one of these, code can read attributes whose names it does not spell out.
_REFLECTION = {"getattr", "hasattr", "vars", "__dict__", "attrgetter", "methodcaller", "copy"}
_NO_BEARING = {"__repr__", "__str__", "__hash__", "__setattr__", "__delattr__", "__del__"}
_UNBOUND = object()


class Found(NamedTuple):
    value: Any
    label: str
    hops: int = 0


class Captured:
    """Call `add` for each starting point, then `search`."""

    def __init__(self) -> None:
        self.draws = Draws()
        self.has_tracers = False
        self._checks: dict[tuple[Any, ...], Check] = {}
        self._seen: dict[Any, Any] = {}  # It holds the objects, so that no id is used again.
        self._pending: deque[Callable[[], None]] = deque()
        self._objects: list[Found] = []
        self._loose: dict[Path, None] = {}  # paths that start at unknown values
        self._reflects = False
        self._home: str | None = None

    def add(self, value: Any, label: str) -> None:
        self._escape(Found(value, label))

    def search(self, everything: bool = False) -> list[Check]:
        if everything:
            self._note_reflection()
        while self._pending:
            self._pending.popleft()()
        return list(self._checks.values())

    # Bookkeeping

    def _is_new(self, key: Any, *things: Any) -> bool:
        is_new = key not in self._seen
        self._seen.setdefault(key, things)
        return is_new

    def _later(self, function: Callable[..., None], *args: Any) -> None:
        self._pending.append(functools.partial(function, *args))

    def _check(self, check: Check) -> None:
        self._checks.setdefault((check.template, *map(id, check.operands[:2])), check)

    def _escape(self, found: Found) -> None:
        if not isinstance(found.value, _ATOMS) and self._is_new(id(found.value), found.value):
            if len(self._seen) > MOST_VALUES:
                raise TraceError(
                    f"gg.jit checks what a function reads from outside, and `{found.label}` takes "
                    f"that past {MOST_VALUES:,} objects.\n"
                    "Keep such data in arrays, or pass the part that is needed as an argument."
                )
            self._later(self._explore, found)

    def _note_loose(self, steps: tuple[Step, ...], is_written: bool) -> None:
        while steps and not steps[0].is_attribute:
            steps = steps[1:]  # Whatever had these keys has escaped, with all its items.
        path = Path("other", "", steps, is_written)
        if steps and path not in self._loose:
            self._loose[path] = None
            self.draws.note_names(step.key for step in steps)
            for found in self._objects:
                self._later(self._follow_if_present, found, path)

    def _note_reflection(self) -> None:
        if not self._reflects:
            self._reflects = True
            for found in self._objects:
                self._later(self._all_attributes, found)

    # Values that escape

    def _explore(self, found: Found) -> None:
        value, label, hops = found
        if isinstance(value, Traced):
            self.has_tracers = True
        elif isinstance(value, np.ndarray):
            self._check(unchanged_contents(label, value))
        elif self.draws.note(value, label):
            pass
        elif isinstance(value, FunctionType):
            self._function(found, _UNBOUND)
        elif isinstance(value, MethodType) and isinstance(value.__func__, FunctionType):
            self._function(found._replace(value=value.__func__), value.__self__)
        elif parts := _parts_of_callable(value):
            for part in parts:
                self._escape(found._replace(value=part))
        elif _is_table(value):
            self._check(Check(label, "{0}.equals({1})", (value, value.copy())))
        elif isinstance(value, Iterator) and not isinstance(value, io.IOBase):
            self._check(Check(label, "False", ()))  # Nobody can tell what comes next.
        else:
            self._items(found)
            self._object(found)

    def _items(self, found: Found) -> None:
        value, label, hops = found
        is_mapping = _is_mapping(value)
        if is_mapping or isinstance(value, _CONTAINERS):
            self._check(unchanged_items(label, value))
        elif not isinstance(value, (tuple, frozenset)):
            return
        for key, item in value.items() if is_mapping else enumerate(value):
            if not isinstance(item, _ATOMS):
                self._escape(Found(item, f"{label}[{key!r}]", hops))

    def _object(self, found: Found) -> None:
        value, label, hops = found
        if type(value) in (tuple, frozenset, *_CONTAINERS):
            return
        author = self._author(value)
        if isinstance(value, (type, ModuleType)):
            if author is not Author.USER and isinstance(value, type):
                return
        elif author is Author.GLASSGRAD or dataclasses.is_dataclass(value):
            self._all_attributes(found)
        elif author in (Author.NUMERICAL, Author.INSTALLED) and hops == 0:
            self._all_attributes(found._replace(hops=1))  # Its own methods read what they like.
        if author is Author.USER and not isinstance(value, ModuleType):
            self._special_methods(found)
        self._objects.append(found)
        for path in self._loose:
            self._later(self._follow_if_present, found, path)
        if self._reflects:
            self._all_attributes(found)

    def _special_methods(self, found: Found) -> None:
        """Operators and calls reach these without naming them, and `super()` the overridden."""
        is_class = isinstance(found.value, type)
        seen = set()
        for owner in (found.value if is_class else type(found.value)).__mro__:
            for name, member in vars(owner).items() if self._author(owner) is Author.USER else ():
                is_special = name.startswith("__") and name not in _NO_BEARING
                if not is_class and name in ("__init__", "__post_init__"):
                    continue
                if isinstance(member, FunctionType) and (is_special or name in seen):
                    self._function(
                        found._replace(value=member), _UNBOUND if is_class else found.value
                    )
                seen.add(name)

    def _all_attributes(self, found: Found) -> None:
        value = found.value
        author = self._author(value)
        if isinstance(value, ModuleType) and author is not Author.USER:
            return
        if author is Author.PYTHON and not _is_namespace(value):
            return
        classes = value.__mro__ if isinstance(value, type) else type(value).__mro__
        names = list(getattr(value, "__dict__", ()))
        for owner in classes:
            is_own = self._reflects and self._author(owner) is Author.USER
            members = vars(owner).items()
            names += [n for n, m in members if is_own or isinstance(m, MemberDescriptorType)]
        for name in names:
            if isinstance(name, str) and not name.startswith("__"):
                self._follow_if_present(found, Path("other", "", (Step(True, name),)))
        if self._reflects and hasattr(value, "__dict__"):
            self._check(Check(found.label, "len({0}.__dict__) == {1}", (value, len(vars(value)))))

    # Functions

    def _author(self, thing: Any) -> Author:
        author, package = author_of(thing)
        return Author.USER if author is Author.INSTALLED and package == self._home else author

    def _function(self, found: Found, receiver: Any) -> None:
        function, label, hops = found
        if not self._is_new((id(function), id(receiver)), function, receiver):
            return
        author, package = author_of(function)
        if self._home is None and author in (Author.USER, Author.INSTALLED):
            self._home = package
        author = self._author(function)
        hops += author is Author.INSTALLED
        if author is Author.USER or (author is Author.INSTALLED and hops <= _MOST_HOPS):
            self._code(function, receiver, hops)
            return
        # A library's function can only lead to the user's values through what it was given.
        if receiver is not _UNBOUND:
            self._escape(Found(receiver, label.rpartition(".")[0] or label, found.hops))
        for cell in function.__closure__ or ():
            value = _contents(cell)
            if callable(value) or author is Author.GLASSGRAD:
                self._escape(Found(value, label, hops))

    def _code(self, function: FunctionType, receiver: Any, hops: int) -> None:
        code, name = function.__code__, function.__name__
        self._check(unchanged(name, "{0}.__code__", (function,), code))  # %autoreload swaps it.
        for defaults in ("__defaults__", "__kwdefaults__"):
            if value := getattr(function, defaults):
                self._escape(Found(value, f"{name}.{defaults}", hops))
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        for path in paths_read(code):
            if _REFLECTION.intersection([path.name, *(step.key for step in path.steps)]):
                self._note_reflection()
            if path.root == "global":
                value = self._global(function.__globals__, path.name)
            elif path.root == "cell":
                value = _contents(cell := cells[path.name])
                if value is not _UNBOUND:
                    self._check(unchanged(path.name, "{0}.cell_contents", (cell,), value))
            elif path.root == "import":
                self.draws.note_names(path.name.split("."))
                value = _imported(function.__globals__, path.name)
            else:
                value = receiver if path.root == "self" else _UNBOUND
            self._follow(Found(value, path.name, hops), path)

    def _global(self, namespace: dict[str, Any], name: str) -> Any:
        if name in namespace:
            self._check(unchanged(name, "{0}[{1}]", (namespace, name), namespace[name]))
            return namespace[name]
        self._check(Check(name, "{1} not in {0}", (namespace, name)))
        return getattr(builtins, name, _UNBOUND)

    # Paths

    def _follow_if_present(self, found: Found, path: Path) -> None:
        value, name = found.value, path.steps[0].key
        if name in getattr(value, "__dict__", ()) or _class_member(value, name) is not _UNBOUND:
            self._follow(found, path)

    def _follow(self, found: Found, path: Path) -> None:
        steps = path.steps
        while steps and found.value is not _UNBOUND:
            step, steps = steps[0], steps[1:]
            label = f"{found.label}{step}"
            read = self._attribute if step.is_attribute else self._item
            found = Found(read(found, step.key, label), label, found.hops)
        if found.value is _UNBOUND:
            self._note_loose(steps, path.is_written)
        elif not path.is_written:
            self._escape(found)

    def _item(self, found: Found, key: Any, label: str) -> Any:
        owner = found.value
        if type(owner) is dict:
            is_there = key in owner
        else:
            is_sequence = type(owner) in (list, tuple) and isinstance(key, int)
            is_there = is_sequence and -len(owner) <= key < len(owner)
        if not is_there:
            self._escape(found)
            return _UNBOUND
        if type(owner) is not tuple:
            self._check(unchanged(label, "{0}[{1}]", (owner, key), owner[key]))
        return owner[key]

    def _attribute(self, found: Found, name: str, label: str) -> Any:
        """The attribute's value, or `_UNBOUND` if only running code would tell."""
        owner = found.value
        self.draws.note_names([name])
        if isinstance(owner, ModuleType) and self._author(owner) not in (
            Author.USER,
            Author.INSTALLED,
        ):
            return getattr(owner, name, _UNBOUND)
        if isinstance(owner, (np.ndarray, *_ATOMS)) or _is_table(owner):
            if name not in _NOT_CONTENTS or _is_table(owner):
                self._escape(found)
            return _UNBOUND
        if isinstance(owner, _CONTAINERS) and name in _ONLY_WRITES:
            return _UNBOUND
        member = _class_member(owner, name)
        is_stored = name in getattr(owner, "__dict__", ())
        if isinstance(member, functools.cached_property) and not is_stored:
            self._check(Check(label, "{1} not in {0}.__dict__", (owner, name)))
            member = property(member.func)
        if isinstance(member, property) and isinstance(member.fget, FunctionType):
            receiver = _UNBOUND if isinstance(owner, type) else owner
            self._function(Found(member.fget, label, found.hops), receiver)
            return _UNBOUND
        if not is_stored and not _is_plain_member(member):
            self._escape(found)  # Its `__getattr__`, or the descriptor's `__get__`, decides.
            self._escape(Found(member, label, found.hops))
            return _UNBOUND
        value = getattr(owner, name, _UNBOUND)
        if value is not _UNBOUND and not _is_frozen(owner):
            place = f"{{0}}.{name}" if name.isidentifier() else "getattr({0}, {1})"
            self._check(unchanged(label, place, (owner, name), value))
        return value


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _UNBOUND


def _imported(namespace: dict[str, Any], name: str) -> Any:
    """The modules that an `import` inside a function may mean."""
    relative = f"{namespace.get('__package__')}.{name}".rstrip(".")
    candidates = (name, name.partition(".")[0], relative)
    return tuple(sys.modules[module] for module in candidates if module in sys.modules)


def _parts_of_callable(value: Any) -> tuple[Any, ...]:
    if isinstance(value, (functools.partial, functools.partialmethod)):
        return value.func, value.args, *value.keywords.values()
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, BuiltinMethodType):
        return (None if isinstance(value.__self__, ModuleType) else value.__self__,)
    if isinstance(value, functools._lru_cache_wrapper):
        return (value.__wrapped__,)
    return ()


def _class_member(owner: Any, name: str) -> Any:
    classes = owner.__mro__ if isinstance(owner, type) else type(owner).__mro__
    return next((vars(each)[name] for each in classes if name in vars(each)), _UNBOUND)


def _is_plain_member(member: Any) -> bool:
    """Whether looking it up runs none of the user's code, and gives the same each time."""
    if member is _UNBOUND:
        return False
    simple = (FunctionType, staticmethod, classmethod, MemberDescriptorType)
    is_field = type(member).__name__ == "_tuplegetter"
    return isinstance(member, simple) or is_field or not hasattr(type(member), "__get__")


def _is_frozen(owner: Any) -> bool:
    settings = getattr(type(owner), "__dataclass_params__", None)
    return isinstance(owner, tuple) or (settings is not None and settings.frozen)


def _is_mapping(value: Any) -> bool:
    """A dict, or one of Python's own stand-ins for one, whose items are cheap to read."""
    return isinstance(value, dict) or (
        isinstance(value, Mapping) and author_of(type(value).__getitem__)[0] is Author.PYTHON
    )


def _is_namespace(value: Any) -> bool:
    return isinstance(value, SimpleNamespace) or type(value).__name__ == "Namespace"


def _is_table(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, (pandas.DataFrame, pandas.Series))
