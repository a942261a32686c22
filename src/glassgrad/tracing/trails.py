"""Sees a variable with no derivative home in on a value, while tests are made on ones that have.

That is what any search does, whatever its steps and its tests.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from glassgrad.core.source import Site
from glassgrad.tracing.brackets import Variables, is_lookup, rows, variables

#: The turns on which the variables are noted.
_TURNS = frozenset(round(2 ** (k / 2)) for k in range(2, 25)) | {5}
_TO_TRUST = 8

_times_quiet: Counter[Hashable] = Counter()


def is_due(count: int) -> bool:
    """Whether to look into a test that has been harmless so often: soon, only as that doubles."""
    return count < _TO_TRUST or count.bit_count() == 1


class Trail:
    """Of one test."""

    __slots__ = ("history", "is_watched", "place", "site", "turns")

    def __init__(self, site: Site) -> None:
        self.site, self.turns, self.history = site, 0, list[Variables]()
        self.place = site[0].co_filename, site[0].co_firstlineno, site[1]
        self.is_watched = is_due(_times_quiet[self.place])

    def note_turn(self) -> None:
        self.turns += 1
        if self.is_watched and self.turns in _TURNS:
            self.history.append(variables(with_slopes=False))

    def note_quiet(self) -> None:
        if self.turns > _TO_TRUST:  # or else a search may have been too short to show
            _times_quiet[self.place] += 1


class Limit(NamedTuple):
    name: Hashable
    value: float
    #: How far it still moved at the end.
    resolution: float


def limits(trail: Trail) -> Iterator[Limit]:
    """Not of those that only decay, as a step or a tolerance does."""
    if len(trail.history) < 4 or is_lookup(trail.history[:5], both_ways=False):
        return
    for name, row in rows(trail.history, of_integers=False):
        gaps = [gap for x in row if (gap := abs(x - row[-1]))]
        # One that only chatters about a threshold, as under a thermostat, stops closing in.
        late = max(gaps[-2 if len(gaps) < 8 else -3 :])
        is_closing = len(gaps) > 2 and 12 * late < max(gaps[-6:]) > 32 * gaps[-1]
        if is_closing and abs(row[-1]) > 4 * gaps[-1]:
            yield Limit(name, row[-1], gaps[-1])
