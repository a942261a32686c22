"""Runs a trace with staged twins, and again without a region if that proves a mistake."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any, TypeVar

import numpy as np

from glassgrad.autodiff.regions.batches import ExamplesDiffer
from glassgrad.autodiff.regions.carrying import MasksNeeded
from glassgrad.core import tree
from glassgrad.core.errors import TraceError
from glassgrad.core.node import Node
from glassgrad.tracing import Tape, open_tape, partners
from glassgrad.tracing.evaluation import Abandoned
from glassgrad.tracing.speculation import NotARegion, aliasing, new_era
from glassgrad.tracing.tape import RealValuesNeeded
from glassgrad.twins.blocks.state import (
    Again,
    HasEffects,
    Rehearse,
    Retrace,
    Staging,
    Uncompilable,
    thread,
)
from glassgrad.twins.control import calls
from glassgrad.twins.outside.world import Lessons, World

R = TypeVar("R")
Barred = dict[CodeType | None, NotARegion]

_SUSPECT = (NotARegion, Again, Abandoned, TypeError, AttributeError, RecursionError)


@contextlib.contextmanager
def _staging(tape: Tape, barred: Barred, lessons: Lessons) -> Iterator[Staging]:
    outer, staging = thread.staging, Staging(tape, barred)
    staging.route, staging.without_twin = calls.route, calls.without_twin
    staging.ordinary, staging.world = calls.ordinary, World(staging, lessons)
    thread.staging = staging
    try:
        with np.errstate(), tape, staging.world:
            yield staging
    finally:
        thread.staging = outer


def staged(trace: Callable[[Staging], R], may_guess: bool, lessons: Lessons) -> R:
    barred: Barred = {}
    while True:
        tape = Tape()
        tape.may_guess = may_guess
        try:
            with _staging(tape, barred, lessons) as staging:
                return trace(staging)
        except Rehearse:
            continue
        except RealValuesNeeded:
            may_guess, lessons.may_skip = tape.has_skipped, False
        except Retrace as retrace:
            if None in barred:
                raise AssertionError("no region is left to bar") from retrace
            barred[None if retrace.statement in barred else retrace.statement] = retrace.refusal
        except (NotARegion, Again, Exception) as error:
            if tape.has_guessed:
                may_guess, lessons.may_skip = tape.has_skipped, False
            elif None not in barred and staging.regions and isinstance(error, _SUSPECT):
                # Code that we cannot see into may have choked on what a region left behind.
                is_ours = isinstance(error, NotARegion)
                barred[None] = error if is_ours else NotARegion.from_error(error)  # type: ignore[assignment, arg-type]
            elif _is_final(error, staging):
                raise
            else:
                raise Uncompilable(f"its trace raises {error!r}", "") from None


def _is_final(error: BaseException, staging: Staging) -> bool:
    """Otherwise an eager call must do what comes before the error, and may even get past it."""
    is_sure = (
        isinstance(error, (TraceError, MasksNeeded, MemoryError)) or staging.tape.has_long_loops
    )
    return (is_sure and not staging.world.has_acted) or isinstance(error, MasksNeeded)


def undone(run: Callable[[], R], f: Any, arguments: Any) -> R:
    """What `run()` gives when f's loops are left to Python, and all that it changes is put back."""
    lessons, found = Lessons(is_wary=True), list[R]()
    while not found:
        with contextlib.suppress(Rehearse), _without_regions(Tape(), lessons, f, arguments):
            found.append(run())
            raise Rehearse  # so that no change is held against it
    return found[0]


@contextlib.contextmanager
def _without_regions(tape: Tape, lessons: Lessons, f: Any, arguments: Any) -> Iterator[Staging]:
    with _staging(tape, {None: NotARegion("only `jit` compiles loops")}, lessons) as staging:
        staging.world.reads.mark(f, "f")
        staging.world.reads.mark_tree(tree.flatten(arguments)[1])
        yield staging


@contextlib.contextmanager
def one_example(f: Any, arguments: Any) -> Iterator[None]:
    """For `vmap`. It stops f before any effect has happened, or undoes it."""
    stops = (HasEffects,) if thread.staging else (HasEffects, Rehearse, Uncompilable, Retrace)
    try:
        with contextlib.ExitStack() as stack:
            if (staging := thread.staging) is None:
                lessons = Lessons(tolerates=False)
                staging = stack.enter_context(_without_regions(open_tape(), lessons, f, arguments))
            stack.callback(setattr, staging, "example", staging.example)
            staging.example = new_era()
            yield
    except stops:
        raise ExamplesDiffer from None


def check_nothing_is_lost(tape: Tape, outputs: Sequence[Node]) -> None:
    if tape.has_lost_arrays:
        for node in (*outputs, *[x for each in tape.nodes for x in each.inputs]):
            if node.op is partners.lost:
                raise Retrace(node.params["statement"], aliasing())
