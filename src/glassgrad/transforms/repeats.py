"""Calls a function again near the point where it was traced, to put its derivative to the test."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from glassgrad.autodiff.derivatives import backward
from glassgrad.autodiff.recording import Recording
from glassgrad.core import tree
from glassgrad.core.node import Node
from glassgrad.ops import masks
from glassgrad.ops.singular import scattered
from glassgrad.tracing import untraced, value_of

#: An array for each input.
Point = Sequence[np.ndarray]


class Recorded(Protocol):
    """What this needs of a `boundary.Trace`."""

    @property
    def recording(self) -> Recording: ...
    @property
    def inputs(self) -> list[Any]: ...
    @property
    def outputs(self) -> list[Any]: ...
    @property
    def output_nodes(self) -> list[Node | None]: ...
    def per_argument(self, items: Iterable[Any]) -> tuple[Any, ...]: ...


class Loss(NamedTuple):
    """A test that is all that ties a part of the result to the arguments."""

    problem: str
    fix: str
    test: Node


class Repeats(NamedTuple):
    """A step of 1 in a direction changes each entry by its own size."""

    call: Recorded
    trace: Callable[..., Recorded]
    f: Callable[..., Any]
    args: Sequence[Any]
    kwargs: dict[str, Any]
    positions: Sequence[int]
    has_aux: bool = False

    @property
    def recording(self) -> Recording:
        return self.call.recording

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """The tracers of any outer transformation act as their values, and record nothing."""
        tape = self.recording.tape
        depth, tape.depth = tape.depth, 0
        try:
            with untraced(), np.errstate(all="ignore"):
                yield
        finally:
            tape.depth = depth

    def slope(self, seeds: Any, direction: Point | None = None) -> tuple[np.float64, Point]:
        """Of the seeded nodes in a direction; by default, the steepest."""
        slopes = [np.nan_to_num(g) for g in _gradient(self.recording, seeds)]
        if direction is None:
            pairs = zip(slopes, _arrays(self.call.inputs), strict=True)
            direction = [np.sign(g) * np.where(x == 0, 1, np.abs(x * 1.0)) for g, x in pairs]
        return _dot(slopes, direction), direction

    def differs(self, direction: Point, step: float, visits_first: bool = False) -> bool:
        """Whether a mix of the results changes otherwise than its derivatives say, both ways."""
        results = [y * 1.0 for y in _arrays(self.call.outputs)]
        weights = [scattered(y.shape, y.dtype, at) * np.isfinite(y) for at, y in enumerate(results)]
        eps = max(np.finfo(x.dtype).eps for x in self.recording.inputs)
        size = _dot(map(np.abs, weights), map(np.abs, map(np.nan_to_num, results)))

        def claimed(call: Recorded) -> float:
            pairs = zip(call.output_nodes, weights, strict=True)
            seeds = [(x, (w, w != 0)) for x, w in pairs if x]
            return _dot(_gradient(call.recording, seeds), direction)

        def measured(step: float) -> float:
            pairs = zip(self._results(direction, step), results, strict=True)
            return _dot(weights, [np.where(np.isfinite(y), new - y, 0) for new, y in pairs]) / step

        if not np.isfinite(claim := claimed(self.call)):
            return False
        step = max(step, float(eps ** (1 / 3)))
        noise = eps**0.4 * abs(claim) + 100 * eps * size / step
        if abs((slopes := _both_ways(measured, step)).mean() - claim) <= noise:
            return False
        ends = (
            _both_ways(lambda x: claimed(self.beside(direction, x, visits_first).call), step)
            - claim
        )
        misses = slopes - claim - ends / 2
        if not (sides := np.isfinite(misses)).any():
            return True
        # The trapezoid rule is off by this much for curvature, a corner or a Newton step's error.
        bend = abs(ends[sides].sum()) / 2 + np.abs(ends[sides]).sum() / 8
        return bool(np.all(misses[sides] * np.sign(misses[sides].sum()) > noise + bend))

    def beside(self, direction: Point, step: float, visits_first: bool) -> Repeats:
        """The same for a new trace, which may follow a plain call at its point."""
        if visits_first:
            self._results(direction, step)
        args, kwargs = self._arguments(direction, step)
        call = self.trace(self.f, args, kwargs, self.positions, self.has_aux, False)
        return self._replace(call=call)

    def _arguments(self, direction: Point, step: float) -> tuple[list[Any], dict[str, Any]]:
        steps = zip(_arrays(self.call.inputs), direction, self.recording.inputs, strict=True)
        moved = [x if x.dtype == bool else (x + step * d).astype(n.dtype)[()] for x, d, n in steps]
        given = list(self.args), self.kwargs
        args, kwargs = tree.map_leaves(lambda x: copy.copy(value_of(x)), given)
        for position, argument in zip(self.positions, self.call.per_argument(moved), strict=True):
            args[position] = argument
        return args, kwargs

    def _results(self, direction: Point, step: float) -> Point:
        args, kwargs = self._arguments(direction, step)
        result = self.f(*args, **kwargs)
        return _arrays(tree.flatten(result[0] if self.has_aux else result)[0])


def _both_ways(measure: Callable[[float], float], step: float) -> np.ndarray:
    found = np.full(2, np.nan)
    for at, each in enumerate((step, -step)):
        with contextlib.suppress(Exception):  # f ran at the point itself, so this is off its domain
            found[at] = measure(each)
    return found


def _gradient(recording: Recording, seeds: Any) -> Point:
    found = zip(backward(recording, seeds), recording.inputs, strict=True)
    return [np.zeros(node.shape) if g is None else masks.dense(g) for g, node in found]


def _arrays(leaves: Iterable[Any]) -> Point:
    return [np.asarray(value_of(leaf)) for leaf in leaves]


def _dot(first: Any, second: Any) -> np.float64:
    pairs = zip(first, second, strict=True)
    return np.float64(sum(np.sum((np.conj(a) * b).real, dtype=float) for a, b in pairs))
