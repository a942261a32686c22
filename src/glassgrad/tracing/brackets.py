"""Sees a bracket narrow in the variables of the running code.

A few turns of a test cannot tell a short bisection from a lookup in a table, whose slope is 0 in
truth. The variables around the test can: one narrows a pair of floats, the other of integers.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from glassgrad.core.node import Traced
from glassgrad.core.source import frames_in_trace

Variables = dict[Hashable, float | int]

#: The test may be in a helper of a helper of the function that has the bracket.
_FRAMES = 4
#: A ternary search keeps two thirds on each turn.
_SLOWEST = 0.8


class Bracket(NamedTuple):
    ratio: float
    #: Whether it moved up after each turn.
    moves: list[bool]


def variables() -> Variables:
    """The real numbers in local variables, and the first entry of each array."""
    found: Variables = {}
    for frame in itertools.islice(frames_in_trace(), _FRAMES):
        for name, x in frame.f_locals.items():
            if (number := _number(x)) is not None:
                found.setdefault((id(frame.f_code), name), number)
    return found


def _number(x: Any) -> float | int | None:
    if issubclass(type(x), Traced):
        x = None if hasattr(type(x), "steps") else x.value  # To read a view would record it.
    if type(x) is float or type(x) is int:
        return x
    is_real = (type(x) is np.ndarray or issubclass(type(x), np.number)) and x.dtype.kind in "fiu"
    return x.item(0) if is_real and x.size else None


def narrowing(history: Sequence[Variables]) -> list[Bracket]:
    """Those that narrow by one factor on every one of these turns."""
    floats = []
    for name in history[0]:
        row: list[Any] = [each.get(name) for each in history]
        if None in row or row.count(row[0]) == len(row):
            continue
        if not all(type(x) is int for x in row):
            floats += [row] * all(abs(x) < 1e300 for x in row)
        elif len(row) > 2 and _halves(*row[:3]):
            return []
    found = []
    for widths, middles in _candidates(floats):
        if ratio := _ratio(widths):
            found.append(Bracket(ratio, [b > a for a, b in itertools.pairwise(middles)]))
    return found


def _halves(a: int, b: int, c: int) -> bool:
    return 0 < abs(c - b) < abs(b - a) and abs(abs(b - a) - 2 * abs(c - b)) <= 2


def _candidates(rows: list[list[float]]) -> Iterator[tuple[list[float], list[float]]]:
    """Widths and positions: of the gap between two variables, and of the steps of one."""
    for low, high in itertools.combinations(rows, 2):
        yield list(map(abs, map(operator.sub, low, high))), list(map(operator.add, low, high))
    for row in rows:
        yield [abs(b - a) for a, b in itertools.pairwise(row)], row


def _ratio(widths: list[float]) -> float:
    if len(widths) < 3 or not 0 < widths[1] < _SLOWEST * widths[0]:
        return 0
    ratio = widths[1] / widths[0]
    is_steady = all(math.isclose(b, ratio * a, rel_tol=0.02) for a, b in itertools.pairwise(widths))
    return ratio * is_steady
