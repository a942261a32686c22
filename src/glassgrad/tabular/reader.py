"""Reads a table's columns as numbers. The decimal mark is a matter for the whole table."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np

from glassgrad.core.errors import InputError
from glassgrad.tabular.cells import sample
from glassgrad.tabular.numerals import Survey, survey, to_numbers
from glassgrad.tabular.table import Table
from glassgrad.tabular.words import counted, quoted


class Numbers(NamedTuple):
    values: np.ndarray
    #: The positions of the cells whose text is no number. Their values are NaN.
    strays: np.ndarray
    unit: str
    mark: str
    #: How a cell such as 1,234 was read, if the column itself did not settle that.
    choice: str

    def description(self) -> str:
        words = f"numbers in {self.unit}" if self.unit else "numbers"
        if self.mark == "," and np.any(self.values % 1 > 0):
            words += " with decimal commas"
        return f"{words}, {self.choice}" if self.choice else words


class NumberReader:
    def __init__(self, table: Table, mark: str | None, usual_mark: str | None = None) -> None:
        """`mark` is the user's choice. `usual_mark` serves when the table itself gives no sign."""
        self.table, self.chosen, self.usual = table, mark, usual_mark
        # Fewer from each of thousands of columns, since a survey parses every cell both ways.
        self.size = min(300, max(30, 100_000 // len(table.columns)))
        self.surveys: list[Survey] = [survey(sample(cells, self.size)) for cells in table.columns]
        marks = Counter(each.mark for each in self.surveys if each.mark and each.is_numeric)
        #: The table's decimal mark, if anything shows it.
        self.mark = mark or (marks.most_common(1)[0][0] if marks else None)

    def read(self, at: int, usual_unit: str = "") -> Numbers:
        found, cells = self.surveys[at], self.table.columns[at]
        unit = found.unit
        if not found.mark:  # the sample may have missed the few cells that have one
            has_mark = (np.strings.find(cells, ",") >= 0) | (np.strings.find(cells, ".") >= 0)
            found = survey(sample(cells[has_mark], self.size))
        mark = self.chosen or found.mark or self.mark or self._unshown_mark(at, found.ambiguous)
        values, strays = to_numbers(cells, mark, unit or usual_unit)
        choice = ""
        if found.ambiguous and not found.mark and (mark == "," or "," in found.ambiguous):
            value = to_numbers(np.array([found.ambiguous]), mark, found.unit)[0][0]
            choice = f"{quoted(found.ambiguous)} read as {value:g}"
        return Numbers(values, strays, unit, mark, choice)

    def about_strays(self, at: int, strays: np.ndarray) -> str:
        text, row = self.table.columns[at][strays[0]], self.table.rows[strays[0]]
        return f"{counted(len(strays), 'cell')} with no number, as in row {row}: {quoted(text)}"

    def _unshown_mark(self, at: int, text: str | None) -> str:
        """The separator is the last clue: semicolons go with decimal commas, and commas do not."""
        separator = self.table.separator
        if text is None or (separator != ";" and "." in text):
            return "."
        if self.usual or separator == ",":
            return self.usual or "."
        row = self.table.rows[np.argmax(self.table.columns[at] == text)]
        raise InputError(
            f"{self.table.path}, row {row}: {quoted(text)} in {quoted(self.table.names[at])} "
            "could have a decimal mark or a thousands separator. Say which mark the decimals "
            "have: --decimal comma or --decimal point."
        )
