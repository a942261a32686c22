"""Categories and classes: which spellings are one value."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from glassgrad.tabular.cells import Cells, distinct, is_missing

#: The code of a missing value, and of one that is not among the known.
MISSING, UNKNOWN = -1, -2

TRUTHS = {
    **dict.fromkeys(["true", "yes", "t", "y", "1"], 1.0),
    **dict.fromkeys(["false", "no", "f", "n", "0"], 0.0),
}
_DECIMAL = re.compile(r"(-?\d+)[.,](\d*?)0*")


def identity(text: str) -> str:
    """The same for Male and male, and for 1, 1.0 and 1,0, but not for 7 and 007.

    Short codes keep their case, which may be all that tells them apart, as in genotypes AA and Aa.
    """
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    if (number := _DECIMAL.fullmatch(text)) and not number[2] and text[-4:] not in (",000", ".000"):
        return number[1]
    if number and text[-4:-3] != ",":  # 1,500 may not be 1.500
        return text.replace(",", ".")
    return text.casefold() if len(text) > 2 or text.casefold() == "no" else text


def group(cells: Cells) -> tuple[list[str], np.ndarray]:
    """The different values, each in its commonest spelling, and each cell's code among them."""
    texts, positions = distinct(cells)
    values: list[str] = []
    known: dict[str, int] = {}
    codes = np.full(len(texts), MISSING)
    key = _simplest if _are_truths(texts) else identity
    for at in np.argsort(-np.bincount(positions), kind="stable").tolist():
        if not is_missing(texts[at]):
            codes[at] = known.setdefault(key(texts[at]), len(values))
            if len(known) > len(values):
                values.append(texts[at])
    return values, codes[positions]


def _are_truths(texts: list[str]) -> bool:
    """Whether they all say yes or no. Initials count only in their pairs, as F may be female."""
    said = {text.casefold() for text in texts[:50] if not is_missing(text)}
    initials = said.intersection("yntf")
    return len(texts) < 50 and said <= TRUTHS.keys() and initials in (set(), {*"yn"}, {*"tf"})


def about_case(values: Sequence[str]) -> str:
    """A remark if some values were kept apart by nothing but their case."""
    first: dict[str, str] = {}
    for value in values:
        if (other := first.setdefault(value.casefold(), value)) != value:
            return f"; {other!r} and {value!r} are kept apart"
    return ""


def look_up(cells: Cells, values: Sequence[str]) -> np.ndarray:
    """Each cell's code among `values`. Case is ignored where that leaves no doubt."""
    exact = {identity(value): code for code, value in enumerate(values)}
    folded: dict[str, int] = {}
    for key, code in exact.items():
        folded[_simplest(key)] = UNKNOWN if _simplest(key) in folded else code

    def code_of(text: str) -> int:
        key = identity(text)
        return MISSING if is_missing(text) else exact.get(key, folded.get(_simplest(key), UNKNOWN))

    texts, positions = distinct(cells)
    return np.array([code_of(text) for text in texts])[positions]


def _simplest(key: str) -> str:
    """Programs disagree on TRUE, yes and 1, and a spreadsheet that opens 007 saves 7."""
    key = key.casefold()
    return f"{TRUTHS[key]:g}" if key in TRUTHS else (key.isdecimal() and key.lstrip("0")) or key


def in_order(values: Sequence[str]) -> list[str]:
    """Sorted, with 2 before 10."""

    def key(text: str) -> tuple[int, float, str]:
        text = identity(text)
        return (0, float(text), text) if re.fullmatch(r"-?\d+(\.\d+)?", text) else (1, 0, text)

    return sorted(values, key=key)
