"""A column is an array of text. These are the ways of looking at one that do not parse it."""

from __future__ import annotations

import functools

import numpy as np

from glassgrad.core.extras import require

#: NumPy's strings take a third of the memory of Python's, which matters at twenty million cells.
TEXT = np.dtypes.StringDType()
Cells = np.ndarray

_MISSING = frozenset({"", "?", "na", "n/a", "n.a.", "nan", "null", "<na>", "#n/a", "\\n"})
#: These mean "missing" among numbers, but may be a category of their own.
_NO_NUMBER = _MISSING | {"none", "nil", "missing", "-", "--", "–", "—", "."}


def is_missing(text: str) -> bool:
    return text.casefold() in _MISSING


def is_missing_number(text: str) -> bool:
    return text.casefold() in _NO_NUMBER


def distinct(cells: Cells) -> tuple[list[str], np.ndarray]:
    """The different texts in order of appearance, and each cell's position among them."""
    positions, texts = require("pandas", "train").factorize(cells.astype(object))
    return texts.tolist(), positions


def sample(cells: Cells, size: int) -> list[str]:
    """Filled cells from all along the column, enough to tell its kind."""
    order, texts = _scattered(len(cells)), list[str]()
    for start in range(0, len(cells), size):
        found = cells[np.sort(order[start : start + size])].tolist()
        gaps = set(filter(is_missing_number, set(found)))
        texts += [text for text in found if text not in gaps]
        if 2 * len(texts) >= size:
            break
    return texts


@functools.lru_cache(maxsize=1)
def _scattered(count: int) -> np.ndarray:
    """Every nth row would miss a pattern that repeats every n rows."""
    return np.random.default_rng(0).permutation(count)
