"""Reads a file into named columns of text."""

from __future__ import annotations

import functools
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np

from glassgrad.core.errors import InputError
from glassgrad.core.extras import require
from glassgrad.tabular.cells import TEXT, Cells, is_missing_number
from glassgrad.tabular.layout import Layout, find_layout
from glassgrad.tabular.numerals import looks_like_a_number, numeral
from glassgrad.tabular.words import counted, listed, loosely, nearest, quoted

MOST_COLUMNS = 10_000
MOST_CELLS = 1_000_000_000
_HEAD_CHARACTERS = 2**20
_CELLS_AT_ONCE = 2**19
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|mean|average):?", re.IGNORECASE)


@dataclass
class Table:
    path: Path
    separator: str
    names: list[str]
    columns: list[Cells]
    #: Each row's number in the file, as a spreadsheet would show it.
    rows: np.ndarray
    #: What was passed over: titles, blank rows, totals.
    skipped: list[str]

    @functools.cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for at, name in enumerate(self.names):
            positions.setdefault(loosely(name), []).append(at)
        return positions

    def find(self, name: str) -> int | None:
        """A column's position. Letter case and punctuation count only to settle a tie."""
        alike = self._positions.get(loosely(name), [])
        found = [at for at in alike if self.names[at] == name] or alike
        if len(found) > 1:
            raise InputError(
                f"Columns {found[0] + 1} and {found[1] + 1} of {self.path} are both called "
                f"{quoted(name)}. Rename one of them."
            )
        return found[0] if found else None

    def position(self, name: str) -> int:
        if (found := self.find(name)) is None:
            raise self.lacks([name])
        return found

    def lacks(self, names: list[str], taken: Collection[int] = ()) -> InputError:
        """The error for absent columns. Those at the positions `taken` are no use as a hint."""
        free = [name for at, name in enumerate(self.names) if name and at not in taken]
        if len(self.names) == 1 and len(self.names[0].split()) > 1:
            hint = "It has one column. Separate columns by commas, semicolons or tabs."
        elif not taken and any(map(looks_like_a_number, free)):
            hint = f"Its first row is {listed(free)}. Add a header row that names the columns."
        elif close := nearest(names[0], free):
            hint = f"Did you mean {quoted(close)}?"
        else:
            hint = f"Its columns are {listed(self.names, 12)}."
        return InputError(f"{self.path} has no column {listed(names)}. {hint}")

    def keep(self, rows: np.ndarray) -> None:
        """Drop the rows at which the mask is False, a column at a time to spare memory."""
        if not rows.all():
            self.rows = self.rows[rows]
            for at, cells in enumerate(self.columns):
                self.columns[at] = cells[rows]

    def summary(self) -> str:
        size = f"{counted(len(self.rows), 'row')}, {counted(len(self.names), 'column')}"
        skipped = f" Skipped {', '.join(self.skipped)}." if self.skipped else ""
        return f"{self.path}: {size}.{skipped}"


def read_table(path: Path, expected: Collection[str]) -> Table:
    """`expected` are some of the columns' names, which help to find the header."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            table = _read(file if file.seekable() else io.StringIO(file.read()), path, expected)
    except UnicodeError:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    _drop_empty_columns(table)
    _drop_rows_that_are_not_data(table)
    if not len(table.rows):
        raise InputError(f"{path} is empty: it has no rows below {listed(table.names)}.")
    return table


def _read(file: TextIO, path: Path, expected: Collection[str]) -> Table:
    head = file.read(_HEAD_CHARACTERS)
    if "\0" in head:
        raise UnicodeError
    layout = find_layout(head, expected)
    if layout is None:
        raise InputError(f"{path} is empty.")
    if len(layout.names) > MOST_COLUMNS:
        raise InputError(f"{path} has more than {MOST_COLUMNS:,} columns, which is the limit.")
    *columns, beyond = _columns(file, layout, path)
    rows = len(layout.above) + 2 + np.arange(len(beyond))
    if (long := np.flatnonzero(beyond != "")).size:
        raise _too_many_cells(path, layout, rows[long[0]])
    titles = [next(filter(None, row)) for row in layout.above if any(row)]
    skipped = [f"{listed(titles, 1)} above the header"] if titles else []
    names = [" ".join(name.split()) for name in layout.names]
    return Table(path, layout.separator, names, columns, rows, skipped)


def _columns(file: TextIO, layout: Layout, path: Path) -> list[Cells]:
    """The cells below the header, with a spare column to catch a row that is too long."""
    # Room is made first, since joining blocks afterwards would hold the table twice.
    file.seek(0)
    lines = 1 + sum(text.count("\n") for text in iter(lambda: file.read(_HEAD_CHARACTERS), ""))
    if lines * len(layout.names) > MOST_CELLS:
        raise InputError(f"{path} has more than {MOST_CELLS:,} cells, which is the limit.")
    columns, count = [np.empty(lines, TEXT) for _ in range(len(layout.names) + 1)], 0
    file.seek(0)
    for _ in range(layout.line):
        file.readline()
    for block in _blocks(file, layout, path, len(columns)):
        for column, cells in zip(columns, block.T, strict=True):
            column[count : count + len(block)] = np.strings.strip(cells.astype(TEXT))
        count += len(block)
    return [column[1:count] for column in columns]


def _blocks(file: TextIO, layout: Layout, path: Path, width: int) -> Iterator[np.ndarray]:
    pandas = require("pandas", "train")
    try:
        for frame in pandas.read_csv(
            file,
            sep=layout.separator,
            names=range(width),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
            chunksize=_CELLS_AT_ONCE // width,
        ):
            yield frame.to_numpy()
    except pandas.errors.ParserError as error:
        if long := re.search(r"in line (\d+)", str(error)):
            raise _too_many_cells(path, layout, len(layout.above) + int(long[1])) from None
        if unclosed := re.search(r"starting at row (\d+)", str(error)):
            row = len(layout.above) + int(unclosed[1]) + 1
            raise InputError(f'{path}, row {row}: a quotation mark (") is never closed.') from None
        raise InputError(f"{path} cannot be read as a table ({error}).") from None


def _too_many_cells(path: Path, layout: Layout, row: int) -> InputError:
    return InputError(
        f"{path}, row {row} has more cells than the {len(layout.names)} in the header (row "
        f"{len(layout.above) + 1}). Name every column, and put quotation marks around any cell "
        f"that contains {layout.separator!r}."
    )


def _drop_empty_columns(table: Table) -> None:
    pairs = zip(table.names, table.columns, strict=True)
    kept = [at for at, (name, cells) in enumerate(pairs) if name or (cells != "").any()]
    table.names = [table.names[at] for at in kept]
    table.columns = [table.columns[at] for at in kept]


def _drop_rows_that_are_not_data(table: Table) -> None:
    filled, is_header = np.zeros(len(table.rows), int), np.ones(len(table.rows), bool)
    for name, cells in zip(table.names, table.columns, strict=True):
        filled += cells != ""
        is_header[is_header] = cells[is_header] == name if is_header.any() else False
    is_data = (filled > 0) & ~is_header
    if _starts_with_units(table, first := np.flatnonzero(is_data)[:4]):
        is_data[first[0]] = False
        table.skipped.append(f"the units in row {table.rows[first[0]]}")
    footer = _footer(table, np.flatnonzero(is_data), filled)
    is_data[footer] = False
    # Blank rows at the very end are not worth a mention.
    blanks = np.count_nonzero(np.trim_zeros(filled, "b") == 0)
    for count, noun in ((blanks, "blank row"), (is_header.sum(), "repeated header")):
        if count:
            table.skipped.append(counted(int(count), noun))
    if footer:
        table.skipped.append(f"{listed([_first_text(table, at) for at in footer], 1)} at the end")
    table.keep(is_data)


def _starts_with_units(table: Table, rows: np.ndarray) -> bool:
    """Whether the first row has no numbers, and has words over two or more columns of them."""
    if len(rows) < 3 or any(numeral(cells[rows[0]]) for cells in table.columns):
        return False
    numeric = [cells for cells in table.columns if all(map(looks_like_a_number, cells[rows[1:]]))]
    labels = [cells[rows[0]] for cells in numeric if cells[rows[0]]]
    return len(labels) >= 2 and not all(map(is_missing_number, labels))


def _footer(table: Table, rows: np.ndarray, filled: np.ndarray) -> list[int]:
    """The last rows, as far back as they are totals or notes."""
    footer: list[int] = []
    for at in rows[:0:-1][:20].tolist():
        text = _first_text(table, at)
        is_note = filled[at] == 1 and len(table.names) > 1 and table.columns[0][at] == text
        is_note = is_note and (len(text.split()) > 1 or text[0] in "#`*")
        # A text that also occurs among the data is a value, however it looks.
        if not (is_note or _TOTAL.fullmatch(text)) or _count(table, text) > 1:
            break
        footer.insert(0, at)
    return footer


def _first_text(table: Table, at: int) -> str:
    return next(cells[at] for cells in table.columns if cells[at])


def _count(table: Table, text: str) -> int:
    return sum(int(np.count_nonzero(cells == text)) for cells in table.columns)
