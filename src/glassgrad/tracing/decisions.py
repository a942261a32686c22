"""The first turns of each test that is made on a value being differentiated.

A test passes no derivative on, so a search that only tests leaves no trace in the gradient.
`transforms/searches.py` looks for one in what is noted here.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from glassgrad.core.node import Group, Node
from glassgrad.core.source import Site, caller
from glassgrad.core.values import Array, is_complex, shape_of
from glassgrad.tracing import brackets, matches
from glassgrad.tracing.trails import Trail

#: A search has long since converged by this turn.
MOST_TURNS = 256
_MOST_ENTRIES = 32
#: A bracket shows within the first of these many turns. After the second, margins show it too.
_TO_SEE, _TO_WATCH = 4, 20

_COMPARISONS = frozenset({"less", "less_equal", "greater", "greater_equal"})
#: These compare one of their inputs with 0.
_SIGNS = {"sign": 0, "signbit": 0, "heaviside": 0, "copysign": 1}
CHOICES = {"argmin": 1, "argmax": -1}
TESTS = _COMPARISONS | _SIGNS.keys() | CHOICES.keys()
_MATCHES = _COMPARISONS | _SIGNS.keys() | matches.EQUALITIES | {"any"}
#: Any of these may steer a search.
STEERS = TESTS | _MATCHES | {"isnan", "isfinite", "searchsorted", "argsort"}


class Turn(NamedTuple):
    """One run of a test, whose outcome is the sign of `left - right`, for some of its entries."""

    test: Node
    left: Array
    right: Array
    #: For each side, the position of the test's input that it is from, or None for a plain 0.
    inputs: tuple[int, int | None] = (0, 1)
    #: For each side, the flat positions of its entries.
    places: tuple[Array, Array] = (0, 0)
    #: Those of the running code, for as long as they may hold a bracket that narrows.
    variables: brackets.Variables | None = None
    #: Whether a test has already met a tie, as a bisection does that has come upon its root.
    follows_a_match: bool = False


#: By the test's place in the code.
Decisions = dict[Hashable, list[Turn]]


def note(tape: Any, node: Node, values: Sequence[Array]) -> None:
    """`node` has no derivative. If it is a test, tell each open differentiation."""
    name, site = node.op.name, node.origin
    if name not in STEERS or not (node.inputs[0].active or node.inputs[-1].active):
        return
    if name in _MATCHES:
        matches.note(tape, node, values)
    if type(site) is Group and (name in CHOICES or site.name.rpartition(".")[2] == name):
        site = site.site
    if type(site) is not tuple:  # a rule or a composite made it
        return
    trail = note_turn(tape, site)
    if name not in TESTS:
        return
    place = name, id(site[0]), site[1], caller()  # which may be in a library
    for record in tape.decisions:
        turns = record.get(place)
        if turns is None:  # most tests run just once, and can be spared the cost
            record[place] = []
        elif len(turns) < MOST_TURNS and (turn := _turn(node, values)):
            is_watched = trail.is_watched and len(turns) < _TO_WATCH
            turns.append(_with_variables(turn, turns, tape) if is_watched else turn)


def note_turn(tape: Any, site: Site) -> Trail:
    """Of any test, or of an operation that has raised, which may serve as one."""
    if (trail := tape.trails.get(key := (id(site[0]), site[1]))) is None:
        trail = tape.trails[key] = Trail(site)
    trail.note_turn()
    tape.has_turns |= trail.turns > 3
    return trail


def _with_variables(turn: Turn, earlier: list[Turn], tape: Any) -> Turn:
    if earlier and not earlier[-1].variables:
        return turn
    now = brackets.variables()
    if len(earlier) + 1 < _TO_SEE or brackets.narrowing([*watched(earlier), now]):
        return turn._replace(variables=now, follows_a_match=bool(tape.matches))
    return turn


def watched(turns: list[Turn]) -> list[brackets.Variables]:
    return [turn.variables for turn in turns[:_TO_WATCH] if turn.variables]


def _turn(node: Node, values: Sequence[Array]) -> Turn | None:
    name = node.op.name
    if any(map(is_complex, node.inputs)):
        return None
    if name in _COMPARISONS and not node.shape:
        return Turn(node, values[0], values[1])
    if name in CHOICES:
        return _best_two(node, values[0])
    if 0 in node.shape:
        return None
    first = _SIGNS.get(name, 0)
    left, place = _sample(node, values[first])
    if name in _SIGNS:
        return Turn(node, left, 0.0, (first, None), (place, 0))
    right, other = _sample(node, values[1])
    return Turn(node, left, right, places=(place, other))


def _sample(node: Node, x: Array) -> tuple[Array, Array]:
    if not (shape := shape_of(x)):
        return x, 0
    count = math.prod(node.shape)
    chosen = np.unravel_index(np.arange(0, count, -(-count // _MOST_ENTRIES)), node.shape)
    # Along an axis that was broadcast, every position wraps round to the only one.
    places = np.ravel_multi_index(chosen[-len(shape) :], shape, mode="wrap")
    return x.flat[places], places


def _best_two(node: Node, x: np.ndarray) -> Turn | None:
    """The winner and the runner-up of the first line."""
    (axis,) = node.params["axes"]
    if x.shape[axis] < 2 or not x.size:
        return None
    line = np.arange(x.shape[axis]) * math.prod(x.shape[axis + 1 :])
    first, second = line[np.argpartition(CHOICES[node.op.name] * x.flat[line], 1)[:2]]
    return Turn(node, x.flat[first], x.flat[second], (0, 0), (first, second))
