"""Takes out of a table what is not data: blank rows, units, repeated headers, totals and notes."""

from __future__ import annotations

import re
from collections.abc import Collection

import numpy as np

from glassgrad.tabular.cells import is_missing_number
from glassgrad.tabular.numerals import looks_like_a_number, numeral
from glassgrad.tabular.table import Table
from glassgrad.tabular.words import counted, listed

_TOTAL = re.compile(
    r"((grand |sub)?totals?|sum|count|mean|average|median|std|min|max|minimum|maximum):?", re.I
)


def drop_empty_columns(table: Table) -> None:
    pairs = zip(table.names, table.columns, strict=True)
    kept = [at for at, (name, cells) in enumerate(pairs) if name or (cells != "").any()]
    table.names = [table.names[at] for at in kept]
    table.columns = [table.columns[at] for at in kept]


def drop_rows_that_are_not_data(table: Table, values: Collection[str]) -> None:
    """`values` are texts known to be data, in lower case: "average" may be a grade."""
    filled, is_header = np.zeros(len(table.rows), int), np.ones(len(table.rows), bool)
    for name, cells in zip(table.names, table.columns, strict=True):
        filled += cells != ""
        is_header[is_header] = cells[is_header] == name if is_header.any() else False
    is_data = (filled > 0) & ~is_header
    if _starts_with_units(table, first := np.flatnonzero(is_data)[:4]):
        is_data[first[0]] = False
        table.skipped.append(f"the units in row {table.rows[first[0]]}")
    footer = _footer(table, np.flatnonzero(is_data), filled, values)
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


def _footer(
    table: Table, rows: np.ndarray, filled: np.ndarray, values: Collection[str]
) -> list[int]:
    """The last rows, as far back as they are totals or notes."""
    footer: list[int] = []
    for at in rows[:0:-1][:20].tolist():
        text = _first_text(table, at)
        is_note = filled[at] == 1 and len(table.names) > 1 and table.columns[0][at] == text
        is_note = is_note and (len(text.split()) > 1 or text[0] in "#`*")
        # A text that also occurs among the data is a value, however it looks.
        looks_so = is_note or _TOTAL.fullmatch(text)
        if not looks_so or text.casefold() in values or _count(table, text) > 1:
            break
        footer.insert(0, at)
    return footer


def _first_text(table: Table, at: int) -> str:
    return next(cells[at] for cells in table.columns if cells[at])


def _count(table: Table, text: str) -> int:
    return sum(int(np.count_nonzero(cells == text)) for cells in table.columns)
