"""A call's Series and DataFrames: their columns of numbers are inputs of the compiled code.

The trace is given pandas objects again, whose columns hold tracers, so pandas itself decides what
each step means. Whatever else of a table the trace needs (`surface/pandas/hidden.py`) is compared
on each call. Only a call that has such an argument or result loads this.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glassgrad.core import tree
from glassgrad.core.inert import Hidden
from glassgrad.core.values import INEXACT, NUMERIC
from glassgrad.surface.pandas import hidden
from glassgrad.surface.pandas.column import Column
from glassgrad.tracing import is_traced, value_of
from glassgrad.twins.outside.checks import value_key


def columns_of(table: Any) -> list[Any]:
    """Arrays of NumPy's or of pandas'. `items()` would take ten times as long."""
    return list(table._iter_column_arrays()) if table.ndim == 2 else [table._values]


def _is_numbers(column: Any) -> bool:
    return type(column) is np.ndarray and column.dtype.kind in NUMERIC


def _is_same(a: Any, b: Any) -> bool:
    """Of two indexes."""
    return a is b or (a.is_(b) and a.names == b.names) or a.identical(b)


def _kind_of(index: Any) -> Any:
    return type(index), index.dtype.kind


def _first_alike(things: Sequence[Any], are_alike: Callable[[Any, Any], bool]) -> list[int]:
    return [next(at for at, x in enumerate(things) if are_alike(x, y)) for y in things]


def _made(columns: Sequence[Any], index: Any, heading: Any) -> Any:
    """`heading` is a frame's `columns`, or else a Series' name."""
    parts = [
        pd.Series(x, index, dtype=x.dtype, copy=False) for x in columns[: type(heading) is list]
    ]
    if parts:
        parts[0].name = heading[0]
        return parts[0]
    plain = {
        at: pd.Series(x, index, dtype=x.dtype, copy=False) if x.dtype == object else x
        for at, x in enumerate(columns)
    }
    frame = pd.DataFrame(plain, index, copy=False)
    frame.columns = heading.copy()
    return frame


def _heading(table: Any) -> Any:
    return table.columns if table.ndim == 2 else [table.name]


class Tables:
    """Tables whose labels or names are equal share a stand-in, and must then be equal each time."""

    def __init__(self, tables: Sequence[Any]) -> None:
        self.tables, self.disclosure = tables, hidden.Disclosure()
        self.arrays = [
            np.ascontiguousarray(x) for table in tables for x in columns_of(table) if _is_numbers(x)
        ]
        self.same_labels = _first_alike([x.index for x in tables], _is_same)
        self.same_names = _first_alike(_names(tables), lambda a, b: value_key(a) == value_key(b))
        self._given: list[tuple[Any, list[Any], list[Any]]] = []

    def key(self) -> Hashable:
        forms = [
            (
                type(table),
                _kind_of(table.index),
                type(name),
                *[x.dtype if _is_numbers(x) else str(x.dtype) for x in columns_of(table)],
            )
            + ((*table.columns, *table.columns.names) if table.ndim == 2 else ())
            for table, name in zip(self.tables, _names(self.tables), strict=True)
        ]
        return *forms, *self.same_labels, *self.same_names

    # Tracing

    def stand_ins(self, tracers: Iterator[Any], mark: Callable[[Any, str], None]) -> list[Any]:
        """What to trace with. `mark` is told of what is constant."""
        disclosure = self.disclosure
        disclosure.entries, self._given = 0, []
        if disclosure.traced == hidden.NONE:
            copies = [table.copy() for table in self.tables]
            for each in copies:
                mark(each, f"a {type(each).__name__} that it is given")
            return copies
        shared: dict[Hashable, Any] = {}

        def part(key: Hashable, real: Any, kind: type, *form: Any) -> Any:
            is_real = key in disclosure.parts or real is None
            return real if is_real else shared.setdefault(key, kind(disclosure, key, *form))

        for at, table in enumerate(self.tables):
            real = columns_of(table)
            columns = [next(tracers) if _is_numbers(x) else None for x in real]
            length = next((len(x.value) for x in columns if x is not None), len(table))
            for place, (tracer, column) in enumerate(zip(columns, real, strict=True)):
                if tracer is None:
                    dtype = pd.array(column[:0], column.dtype).dtype
                    columns[place] = part((at, place), column, hidden.Text, length, dtype).copy()
                else:
                    columns[place] = Column(tracer) if self._is_traced(column) else column.copy()
            index = part(
                ("index", self.same_labels[at]),
                table.index,
                hidden.Labels,
                length,
                table.index.dtype,
            )
            heading = _heading(table)
            if table.ndim == 1:
                heading = [part(("name", self.same_names[at]), table.name, hidden.Name)]
            made = _made(columns, index, heading)
            made.attrs = table.attrs
            self._given.append(
                (made, _parts(made), [x.copy() for x in columns if type(x) is np.ndarray])
            )
        return [made for made, _, _ in self._given]

    def _is_traced(self, column: Any) -> bool:
        traced = self.disclosure.traced
        kinds = {hidden.NUMBERS: NUMERIC, hidden.FLOATS: INEXACT}.get(traced, "")
        return _is_numbers(column) and column.dtype.kind in kinds

    def check_unchanged(self) -> None:
        """Only a constant table is watched for changes, which make the function run eagerly."""
        for made, before, plain in self._given:
            now = [x for x in columns_of(made) if type(x) is np.ndarray]
            if list(map(id, _parts(made))) != list(map(id, before)) or not all(
                map(_is_equal, now, plain)
            ):
                self.disclosure.trace_only(hidden.NONE)

    # Calling

    def reader(self) -> Callable[..., list[Any]]:
        """A function from later tables to their arrays. It raises ValueError if they differ."""
        forms, same_names = list(map(self._form, range(len(self.tables)))), self.same_names
        has_many = len(forms) > 1

        def read(*tables: Any) -> list[Any]:
            arrays = [x for at, form in enumerate(forms) for x in form.arrays(tables[at], tables)]
            if has_many and list(map((names := _names(tables)).index, names)) != same_names:
                raise ValueError
            return arrays

        return read

    def _form(self, at: int) -> _Form:
        table, first = self.tables[at], self.same_labels[at]
        columns, is_frame = columns_of(table), table.ndim == 2

        def is_used(part: Hashable) -> bool:
            return self.disclosure.traced == hidden.NONE or part in self.disclosure.parts

        numbers = [place for place, x in enumerate(columns) if _is_numbers(x)]
        return _Form(
            type(table),
            _kind_of(table.index),
            table.index.copy() if is_used(("index", first)) or not numbers else first,
            table.columns.copy() if is_frame else type(table.name),
            value_key(table.name)
            if not is_frame and is_used(("name", self.same_names[at]))
            else None,
            [x.dtype for x in columns],
            _attrs_key(table),
            numbers,
            [
                (place, x.copy())
                for place, x in enumerate(columns)
                if is_used((at, place)) or (_is_numbers(x) and not self._is_traced(x))
            ],
        )


class _Form(NamedTuple):
    """What a program needs of one table."""

    kind: Any
    kind_of_index: Hashable
    #: The labels themselves, or the position of the table that must have the same.
    labels: Any
    #: A frame's columns, or the type of a Series' name.
    heading: Any
    name: Any
    dtypes: list[Any]
    attrs: Any
    numbers: list[int]
    constants: list[tuple[int, Any]]

    def arrays(self, table: Any, tables: Sequence[Any]) -> list[Any]:
        kind, kind_of_index, labels, heading, name, dtypes, attrs, numbers, constants = self
        if type(table) is not kind or _kind_of(index := table.index) != kind_of_index:
            raise ValueError
        columns = columns_of(table)
        fits = (
            (
                _is_same(table.columns, heading)
                if kind is pd.DataFrame
                else type(table.name) is heading
            )
            and (name is None or value_key(table.name) == name)
            and _is_same(index, tables[labels].index if type(labels) is int else labels)
            and [x.dtype for x in columns] == dtypes
            and _attrs_key(table) == attrs
            and not (constants and any(not _is_equal(columns[at], x) for at, x in constants))
        )
        if not fits:
            raise ValueError
        return [np.ascontiguousarray(columns[at]) for at in numbers]


def _attrs_key(table: Any) -> Any:
    return value_key(table.attrs, containers=True) if table.attrs else None


def _names(tables: Sequence[Any]) -> list[Any]:
    return [x.name if x.ndim == 1 else None for x in tables]


def _parts(table: Any) -> list[Any]:
    """The objects that any change to a table would replace."""
    traced = [x.entries.node for x in columns_of(table) if type(x) is Column]
    return [table.index, table.columns if table.ndim == 2 else table.name, *traced]


def _is_equal(now: Any, then: Any) -> bool:
    if _is_numbers(then):
        return now.dtype == then.dtype and now.tobytes() == then.tobytes()
    if type(then) is not np.ndarray:
        is_equal = now.dtype == then.dtype and bool(now.equals(then))  # in any order of categories
        return is_equal and (then.dtype != "category" or now.categories.equals(then.categories))
    return list(map(value_key, now)) == list(map(value_key, then))


# Results


@dataclasses.dataclass
class Unbuilt:
    """A table among the results, as a tree. `make` is given the columns and the call's tables."""

    columns: list[Any]
    make: Callable[[list[Any], Sequence[Any]], Any]


def unbuilt(table: Any) -> Unbuilt:
    def later(part: Any) -> Callable[[Sequence[Any]], Any]:
        if not isinstance(part, Hidden):
            return lambda _: part
        name, at = part._hides[1]  # type: ignore[attr-defined]
        return lambda tables: getattr(tables[at], name)

    columns = columns_of(table)
    for column in columns:
        if isinstance(column, Hidden):
            column.reveal()
    index, is_frame = later(table.index), table.ndim == 2
    heading = later(table.columns if is_frame else table.name)
    traced = {
        at: x.entries for at, x in enumerate(columns) if type(x) is Column and is_traced(x.entries)
    }
    fixed = {
        at: (value_of(x.entries) if type(x) is Column else x).copy()
        for at, x in enumerate(columns)
        if at not in traced
    }
    count = len(columns)

    def make(arrays: list[Any], tables: Sequence[Any]) -> Any:
        rest = iter(arrays)
        columns = [fixed[at].copy() if at in fixed else next(rest) for at in range(count)]
        return _made(
            columns, index(tables).copy(), heading(tables) if is_frame else [heading(tables)]
        )

    return Unbuilt(list(traced.values()), make)


def built(result: Any, *tables: Any) -> Any:
    """The result with its tables in place."""
    if type(result) is Unbuilt:
        return result.make(result.columns, tables)
    structure = tree.flatten(result)[1]
    if not isinstance(structure, tree.Branch):
        return result
    shallow = structure._replace(children=(None,) * len(structure.children))
    return tree.unflatten(shallow, [built(x, *tables) for x in tree.leaves_like(shallow, result)])


def are_alike(ours: Any, theirs: Any) -> bool:
    """Whether two results have one form and, roughly, the same numbers."""
    (mine, structure), (others, other) = tree.flatten(ours), tree.flatten(theirs)
    statics = [[x.value for _, x in tree.paths(each) if x] for each in (structure, other)]
    if tree.leaf_paths(structure) != tree.leaf_paths(other) or len(statics[0]) != len(statics[1]):
        return len(mine) + len(statics[0]) == 1 and np.array_equal(ours, theirs)  # a truth value
    for a, b in zip(*statics, strict=True):
        if isinstance(b, (pd.Series, pd.DataFrame)):
            if (
                type(a) is not type(b)
                or not all(map(_is_same, a.axes, b.axes))
                or _names([a]) != _names([b])
            ):
                return False
            mine += filter(_is_numbers, columns_of(a))
            others += filter(_is_numbers, columns_of(b))
    return len(mine) == len(others) and all(map(_is_close, mine, others))


@np.errstate(all="ignore")
def _is_close(a: Any, b: Any) -> bool:
    a, b = np.asarray(a), np.asarray(b)
    if (a.shape, a.dtype) != (b.shape, b.dtype) or a.dtype.kind not in INEXACT:
        return a.dtype == b.dtype and np.array_equal(a, b)
    margin = np.finfo(a.dtype).eps ** 0.4 * np.max(np.abs(b), initial=1, where=np.isfinite(b))
    return np.allclose(a, b, 0, margin, equal_nan=True)
