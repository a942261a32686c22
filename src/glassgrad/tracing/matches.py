"""Tests that hold at this very point and at none nearby, as a cache's do.

`transforms/matches.py` finds out whether a derivative was lost there. A test against a number in
the code, as in `if x == 0`, is left to the convention that the branch taken counts.
"""

from __future__ import annotations

import dis
import functools
import itertools
from collections.abc import Hashable, Sequence
from types import CodeType
from typing import Any

import numpy as np

from glassgrad import ops
from glassgrad.core.authors import LIBRARIES, installed_package
from glassgrad.core.node import Group, Node
from glassgrad.core.source import Site, frames_in_trace, user_site
from glassgrad.core.values import Array

EQUALITIES = frozenset({"equal", "not_equal"})
_COMPOSITES = {"array_equal", "array_equiv", "allclose", "isclose", "isin", "any", "count_nonzero"}
#: Operations from a difference to a measure of it, as in `np.abs(x - last).max()`.
_LONGEST_CHAIN = 12
#: A larger bound is no tolerance.
LOOSEST = 0.01


#: The user's line for each, by a place that is the same whenever it runs for the same callers.
Matches = dict[Hashable, Site | None]


def suspect(tape: Any) -> None:
    """The running line may be making a match, unless its values are a block's samples."""
    if tape.speculation:
        return
    place = tuple([(x.f_code.co_filename, x.f_lineno) for x in frames_in_trace()])
    tape.matches.setdefault(place, user_site())


def note(tape: Any, test: Node, values: Sequence[Array]) -> None:
    """`test` compares two values, or one with 0."""
    left, right = values[0], values[1] if len(values) > 1 and test.dtype.kind == "b" else 0
    a, b = _first(left), _first(right)
    is_equality = test.op.name in EQUALITIES
    if type(a) is np.ndarray or type(b) is np.ndarray:  # empty
        return
    if a != b and not tape.kept and not (is_equality and test.shape):  # Nearly all tests end here.
        x, y = abs(a), abs(b)
        if is_equality or x > LOOSEST or y > LOOSEST or not test.inputs[-int(x > y)].active:
            return
    if type(tape.origin) is tuple:  # a replay
        return
    origin = test.origin
    if type(origin) is not tuple and not (type(origin) is Group and _may_compare(origin.name)):
        return
    is_tie = bool(np.any(left == right) if is_equality else a == b)
    if is_tie or tape.kept:
        _note_source(tape, test, test, is_tie, values)
    for at, (small, bound) in enumerate([(left, right), (right, left)][: len(test.inputs)]):
        is_within = is_tie if is_equality else _is_within(small, bound)
        if (is_within or tape.kept) and (difference := _difference_behind(test.inputs[at])):
            _note_source(tape, test, difference, is_within, values, at)


def _note_source(
    tape: Any,
    test: Node,
    meeting: Node,
    holds: bool,
    values: Sequence[Array],
    at: int | None = None,
) -> None:
    """`meeting` compares or subtracts the two that may be the same, on the side `at` if any."""
    if len(meeting.inputs) != 2:
        return
    node, other = meeting.inputs[:: 1 if meeting.inputs[0].active else -1]
    code = getattr(next(frames_in_trace(), None), "f_code", None)
    if other.active:  # A library may take a short cut for a matrix that is its own triangle.
        if holds and code and installed_package(code.co_filename) in LIBRARIES - {"numpy"}:
            suspect(tape)
        return
    while other.inputs:
        other = other.inputs[0]
    if code and _is_literal(other, meeting, code):
        is_ratio = node.op.name == "divide" and not node.inputs[1].active
        if is_ratio and at is not None:  # as in `abs(x / last - 1)`
            _note_source(tape, test, node, holds, values, at)
        elif holds and at is not None and node.inputs[1:] and _has_loop(code):  # a residual
            suspect(tape)
        return
    guard = tape.kept.get(other)
    if guard and (at is not None or test.op.name in EQUALITIES):
        guard(test, values, at)
    if holds and (guard or other.op is ops.constant):
        suspect(tape)


def _may_compare(name: str) -> bool:
    return name.rpartition(".")[2] in _COMPOSITES


def _first(x: Array) -> Array:
    return x.item(0) if type(x) is np.ndarray and x.size else x


def _is_within(small: Array, bound: Array) -> bool:
    is_first_within = abs(_first(small)) <= abs(_first(bound)) <= LOOSEST
    return bool(is_first_within and np.all(np.abs(small) <= np.abs(bound)))


def _difference_behind(node: Node) -> Node | None:
    """The difference that it is a measure of."""
    for _ in range(_LONGEST_CHAIN):
        if not node.active or node.op.name == "subtract":
            return node if node.active else None
        node = next((x for x in node.inputs if x.active), node)
    return None


def _is_literal(node: Node, user: Node, code: CodeType) -> bool:
    """A number that stands in the running code, or in the code that uses it."""
    codes = [code, user.site[0]] if user.site else [code]
    constants = itertools.chain(*[(*each.co_consts, *_small_integers(each)) for each in codes])
    return node.op is ops.constant and not node.shape and any(node.value is x for x in constants)


@functools.lru_cache(maxsize=256)
def _small_integers(code: CodeType) -> list[int]:
    """From Python 3.14 on, these are not among the constants."""
    return [x.argval for x in dis.get_instructions(code) if x.opname == "LOAD_SMALL_INT"]


@functools.lru_cache(maxsize=256)
def _has_loop(code: CodeType) -> bool:
    return any("JUMP_BACKWARD" in step.opname for step in dis.get_instructions(code))
