"""Notes each value that a trace reads from outside, with a check that it is still the same.

The function and its static arguments are outside, and so is whatever is read from something that
is. Only what is really read is checked: `cfg["lr"]` checks one entry, and `X @ w` nothing in X,
which compiled code reads afresh. What a library is given may be used in any way: see `walking`.
"""

from __future__ import annotations

import dis
import functools
from collections import Counter, defaultdict, deque
from collections.abc import Container, Hashable, Iterator
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from glassgrad.core import tree
from glassgrad.core.authors import is_changeable, is_librarys_class, is_users, is_users_class
from glassgrad.core.node import Traced
from glassgrad.core.ownership import owner_of
from glassgrad.tracing import is_traced
from glassgrad.twins.blocks.places import UNBOUND, Attribute, Cell, Item, Place, cells
from glassgrad.twins.making import is_twin
from glassgrad.twins.outside import checks
from glassgrad.twins.outside.checks import Check, unchanged
from glassgrad.twins.rewriting.source import nested_codes

#: Nothing in these can change.
FIXED: tuple[type, ...] = (str, bytes, int, float, complex, type(None), range, Traced)
FIXED += (np.number, np.bool_, np.datetime64, np.dtype, np.ufunc, type(np.sum))
CONTAINERS = (list, dict, set, deque)

#: More entries than this are checked all together.
_FEW = 32
_NO_BEARING = {"__repr__", "__str__", "__hash__", "__del__"}


class Reads:
    def __init__(self, made: Container[int]) -> None:
        self._made = made
        self.checks: dict[Hashable, Check] = {}
        #: By id: what is outside, each with what the user calls it.
        self.labels: dict[int, str] = {}
        #: By the id of their memory's owner: the arrays among those.
        self.arrays: dict[int, list[np.ndarray]] = defaultdict(list)
        #: The keys of the places that hold a value of this trace's own, and their owners' ids.
        self.own: set[Hashable] = set()
        self.owners: set[int] = set()
        self.has_lock = False
        #: The ids of what a walk has checked whole, and need not go through again.
        self.walked: set[int] = set()
        self._kept: list[Any] = []  # so that no id is used again
        self._entries: Counter[int] = Counter()
        self._functions: set[int] = set()
        self._whole: set[int] = set()

    def is_outside(self, x: Any) -> bool:
        if isinstance(x, np.ndarray):
            return id(owner_of(x)) in self.arrays
        return id(x) in self.labels or isinstance(x, ModuleType)

    def label(self, x: Any) -> str:
        is_named = isinstance(x, (FunctionType, ModuleType, type))
        return self.labels.get(id(x)) or (x if is_named else type(x)).__name__

    def add(self, key: Hashable, check: Check) -> None:
        self.checks.setdefault(key, check)

    def mark(self, x: Any, label: str) -> None:
        """x is outside, and so is whatever it gives access to without a hook."""
        if isinstance(x, FIXED) or id(x) in self.labels or id(x) in self._made or x is UNBOUND:
            return
        self.labels[id(x)] = label
        self._kept.append(x)
        if isinstance(x, np.ndarray):
            self.arrays[id(owner_of(x))].append(x)
        elif isinstance(x, type):
            self._class(x)
        elif isinstance(x, np.void):  # a row of a structured array is a view
            self.add(("row", id(x)), Check(label, "{0}.tobytes() == {1}", (x, x.tobytes())))
        elif is_users_class(type(x)):
            self.mark(type(x), type(x).__name__)
        for part in _fixed_parts(x):
            self.mark(part, label)

    def mark_tree(self, structure: tree.Structure) -> None:
        """Its static parts, and the classes of its containers."""
        if isinstance(structure, tree.Static):
            self.mark(structure.value, self.label(structure.value))
        elif structure is not None:
            self.mark(structure.type, structure.type.__name__)
            for child in structure.children:
                self.mark_tree(child)

    def _class(self, kind: type) -> None:
        """Python calls the special methods without naming them."""
        for base in filter(is_users_class, kind.__mro__):
            self.mark(base, base.__name__)
            for name, member in list(vars(base).items()):
                if name[:2] == "__" and type(member) is FunctionType and name not in _NO_BEARING:
                    self.member(kind, name)

    def kind(self, x: Any) -> None:
        """An instance can be given another `__class__`."""
        if id(x) in self.labels and is_users_class(type(x)):
            self.add(("type", id(x)), Check(self.label(x), "type({0}) is {1}", (x, type(x))))

    # Places

    def place(self, place: Place, label: str, may_lift: bool = True) -> Any:
        value = place.get()
        if place.key in self.checks or place.key in self.own or is_traced(value):
            return value
        self.has_lock |= type(value).__module__ == "_thread" and hasattr(value, "acquire")
        owner, name = place.owner, place.name
        if isinstance(place, Cell):
            check = unchanged(label, "{0}.cell_contents", (owner,), value)
        elif isinstance(place, Item) or isinstance(owner, type):
            owner = vars(owner) if isinstance(owner, type) else owner
            check = unchanged(label, "{0}[{1}]", (owner, name), value)
            if value is UNBOUND or hasattr(type(owner), "__missing__"):
                test = "{1} not in {0}" if value is UNBOUND else "{1} in {0} and " + check.template
                check = check._replace(template=test)
        elif value is UNBOUND:
            is_slot = type(getattr(type(owner), name, None)) is MemberDescriptorType
            test = "not hasattr({0}, {1})" if is_slot else "{1} not in {0}.__dict__"
            check = Check(label, test, (owner, name))
        else:
            check = unchanged(label, checks.attribute_at(name), (owner, name), value)
        if value is not UNBOUND or not isinstance(place, Cell):
            undo = functools.partial(place.put, value)
            subject = place if may_lift and value is not UNBOUND else None
            self.checks[place.key] = check._replace(subject=subject, undo=undo)
        self.mark(value, label)
        return value

    def item(self, owner: Any, key: Any) -> None:
        if id(owner) in self._whole:
            return
        self._entries[id(owner)] += (id(owner), key) not in self.checks
        if self._entries[id(owner)] > 4 * _FEW and id(owner) not in self.owners:
            self.contents(owner)
        else:
            self.place(Item(owner, key), f"{self.label(owner)}[{key!r}]")

    def again(self, label: str, g: Any, args: tuple[Any, ...], answer: Any) -> None:
        """A quick question, which each call asks again."""
        check = Check(label, "same({0}(*{1}), {2})", (g, args, answer))
        self.add((checks.value_key(g), checks.value_key(args)), check)
        self.mark(answer, label)

    def stored(self, owner: Any, name: str) -> None:
        self.place(Attribute(owner, name), f"{self.label(owner)}.{name}")

    def member(self, kind: type, name: str) -> None:
        """Of a class or of one of its bases."""
        for base in kind.__mro__:
            if is_changeable(base) and (is_users_class(base) or is_librarys_class(base)):
                self.stored(base, name)
            if name in vars(base):
                break

    def function(self, function: FunctionType) -> None:
        """A twin is about to run. Its other reads will come through hooks."""
        code, name = function.__code__, function.__name__
        if id(function) in self._functions or (is_twin(code) and id(function) not in self.labels):
            return
        self._functions.add(id(function))
        self._kept.append(function)
        for part in ("__code__", "__defaults__", "__kwdefaults__"):
            if (value := getattr(function, part)) is None:
                continue  # A default that it gains could not change a call that did without.
            self.add((id(function), part), unchanged(name, f"{{0}}.{part}", (function,), value))
            self.mark(value, f"{name}.{part}")
        if function.__kwdefaults__:
            self.contents(function.__kwdefaults__)
        for cell in cells(function, Cell):
            self.mark(cell.owner, cell.name)
            self.place(cell, cell.name)
        self.mark(function.__globals__, "globals()")
        for each in global_names(code)[0]:
            self.place(Item(function.__globals__, each), each)

    # Contents

    def length(self, x: Any) -> None:
        self.add(("len", id(x)), Check(self.label(x), "len({0}) == {1}", (x, len(x)), x))

    def contents(self, x: Any) -> None:
        """Which items a container holds, but not what is in them."""
        if ("items", id(x)) in self.checks:
            return
        label, is_mapping = self.label(x), isinstance(x, dict)
        check = checks.unchanged_items(label, x)
        is_changed = id(x) in self.owners or any(map(is_traced, x.values() if is_mapping else x))
        is_plain = isinstance(x, (list, dict)) and type(type(x).__iter__) is not FunctionType
        if is_plain and (len(x) <= _FEW or is_changed):
            keys = tuple(x) if is_mapping else range(len(x))
            template = "same_items({0}, {1})" if is_mapping else "len({0}) == len({1})"
            self.add(("items", id(x)), check._replace(template=template, operands=(x, keys)))
            for key in keys:
                self.place(Item(x, key), f"{label}[{key!r}]")
        else:
            self.add(("items", id(x)), check)
            self._whole.add(id(x))
        for key, item in x.items() if is_mapping else enumerate(x):
            if not isinstance(item, FIXED):
                self.mark(item, f"{label}[{key!r}]")

    def consume(self, array: np.ndarray) -> None:
        """Plain NumPy has computed from an array, or is about to."""
        for root in self.arrays.get(id(owner_of(array)), ()):
            if ("contents", id(root)) not in self.checks and root.size:
                check = checks.unchanged_contents(self.label(root), root)
                self.add(("contents", id(root)), check)

    def entry(self, array: np.ndarray, index: Any) -> None:
        """A few entries of a large array, as in `t[1] - t[0]`, are checked by themselves."""
        owner = id(owner_of(array))
        self._entries[owner] += 1
        if array.size <= 100 * _FEW or self._entries[owner] > _FEW or array.dtype.kind in "OV":
            self.consume(array)
        else:
            root = self.arrays[owner][0]
            check = unchanged(self.label(root), "{0}[{1}]", (array, index), array[index])
            self.add((id(array), index), check._replace(subject=root))


def _fixed_parts(x: Any) -> Iterator[Any]:
    if isinstance(x, (tuple, frozenset)):
        yield from x
    elif isinstance(x, (MethodType, BuiltinMethodType)) and not isinstance(x.__self__, ModuleType):
        yield from (x.__self__, getattr(x, "__func__", None))
    elif isinstance(x, functools.partial):
        yield from (x.func, x.args, x.keywords)
    elif isinstance(x, (staticmethod, classmethod)):
        yield x.__func__
    elif type(x) is FunctionType and not is_users(x):  # a transformation, or a decorator
        yield from (cell.get() for cell in cells(x, Cell))


@functools.lru_cache(maxsize=4096)
def global_names(code: CodeType) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those that the code and the code inside it read, and those that it only assigns to."""
    steps = [step for inner in nested_codes(code) for step in dis.get_instructions(inner)]
    read = {x.argval: None for x in steps if x.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    written = {x.argval for x in steps if x.opname in ("STORE_GLOBAL", "DELETE_GLOBAL")}
    return tuple(read), tuple(written - read.keys())
