"""Decides, when no compiled code fits a call, whether to compile or to run the function as it is.

A new signature compiles at once. After that, compiling on every miss could be hundreds of times
slower than never compiling. So misses run eagerly until they have cost a few compilations, and
for longer still if the last variant never earned back its cost. Nor is a function compiled if
checking what it captures would take longer than running it.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from glassgrad.core import tree
from glassgrad.core.source import locate
from glassgrad.staging import heap
from glassgrad.staging.fastpath import MISS
from glassgrad.staging.journal import Journal
from glassgrad.staging.misses import Sample, sample, what_keeps_changing
from glassgrad.staging.recording import owned, record
from glassgrad.staging.signature import Call, private_copy
from glassgrad.staging.variant import Variant, compiled
from glassgrad.twins.blocks.state import Uncompilable
from glassgrad.twins.outside.world import Lessons

MOST_VARIANTS = 8
#: Misses must cost this many compilations before the next one.
PATIENCE = 3.0

# A function that fills a cache or a buffer on its first call is steady by its second or third.
_TRACES_TO_SETTLE = 3
_MISSED = (
    "has run uncompiled where captured data, or a value that Python acted on, was not as traced."
)
_AS_ARGUMENT = "Pass it as an argument instead."
# With more checks than this, eager calls are timed before anything is compiled.
_MANY_CHECKS, _CALLS_TO_JUDGE = 1000, 10
# After this many misses, and each time that they have doubled, a few are traced to find the cause.
_MISSES_TO_LOOK, _SAMPLES = 16, 4
# A variant that no longer applies is worth keeping only if it keeps little else alive.
_MOST_STALE_BYTES = 32 * 2**20


class Variants:
    """The compiled code for one signature."""

    def __init__(self, f: Callable[..., Any], journal: Journal) -> None:
        self.variants: list[Variant] = []  # newest first
        self._f, self._journal = f, journal
        self._misses = 0
        #: From the last few misses, if they are being looked into.
        self._samples: list[Sample] = []
        self._lessons = Lessons()
        self._unsteady_traces = 0
        self._is_unsettled = True  # so that the next miss is traced
        self._compile_seconds = 0.0
        self._eager_seconds, self._eager_calls = 0.0, 0
        self._check_seconds = 0.0  # of one call, if it has many checks
        self._wasted = 0  # compilations in a row that did not pay
        self._is_first = True
        self._has_long_loops = False  # so that tracing is quicker than running the function

    def miss(self, call: Call) -> Any:
        """The result of a call that no variant could serve."""
        lost = self._eager_seconds - self._eager_calls * self._check_seconds
        is_due = lost >= PATIENCE * 2**self._wasted * self._compile_seconds
        if self._is_unsettled or is_due or self._has_long_loops:
            with heap.set_for_tracing():
                result = self._trace(call)
            if result is not MISS:
                return result
        elif self.variants:
            self._journal.notes.setdefault("eager", _MISSED)
            self._look_into(call)
        start = time.perf_counter()
        result = self._eagerly(call)
        self._eager_seconds += time.perf_counter() - start
        self._eager_calls += 1
        if self._eager_calls == _CALLS_TO_JUDGE and lost < 0:
            self._warn("checking the data that it captures would take longer", _AS_ARGUMENT)
        return result

    def _eagerly(self, call: Call) -> Any:
        self._journal.eager_calls += 1
        return eagerly(self._f, call)

    def _look_into(self, call: Call) -> None:
        """If each of several misses differs from the last, compiling will not end them."""
        self._misses += 1
        is_due = self._misses >= _MISSES_TO_LOOK and self._misses.bit_count() == 1
        is_due &= self._misses > sum(x.hits for x in self.variants)
        if (is_due or self._samples) and not self._journal.has_warned("eager"):
            self._samples.append(sample(self._f, call, self._lessons, self._samples))
        if len(self._samples) >= _SAMPLES:
            samples, self._samples = self._samples, []
            if found := what_keeps_changing(samples):
                self._warn(*found)

    def _trace(self, call: Call) -> Any:
        """The result, unless the call is to be made eagerly after all."""
        start, self._is_unsettled, self._has_long_loops = time.perf_counter(), False, False
        self._review()
        try:
            recording = record(self._f, call, self._is_first, self._lessons)
        except Uncompilable as refusal:
            self._note_cost(start)
            return self._instead(call, refusal)
        self._is_first, traced = False, time.perf_counter()
        if len(recording.checks) > _MANY_CHECKS and not self._check_seconds:
            all(check.holds() for check in recording.checks)
            self._check_seconds, self._compile_seconds = (
                time.perf_counter() - traced,
                traced - start,
            )
            return self._eagerly(call)
        # Only an eager call can judge a search or a cache, and it raises if it must.
        result = eagerly(self._f, call) if recording.may_search or recording.has_matches else MISS
        variant = Variant(call, recording, compiled(call, recording), self._journal.described(call))
        kept = self._worth_keeping()
        self._journal.dropped_calls += sum(x.hits for x in self.variants if x not in kept)
        self.variants = [variant, *kept]
        self._note_cost(start)
        self._journal.compilations += 1
        self._journal.unsteady_traces *= recording.drawn_from is not None
        variant.seconds = self._compile_seconds
        # Running the code now gives the first call the same bits as later ones.
        result = variant.call(call.args, call.kwargs) if result is MISS else result
        if result is MISS and recording.is_guess:
            self.variants = self.variants[1:]
            self._is_first, self._lessons.may_skip = recording.has_skipped, False
            return self._trace(call)
        self._has_long_loops = recording.has_long_loops
        if recording.drawn_from is None and result is MISS:
            self._journal.eager_calls += 1
            return recording.result(call)
        if recording.drawn_from is not None and (failing := variant.failing()):
            self._unsteady(f"each call changes `{failing[0].label}`", _AS_ARGUMENT)
        return result

    def _note_cost(self, start: float) -> None:
        self._compile_seconds = time.perf_counter() - start
        self._journal.compile_seconds += self._compile_seconds
        self._eager_seconds, self._eager_calls = 0.0, 0

    def _instead(self, call: Call, refusal: Uncompilable) -> Any:
        """If the eager call raises, that was the trouble, and the next may well compile."""
        self._is_unsettled = not self.variants
        result, place = self._eagerly(call), locate(refusal.site)
        self._unsteady(refusal.cause + (f", at {place}" if place else ""), refusal.fix)
        return result

    def _unsteady(self, cause: str, fix: str) -> None:
        self._unsteady_traces += 1
        self._is_unsettled = self._unsteady_traces < _TRACES_TO_SETTLE
        self._has_long_loops &= self._is_unsettled
        self._wasted += self._unsteady_traces > _TRACES_TO_SETTLE
        self._journal.notes["eager"] = f"has run uncompiled, because {cause}. {fix}".strip()
        self._journal.unsteady_traces += 1  # in a row, whatever their signatures
        if _TRACES_TO_SETTLE in (self._unsteady_traces, self._journal.unsteady_traces // 2):
            self._warn(cause, fix)

    def _review(self) -> None:
        """Learn from the last compilation, and say so if compiling is of no use."""
        if not self.variants:
            return
        last, failing = self.variants[0], self.variants[0].failing()
        learnt = [self._lessons.learn(x.subject) for x in failing if x.subject is not None]
        saved = last.hits * self._eager_seconds / max(1, self._eager_calls)
        if self._eager_calls and not any(learnt):
            self._wasted = 0 if saved >= self._compile_seconds else self._wasted + 1
            if self._wasted == 2 and failing:
                self._warn(f"`{failing[0].label}` keeps changing", _AS_ARGUMENT)

    def _warn(self, cause: str, fix: str) -> None:
        self._journal.warn("eager", f"runs uncompiled, because {cause}. {fix}")

    def _worth_keeping(self) -> list[Variant]:
        kept = [v for v in self.variants if v.captured_bytes < _MOST_STALE_BYTES or not v.failing()]
        if len(kept) >= MOST_VARIANTS:
            stale = [variant for variant in kept if variant.failing()]
            kept.remove(stale[-1] if stale else min(kept, key=lambda variant: variant.hits))
        return kept


def eagerly(f: Callable[..., Any], call: Call) -> Any:
    """Run f as plain Python. As in compiled code, no array is shared with the caller."""
    args, kwargs = tree.unflatten(call.structure, map(private_copy, call.leaves))
    return tree.map_leaves(owned, f(*args, **kwargs))
