"""Finds a table's separator, and its header below any title."""

from __future__ import annotations

import csv
import io
import itertools
from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple, TextIO

from glassgrad.tabular.numerals import looks_like_a_number
from glassgrad.tabular.words import loosely

#: In order of preference. Commas are last, since they also occur in numbers and in prose.
SEPARATORS = "\t;|,"
_ROWS_TO_JUDGE = 200


class Layout(NamedTuple):
    separator: str
    #: The rows above the header, blank ones included.
    above: list[list[str]]
    names: list[str]
    #: Where the header starts, in lines. A quoted cell can hold several.
    line: int


def find_layout(head: str, expected: Collection[str]) -> Layout | None:
    """The best reading of a file's first lines. The header should have the `expected` names."""
    wanted = {loosely(name) for name in expected}
    readings = [_reading(head, separator, wanted) for separator in SEPARATORS]
    found = [reading for reading in readings if reading is not None]
    return max(found, key=lambda reading: reading[0])[1] if found else None


def records(file: TextIO, separator: str) -> Any:
    """A reader that, unlike pandas's, keeps each row's own number of cells."""
    csv.field_size_limit(2**31 - 1)
    return csv.reader(file, delimiter=separator, skipinitialspace=True)


def _reading(head: str, separator: str, wanted: set[str]) -> tuple[tuple[int, ...], Layout] | None:
    """The layout under one separator, with a rank to compare it by."""
    reader = records(io.StringIO(head), separator)
    rows, starts = [], [0]
    for row in itertools.islice(reader, _ROWS_TO_JUDGE):
        rows.append(list(map(str.strip, row)))
        starts.append(reader.line_num)
    if not any(map(any, rows)):
        return None
    at = _header_row(rows, wanted)
    names = rows[at]
    agreeing = sum(len(row) >= len(names) > 1 and not any(row[len(names) :]) for row in rows[at:])
    return (_matches(names, wanted), agreeing), Layout(separator, rows[:at], names, starts[at])


def _header_row(rows: list[list[str]], wanted: set[str]) -> int:
    """The row with most of the wanted names or, failing that, the first that spans the table."""
    sizes = [sum(map(bool, row)) for row in rows]
    usual = max(Counter(filter(None, sizes)).items(), key=lambda pair: pair[::-1])[0]
    first = next(at for at, size in enumerate(sizes) if 2 * size > usual)

    def merit(at: int) -> tuple[int, bool]:
        matches = _matches(rows[at], wanted)
        # A wanted name can also be a value, further down among the data.
        if matches and at > first and any(map(looks_like_a_number, rows[at])):
            matches = 0
        return matches, 2 * sizes[at] > usual

    return max(range(len(rows)), key=merit)


def _matches(row: list[str], wanted: set[str]) -> int:
    return len(wanted.intersection(loosely(cell) for cell in set(row) if not cell[200:]))
