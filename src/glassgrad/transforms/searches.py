"""Refuses a derivative that has missed the answer of a search, such as a root found by bisection.

A search that only compares makes its answer from constants. The answer moves with the arguments in
steps too fine to see, and the derivative along the branch taken leaves it out. Three signs, each
dearer and rarer than the last, tell that from a program that merely has branches:

1. The two sides of one test draw together geometrically, turn by turn. In a search too short to
   show that, the variables around the test do: a bracket narrows, or a plain number homes in.
2. A small change in the arguments would flip the late turns, or move that number. A convergence
   test or a line search fails this: its sides settle along with its value.
3. The derivative differs from the slope that is measured by calling the function again. A search
   that ends with a Newton step fails this, and so does one whose answer does not matter.

A compiled loop shows no turns. If one has the form of a search, `jit` makes its first call eagerly.
"""

from __future__ import annotations

import contextlib
import itertools
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from glassgrad.autodiff.recording import Recording
from glassgrad.core.node import Node
from glassgrad.core.values import Masked
from glassgrad.ops.elementwise import Elementwise
from glassgrad.ops.regions import Loop, every_node, needed, spread, with_slope
from glassgrad.tracing.brackets import is_lookup, narrowing
from glassgrad.tracing.decisions import CHOICES, MOST_TURNS, STEERS, Turn, watched
from glassgrad.tracing.trails import Limit, limits
from glassgrad.transforms.repeats import Loss, Point, Repeats

Step = tuple[Point, float]

PROBLEM = (
    "This test steers a search that only compares, such as a bisection. Its answer moves with the "
    "arguments but has slope 0, so the derivative would be wrong."
)
FIX = (
    "Call scipy.optimize's `brentq` or `minimize_scalar`, which have derivatives, or end the "
    "search with a Newton step, as in `x - g(x) / slope_of_g(x)`, or two for a second derivative. "
    "If its answer is meant to be a constant, search on `gg.stop_gradient` values."
)
#: It takes about a dozen halvings to show this.
_LEAST_DROP = 500
#: Five halvings show this, since the first is not noted and the last is not seen.
_LEAST_NARROWING = 0.15
_LAGS = (4, 6, 8, 10, 12, 16, 24, 32, 64, 128)
_SUMS = {"add", "subtract", "sum", "matmul"}
_SCALINGS, _ROOTS = {"multiply", "divide", "matmul"}, {"sqrt", "power"}


def has_signs(recording: Recording) -> bool:
    has_turns = any(_closing_in(x) or _bracketed(x) for x in recording.decisions.values())
    has_limits = any(any(limits(x)) for x in recording.tape.trails.values())
    return has_turns or has_limits or _has_likely_loop(recording)


def _has_likely_loop(recording: Recording) -> bool:
    varied = dict.fromkeys(recording.wanted, 1)
    spread(recording.regions, varied)
    loops = [node for node in every_node(recording.regions) if isinstance(node.op, Loop)]
    return any(_is_likely(x, {y for y in x.op.outer(x) if varied.get(y)}) for x in loops)  # type: ignore[attr-defined]


def _is_likely(node: Node, varied: set[Node]) -> bool:
    """Whether the loop adds up fractions that the `varied` values reach only through tests.

    The time in an adaptive solver is such a sum too, but there it drives a state that they reach.
    """
    assert isinstance(node.op, Loop)
    body = node.op.body
    after = dict(zip(body.inputs, body.outputs, strict=True))

    def behind(ends: Iterable[Node], *sources: Any) -> set[Node]:
        found = needed(body.nodes, ends, None, *sources)
        later = {after[x] for x in found if x in after}
        return found if later <= found else behind(found | later, *sources)

    def sums(own: set[Node]) -> list[Node]:
        return [x for x in own if x.op.name in _SUMS]

    def may_halve(x: Node, own: set[Node]) -> bool:
        names = {y.op.name for y in own}
        if x.dtype.kind in "iu":
            return bool(names & {"floor_divide", "right_shift"})
        is_mean = (sums(own) and names & _SCALINGS) or ("multiply" in names and names & _ROOTS)
        return bool(is_mean or (sums(own) and is_short))  # whose steps may be from a table

    is_short = (node.op.most_turns(node) or MOST_TURNS) < MOST_TURNS
    numbers = {x: behind([x], _summands) for x in body.inputs if x.dtype.kind != "b" and varied}
    reached = {x for x, own in numbers.items() if not varied.isdisjoint(own)}
    states = [x for x in reached if x in behind(sums(numbers[x]), with_slope)]
    for x, own in numbers.items():
        drives = any(not own.isdisjoint(numbers.keys() & numbers[y]) for y in states)
        if x not in reached and may_halve(x, own) and not drives:
            sides = [behind(y.inputs, _summands) for y in behind([x]) if y.op.name in STEERS]
            if any(x in side and not varied.isdisjoint(side) for side in sides):
                return True
    return False


def _summands(node: Node) -> list[Node]:
    """As `with_slope`, but through arithmetic on whole numbers too, which may count tiny steps."""
    is_arithmetic = isinstance(node.op, Elementwise) and node.dtype.kind != "b"
    return with_slope(node) + [x for x in node.inputs if is_arithmetic and x.dtype.kind in "iu"]


def lost(again: Repeats) -> Loss | None:
    has_looked = False
    for turns in again.recording.decisions.values():
        found, bracketed = _closing_in(turns), _bracketed(turns)
        if found or bracketed:
            with again.aside():
                step = _step_past_bracket(again, *bracketed) if bracketed else None
                step = step or (_step_past_margin(again, *found) if found else None)
                if step and _differs(again, step, is_likely=bool(found)):
                    return Loss(PROBLEM, FIX, turns[-1].test.site)
                has_looked |= bool(step)
    return None if has_looked else _lost_by_a_trail(again)


def _lost_by_a_trail(again: Repeats) -> Loss | None:
    for trail in list(again.recording.tape.trails.values()):
        for limit in itertools.islice(limits(trail), 2):
            direction = again.any_direction()
            step = float(np.clip(8 * limit.resolution / abs(limit.value), 1e-3, 0.15))
            with again.aside(), contextlib.suppress(Exception):  # if it cannot be rehearsed
                up, down = [_limit_at(again.beside(direction, x), limit) for x in (step, -step)]
                if (up - limit.value) * (down - limit.value) < 0:
                    if again.differs(direction, step):
                        return Loss(PROBLEM, FIX, trail.site)
                    break
        else:
            if not any(len(watched(turns)) > 3 for turns in again.recording.decisions.values()):
                trail.note_quiet()
    return None


def _limit_at(again: Repeats, limit: Limit) -> float:
    trails = [x for x in again.recording.tape.trails.values() if x.history]
    return max(trails, key=lambda x: (limit.name in x.history[-1], x.turns)).history[-1][limit.name]


def _differs(again: Repeats, step: Step, is_likely: bool) -> bool:
    """Only a long search is worth the side effects of a function that cannot be rehearsed."""
    try:
        return again.differs(*step)
    except Exception:
        return is_likely and again._replace(calls_really=True).differs(*step)


# The first sign


def _bracketed(turns: list[Turn]) -> tuple[list[Turn], float, bool] | None:
    """The first turns, the factor of a bracket that narrows, and whether it moves both ways.

    One that the test only ever moves one way may be any decay, unless the test has met a tie.
    """
    history = watched(turns)
    found = narrowing(history) if len(history) > 2 else []
    found = [x for x in found if x.ratio ** (len(history) - 1) < _LEAST_NARROWING]
    if not found or is_lookup(history, both_ways=True):
        return None
    turns = turns[: len(history)]
    outcomes = list(zip(*[np.ravel(turn.left > turn.right) for turn in turns[:-1]], strict=False))
    for ratio, moves in found:
        is_tied = any(len({*map(operator.eq, moves, each)}) == 1 for each in outcomes)
        if (is_tied and len(set(moves)) == 2) or turns[0].test.op.name in CHOICES:
            return turns, ratio, True
    is_search = turns[-1].follows_a_match and not is_lookup(history, both_ways=False)
    return (turns, found[0].ratio, False) if is_search else None


def _closing_in(turns: list[Turn]) -> tuple[Turn, Turn, int] | None:
    """An early turn, a late one and an entry, between which the margin fell faster than a power."""
    if len(turns) < _LAGS[0] + 3:
        return None
    shapes = [(turn.test.inputs[0].shape, turn.test.inputs[-1].shape) for turn in turns]
    turns = [turn for turn, each in zip(turns, shapes, strict=True) if each == shapes[0]]
    sides = [turn.left for turn in turns], [turn.right for turn in turns]
    left, right = np.broadcast_arrays(*[np.array(x, float).reshape(len(turns), -1) for x in sides])
    eps = max(np.finfo(x.dtype).eps for x in turns[0].test.inputs if x.dtype.kind == "f")
    with np.errstate(all="ignore"):
        margins, sizes = np.abs(left - right), np.maximum(np.abs(left), np.abs(right))
        margins = np.where(np.isfinite(margins), margins, 0)
        # A test against a tolerance has a small margin just because both its sides are small.
        has_tolerance = ((left == left[0]) & (left != 0)) | ((right == right[0]) & (right != 0))
        is_close = (~has_tolerance | (margins < sizes / 100)) & (
            margins < margins.max() / _LEAST_DROP
        )
        if len(turns) < _LAGS[0] + 3 or not is_close.any():
            return None
        # A lucky turn comes close by chance, so each stands for the widest of three.
        windows = np.array([margins[:-2], margins[1:-1], margins[2:]])
        widest, chosen = windows.max(axis=0), windows.argmax(axis=0)
        is_clear = is_close[:-2] & (widest > 30 * eps * sizes[:-2])
        best, found = 1.0, None
        for lag in (lag for lag in _LAGS if lag < len(widest)):
            drops = widest[:-lag] / widest[lag:]
            is_steady = widest[lag // 2 :][: len(drops)] > 4 * widest[lag:]
            counts = is_clear[lag:] & is_steady & (drops < 1 / eps**0.75)
            scores = np.where(counts, drops / max(_LEAST_DROP, lag**2.5), 0)
            if scores.max() > best:
                best, (at, entry) = scores.max(), np.unravel_index(scores.argmax(), scores.shape)
                early, late = [turns[k + chosen[k, entry]] for k in (at, at + lag)]
                found = early, late, int(entry)
    return found


# The second sign. Each gives a direction, and a step that flips the late turns several times over.


def _step_past_margin(again: Repeats, early: Turn, late: Turn, entry: int) -> Step | None:
    leeway, direction = _leeway(again, late, entry)
    if abs(leeway) < 0.01 and 20 * abs(leeway) < abs(_leeway(again, early, entry)[0]):
        return direction, min(100 * abs(leeway), 0.04)
    return None


def _step_past_bracket(
    again: Repeats, turns: list[Turn], ratio: float, is_steered: bool
) -> Step | None:
    """A bracket that only moves one way may be a line search's, whose flips do not close in."""
    last, direction = _leeway(again, turns[-1], 0)
    flips = np.array([*[_leeway(again, turn, 0, direction)[0] for turn in turns[-5:-1]], last])
    if is_steered:  # Each is within its turn's bracket, on average a quarter of the way across.
        width = 4 * np.median(np.abs(flips) * ratio ** np.arange(len(flips))[::-1])
        return (direction, 4 * width) if 0 < width < np.inf else None
    gaps = np.abs(np.diff(flips[-4:]))
    is_closing = np.all(np.abs(np.log(gaps[1:] / gaps[:-1] / ratio)) < 0.4)
    return (direction, 4 * gaps[-1]) if is_closing and gaps[-1] < 0.2 else None


def _leeway(
    again: Repeats, turn: Turn, entry: int, direction: Point | None = None
) -> tuple[float, Point]:
    """By what share the arguments must change to flip a test; by default, in the quickest way."""
    seeds: list[tuple[Node, Masked]] = []
    for at, places, sign in zip(turn.inputs, turn.places, (1, -1), strict=True):
        if at is not None and (node := turn.test.inputs[at]) in again.recording.wanted:
            chosen = np.zeros(node.shape, bool)
            chosen.flat[places[entry] if np.ndim(places) else places] = True
            seeds.append((node, ((sign * chosen).astype(node.dtype)[()], chosen[()])))
    slope, direction = again.slope(seeds, direction)
    return float(np.ravel(turn.left - turn.right)[entry] / slope), direction
