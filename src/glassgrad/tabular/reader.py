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
    #: How they were read, where that is not obvious.
    remarks: list[str]


class NumberReader:
    def __init__(self, table: Table, mark: str | None, usual_mark: str | None = None) -> None:
        """`mark` is the user's choice. `usual_mark` serves when the table itself gives no sign."""
        self.table, self.chosen, self.usual = table, mark, usual_mark
        self.surveys: list[Survey] = [survey(sample(cells)) for cells in table.columns]
        marks = Counter(each.mark for each in self.surveys if each.mark and each.is_numeric)
        #: The table's decimal mark, if anything shows it.
        self.mark = mark or (marks.most_common(1)[0][0] if marks else None)

    def read(self, at: int) -> Numbers:
        found, cells = self.surveys[at], self.table.columns[at]
        mark = self.chosen or found.mark or self.mark or self._unshown_mark(at)
        values, strays = to_numbers(cells, mark, found.unit)
        remarks = [f"in {found.unit}"] if found.unit else []
        if found.mark == ",":
            remarks.append("with decimal commas")
        elif found.ambiguous and not found.mark and (mark == "," or "," in found.ambiguous):
            value = to_numbers(np.array([found.ambiguous]), mark, found.unit)[0][0]
            remarks.append(f"{quoted(found.ambiguous)} read as {value:g}")
        return Numbers(values, strays, found.unit, remarks)

    def about_strays(self, at: int, strays: np.ndarray) -> str:
        text, row = self.table.columns[at][strays[0]], self.table.rows[strays[0]]
        return f"{counted(len(strays), 'cell')} with no number, as in row {row}: {quoted(text)}"

    def _unshown_mark(self, at: int) -> str:
        """The separator is the last clue: semicolons go with decimal commas, and commas do not."""
        text, separator = self.surveys[at].ambiguous, self.table.separator
        if text is None or separator == "," or (separator != ";" and "." in text):
            return "."
        if self.usual:
            return self.usual
        row = self.table.rows[np.argmax(self.table.columns[at] == text)]
        raise InputError(
            f"{self.table.path}, row {row}: {quoted(text)} in {quoted(self.table.names[at])} "
            "could have a decimal mark or a thousands separator. Say which mark the decimals "
            "have: --decimal comma or --decimal point."
        )
