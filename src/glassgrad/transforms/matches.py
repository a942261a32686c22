"""Refuses a derivative that was lost where a value is exactly a plain one.

Code that skips its work when `x` is the same as last time gives a plain result, with no derivative.
So does a search that stops at once because its first guess is the root. A trace at a point nearby,
after a plain call there, tells these from a test against a fixed value: a cache matches again, and
a search goes on. Either is refused only if the derivative differs from the slope that is measured.
"""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from glassgrad.ops.singular import scattered
from glassgrad.transforms import searches
from glassgrad.transforms.repeats import Loss, Repeats

PROBLEM = (
    "This test finds a value being differentiated to be the same as in an earlier call, and a "
    "result that was kept from that call is used. It has no derivative, so this one would be wrong."
)
FIX = "Clear the cache or turn it off, or make the object that holds it inside the function."
#: Well past the tolerance of `np.allclose`, which a cache may have.
_STEP = 1.3e-3

#: The places of tests that have proved to be against fixed values, and that cost no more calls.
_cleared: set[Hashable] = set()


def lost(again: Repeats) -> Loss | None:
    matches = {x.place: x for x in reversed(again.recording.tape.matches)}
    for test, node, place in matches.values():
        if place in _cleared or node not in again.recording.wanted:
            continue
        with again.aside():
            slope, steepest = again.slope([(node, (scattered(node.shape, node.dtype, 0), None))])
            if not slope > 1e-9:  # an identity, which holds wherever the arguments are
                continue
            # With steps of one size, the changes in a sum could cancel.
            direction = [x * np.abs(scattered(x.shape, np.dtype(float), 1)) for x in steepest]
            try:
                beside = again.beside(direction, _STEP, visits_first=True)
            except Exception:  # f checks its arguments, and these are not what it takes
                _cleared.add(place)
                continue
            if any(x.place == place for x in beside.recording.tape.matches):
                if again.differs(direction, _STEP, visits_first=True):
                    return Loss(PROBLEM, FIX, test)
            elif not searches.has_signs(beside.recording):
                _cleared.add(place)
            elif found := searches.lost(beside):
                return found
    return None
