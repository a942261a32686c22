"""Tests that find a value being differentiated to be exactly a plain one, as a cache's do.

`transforms/matches.py` finds out whether a derivative was lost there.
"""

from __future__ import annotations

import dis
import functools
import itertools
import math
from collections.abc import Hashable, Sequence
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from glassgrad import ops
from glassgrad.core.node import Group, Node
from glassgrad.core.source import frames_in_trace
from glassgrad.core.values import Array

EQUALITIES = frozenset({"equal", "not_equal"})
_COMPOSITES = {"array_equal", "array_equiv", "allclose", "isclose", "any", "count_nonzero"}
#: Operations from a difference to a measure of it, as in `np.abs(x - last).max()`.
_LONGEST_CHAIN = 12


class Match(NamedTuple):
    test: Node
    #: The value being differentiated.
    node: Node
    #: The same whenever this test runs for the same callers.
    place: Hashable


def note(tape: Any, test: Node, values: Sequence[Array]) -> None:
    """`test` compares two values, or one with 0."""
    origin, at = test.origin, 0 if test.inputs[0].active else 1
    is_equality = test.op.name in EQUALITIES
    is_match = _are_equal(values[at], values[1 - at] if is_equality else 0)
    if not (is_match or tape.kept) or sum(bool(x.active) for x in test.inputs) > 1:
        return
    if type(origin) is not tuple and not (type(origin) is Group and _may_compare(origin.name)):
        return
    if is_equality and not _is_literal(test.inputs[1 - at], test):
        meeting: Node | None = test
        node, other, sides = test.inputs[at], test.inputs[1 - at], slice(None)
    elif meeting := _difference_behind(test.inputs[at]):
        node, other = meeting.inputs[:: 1 if meeting.inputs[0].active else -1]
        sides = slice(at, at + 1)
    else:
        return
    source = other
    while source.inputs:
        source = source.inputs[0]
    if math.prod(other.shape) < math.prod(node.shape):
        return
    codes = [frame.f_code for frame in itertools.islice(frames_in_trace(), 1)]
    if _is_literal(source, meeting) and not (node.inputs[1:] and any(map(_has_loop, codes))):
        return  # It is no residual of a search either.
    if guard := tape.kept.get(source):
        guard(test.inputs[sides], values[sides])
    if is_match and (guard or source.op is ops.constant):
        place = [(x.f_code.co_filename, x.f_lineno, x.f_lasti) for x in frames_in_trace()]
        tape.matches.append(Match(test, node, tuple(place)))


def _may_compare(name: str) -> bool:
    return name.rpartition(".")[2] in _COMPOSITES


def _are_equal(x: Array, y: Array) -> bool:
    if type(x) is not np.ndarray and type(y) is not np.ndarray:
        return bool(x == y)
    first = [each.item(0) if type(each) is np.ndarray and each.size else each for each in (x, y)]
    return bool(np.size(x) and np.size(y) and first[0] == first[1] and np.all(x == y))


def _difference_behind(node: Node) -> Node | None:
    """The difference from a plain value that it is a measure of."""
    for _ in range(_LONGEST_CHAIN):
        active = [x for x in node.inputs if x.active]
        if node.op.name == "subtract" and len(active) == 1:
            return node
        if not active or node.op.name == "subtract":
            break
        node = active[0]
    return None


def _is_literal(node: Node, user: Node | None) -> bool:
    """A number that stands in the code that uses it, as in `if x == 0`."""
    if node.op is not ops.constant or node.shape:
        return False
    codes = [frame.f_code for frame in itertools.islice(frames_in_trace(), 1)]  # a library's too
    codes += [user.site[0]] if user and user.site else []
    return any(node.value is x for code in codes for x in code.co_consts)


@functools.lru_cache(maxsize=256)
def _has_loop(code: CodeType) -> bool:
    return any("JUMP_BACKWARD" in step.opname for step in dis.get_instructions(code))
