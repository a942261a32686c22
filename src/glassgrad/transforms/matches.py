"""Refuses a derivative that was lost at a point where a test holds, though at none nearby.

Code that skips its work when `x` is the same as last time gives a plain result, with no derivative.
So does a solver that stops at once because its first guess is the root. On both sides of such a
point the derivatives agree with each other and not with this one, and the value has no jump.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

import numpy as np

from glassgrad.tracing.trails import is_due
from glassgrad.transforms import searches
from glassgrad.transforms.repeats import Loss, Point, Repeats

PROBLEM = (
    "This line finds a value being differentiated to be the same as another, and work is skipped: "
    "a result is kept from an earlier call, or a solver starts at its answer. The derivative here "
    "would be wrong, and differs from those on both sides."
)
FIX = (
    "Clear the cache or turn it off, let the solver take at least one step, or use a formula that "
    "holds on both sides."
)
#: Well past the tolerance of `np.allclose`, which a cache may have.
_STEP = 1.3e-3

_times_met: Counter[Hashable] = Counter()


def lost(again: Repeats) -> Loss | None:
    matches = again.recording.tape.matches
    _times_met.update(matches.keys())
    if not any(is_due(_times_met[place]) for place in matches):
        return None
    direction = again.any_direction()
    with again.aside():
        try:
            beside = again.beside(direction, _STEP)
            loss = searches.lost(beside)  # which has stopped early, on landing at the root
            if not loss and _is_exception(again, beside, direction):
                unmet = [place for place in matches if place not in beside.recording.tape.matches]
                loss = Loss(PROBLEM, FIX, matches[(unmet or list(matches))[0]])
        except Exception:  # f cannot be rehearsed, or these are not arguments that it takes
            return None
    for place in matches if loss else ():
        del _times_met[place]
    return loss


def _is_exception(again: Repeats, beside: Repeats, direction: Point) -> bool:
    """`beside` is the trace one whole step along."""
    value, claim, noise = again.beside(direction, 0).along(direction)
    gaps = []
    for step in (_STEP, _STEP / 3):  # The gap in a smooth function would shrink with the step.
        ahead = beside if step == _STEP else again.beside(direction, step)
        up, above, _ = ahead.along(direction)
        down, below, _ = again.beside(direction, -step).along(direction)
        gaps.append(gap := (above + below) / 2 - claim)
        jump = abs(up + down - 2 * value) / step
        if not abs(gap) > 4 * max(abs(above - below), jump) + noise(step):
            return False
    # In a narrow band with a true slope of its own, the value would not keep to the outer slopes.
    miss = abs((up - down) / (2 * step) - (above + below) / 2)
    is_in_line = miss < 2e-5 * abs(gap) + abs(above - below) / 100 + noise(step)
    return bool(is_in_line and np.isclose(gaps[0], gaps[1], rtol=0.25, atol=0))
