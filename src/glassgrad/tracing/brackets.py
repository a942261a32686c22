"""Sees a bracket narrow in the variables of the running code.

A few turns of a test cannot tell a short bisection from a lookup in a table, whose slope is 0 in
truth. The variables around the test can: one narrows a pair of floats, the other of integers.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from glassgrad.core.authors import is_users_class
from glassgrad.core.node import Traced
from glassgrad.core.source import frames_in_trace

Variables = dict[Hashable, float | int]

#: The test may be in a helper of a helper of the function that has the bracket.
_FRAMES = 4
_MOST_PARTS = 4
#: A ternary search keeps two thirds on each turn.
_SLOWEST = 0.8


class Bracket(NamedTuple):
    ratio: float
    #: Whether it moved up after each turn.
    moves: list[bool]


def variables(with_slopes: bool = True) -> Variables:
    """The real numbers in local variables, and in what they hold."""
    found: Variables = {}
    for frame in itertools.islice(frames_in_trace(), _FRAMES):
        for name, held in frame.f_locals.items():
            for key, x in _parts(held) if with_slopes or not _has_slope(held) else ():
                if (with_slopes or not _has_slope(x)) and (number := _number(x)) is not None:
                    found.setdefault((frame.f_code.co_name, name, key), number)
    return found


def _is_readable(x: Any) -> bool:
    """Whether it is a tracer, but no view: to read one of those would record it."""
    return issubclass(type(x), Traced) and not hasattr(type(x), "steps")


def _has_slope(x: Any) -> bool:
    return _is_readable(x) and x.node is not None and bool(x.node.active)


def _parts(x: Any) -> Iterable[tuple[Any, Any]]:
    """A bracket may be kept in a short list or array, or in an object."""
    if _is_readable(x):
        x = x.value
    if type(x) is np.ndarray:
        return [(at, x.flat[at]) for at in {0, x.size - 1} if x.size]
    if type(x) in (list, tuple):
        return enumerate(x if len(x) <= _MOST_PARTS else ())
    if type(x) is not dict and type(x).__dictoffset__ and is_users_class(type(x)):
        x = object.__getattribute__(x, "__dict__")
    return itertools.islice(x.items(), 4 * _MOST_PARTS) if type(x) is dict else [(None, x)]


def _number(x: Any) -> float | int | None:
    if _is_readable(x):
        x = x.value
    if issubclass(type(x), (np.floating, np.integer)):
        return float(x) if x.dtype.kind == "f" else int(x)
    return x if type(x) is float or type(x) is int else None


def rows(history: Sequence[Variables], of_integers: bool) -> Iterator[tuple[Hashable, list[Any]]]:
    """The values of each variable that changes."""
    for name in history[0]:
        row: list[Any] = [each.get(name) for each in history]
        changes = None not in row and row.count(row[0]) < len(row) and max(map(abs, row)) < 1e300
        if changes and all(type(x) is int for x in row) == of_integers:
            yield name, row


def narrowing(history: Sequence[Variables]) -> list[Bracket]:
    """Those that narrow by one factor on every one of these turns."""
    found = []
    for widths, middles in _candidates([row for _, row in rows(history, of_integers=False)]):
        if ratio := _ratio(widths):
            found.append(Bracket(ratio, [b > a for a, b in itertools.pairwise(middles)]))
    return found


def is_lookup(history: Sequence[Variables], both_ways: bool) -> bool:
    """Whether an index moves by steps that halve."""
    for _, row in rows(history, of_integers=True):
        steps = [b - a for a, b in itertools.pairwise(row)]
        pairs = itertools.pairwise(map(abs, steps))
        halves = all(abs(a - 2 * b) <= 2 and (b < a or a <= 1) for a, b in pairs)
        if halves and (min(steps) < 0 < max(steps) if both_ways else abs(steps[0]) > 3):
            return True
    return False


def _candidates(floats: list[list[float]]) -> Iterator[tuple[list[float], list[float]]]:
    """Widths and positions: of the gap between two variables, and of the steps of one."""
    for low, high in itertools.combinations(floats, 2):
        yield list(map(abs, map(operator.sub, low, high))), list(map(operator.add, low, high))
    for row in floats:
        yield [abs(b - a) for a, b in itertools.pairwise(row)], row


def _ratio(widths: list[float]) -> float:
    if len(widths) < 3 or not 0 < widths[1] < _SLOWEST * widths[0]:
        return 0
    ratio = widths[1] / widths[0]
    is_steady = all(math.isclose(b, ratio * a, rel_tol=0.02) for a, b in itertools.pairwise(widths))
    return ratio * is_steady
