"""Numbers as people write them: 1,234.5 and 1.234,5, $12, 40 %, (3.50), 7 kg."""

from __future__ import annotations

import contextlib
import functools
import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from glassgrad.tabular.cells import Cells, distinct, is_missing_number

_CURRENCY = "$€£¥₹₩₽"
# Any three letters would take in invoice numbers such as INV 1001.
_CODES = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL"
_WRITTEN = re.compile(
    rf"'?(?P<sign>[-+]?) ?(?P<before>[A-Z]{{0,2}}[{_CURRENCY}]|{_CODES})? ?(?P<inner>-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?(?:[eE][-+]?\d+)?)"
    rf" ?(?P<after>[%{_CURRENCY}]|°?[^\W\d_][^\s\d]{{0,9}}(?:(?<=m)[23])?|°)?"
)
_PLAINER = str.maketrans("−–－．，％’\u00a0\u202f\u2009", "---.,%'   ")
_LONGEST = 60
_BLOCK = 2**14


def _digits_pattern(mark: str, grouping: str) -> re.Pattern[str]:
    thousands = rf"[1-9]\d{{0,2}}(?:[{grouping}' ]\d{{3}})+"
    lakhs = r"[1-9]\d?(?:,\d\d)+,\d{3}" if grouping == "," else ""  # India's 12,34,567
    return re.compile(rf"(?:\d*|{thousands}|{lakhs})(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?")


_DIGITS = {".": _digits_pattern(".", ","), ",": _digits_pattern(",", ".")}
_TO_PYTHON = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}
OTHER_MARK = {".": ",", ",": "."}


class Numeral(NamedTuple):
    """One cell's value for each decimal mark under which it is a number."""

    values: dict[str, float]
    unit: str

    @property
    def is_ambiguous(self) -> bool:
        return len(set(self.values.values())) > 1


@functools.lru_cache(maxsize=2**12)
def numeral(text: str) -> Numeral | None:
    if len(text) > _LONGEST:
        return None
    if text.startswith("(") and text.endswith(")"):  # an accountant's minus
        text = "-" + text[1:-1]
    elif text.endswith("-"):  # a ledger's
        text = "-" + text[:-1]
    parts = _WRITTEN.fullmatch(text if text.isascii() else text.translate(_PLAINER))
    if parts is None:
        return None
    sign = -1 if parts["sign"] == "-" or parts["inner"] else 1
    values = {
        mark: sign * float(parts["digits"].translate(_TO_PYTHON[mark]))
        for mark, pattern in _DIGITS.items()
        if pattern.fullmatch(parts["digits"])
    }
    if not values or not all(map(math.isfinite, values.values())):
        return None
    return Numeral(values, (parts["before"] or "") + (parts["after"] or ""))


def looks_like_a_number(text: str) -> bool:
    found = numeral(text)
    return found is not None and not found.unit


class Survey(NamedTuple):
    """What a sample of a column shows about the way its numbers are written."""

    #: The decimal mark that its unambiguous numbers use, if they use any.
    mark: str | None
    unit: str
    #: A cell such as 1,234, whose value depends on the mark.
    ambiguous: str | None
    #: The sample's different texts, by whether they are numbers.
    numbers: Counter[str]
    others: Counter[str]

    @property
    def is_numeric(self) -> bool:
        """Stray text repeats itself and measurements do not, so variety counts as well as share."""
        share = self.numbers.total() / max(1, self.numbers.total() + self.others.total())
        return share >= 0.8 or len(self.numbers) > 2 * len(self.others)


def survey(texts: Iterable[str]) -> Survey:
    counts = Counter(texts)
    found = {text: parsed for text in counts if (parsed := numeral(text))}
    unit = _shared_unit(Counter(each.unit for each in found.values()))
    found = {text: each for text, each in found.items() if each.unit in ("", unit)}
    marks = Counter(next(iter(each.values)) for each in found.values() if len(each.values) == 1)
    ambiguous = next((text for text, each in found.items() if each.is_ambiguous), None)
    numbers = Counter({text: counts[text] for text in found})
    mark = marks.most_common(1)[0][0] if marks else None
    return Survey(mark, unit, ambiguous, numbers, counts - numbers)


def _shared_unit(units: Counter[str]) -> str:
    """A symbol is a unit wherever it occurs. Letters must be usual, or 2nd and 3B would be too."""
    for unit, count in units.most_common():
        if unit and (unit[-1] in "%" + _CURRENCY or count >= 0.8 * units.total()):
            return unit
    return ""


def to_numbers(cells: Cells, mark: str, unit: str) -> tuple[np.ndarray, np.ndarray]:
    """The values, with NaN where there is none, and the positions of text that is no number."""
    values, is_stray = np.empty(len(cells)), np.zeros(len(cells), bool)
    for start in range(0, len(cells), _BLOCK):
        block = slice(start, start + _BLOCK)
        if (plain := _plain_numbers(cells[block], mark)) is not None:
            values[block] = plain
            continue
        texts, positions = distinct(cells[block])
        found = [_value(text, mark, unit) for text in texts]
        strays = [x is None and not is_missing_number(t) for t, x in zip(texts, found, strict=True)]
        values[block] = np.array(found, float)[positions]
        is_stray[block] = np.array(strays)[positions]
    return values, np.flatnonzero(is_stray)


def _plain_numbers(cells: Cells, mark: str) -> np.ndarray | None:
    """Python's own conversion, where it means the same. It would also take 1_0 and inf."""
    texts = cells.tolist()
    joined = "\n".join(texts)
    if "_" in joined or OTHER_MARK[mark] in joined:
        return None
    if mark == ",":
        texts = [text.replace(",", ".") for text in texts]
    if "" in texts or "NA" in joined:
        texts = ["nan" if text in ("", "NA") else text for text in texts]
    with contextlib.suppress(ValueError):
        values = np.fromiter(map(float, texts), float, len(texts))
        return None if np.isinf(values).any() else values
    return None


def _value(text: str, mark: str, unit: str) -> float | None:
    found = numeral(text)
    if found is None or found.unit.casefold() not in ("", unit.casefold()):
        return None
    return found.values.get(mark, found.values.get(OTHER_MARK[mark]))
