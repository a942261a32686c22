"""Calls a function again near the point where it was traced, to put its derivative to the test.

Each such call is a rehearsal, which leaves no sign. So all start from the same state, and draw the
same random numbers.
"""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from glassgrad.autodiff.derivatives import backward
from glassgrad.autodiff.recording import Recording
from glassgrad.core import tree
from glassgrad.core.node import Node
from glassgrad.core.source import Site
from glassgrad.ops import masks
from glassgrad.ops.singular import scattered
from glassgrad.tracing import untraced, value_of
from glassgrad.twins.calling import call_any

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
    site: Site | None


class Repeats(NamedTuple):
    """A step of 1 in a direction changes each entry by its own size."""

    call: Recorded
    trace: Callable[..., Recorded]
    f: Callable[..., Any]
    args: Sequence[Any]
    kwargs: dict[str, Any]
    positions: Sequence[int]
    has_aux: bool = False
    #: For a function that cannot be rehearsed.
    calls_really: bool = False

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
        direction = direction or self._scaled(map(np.sign, slopes))
        return _dot(slopes, direction), direction

    def any_direction(self) -> Point:
        inputs = enumerate(self.recording.inputs, 1)
        return self._scaled(scattered(x.shape, x.dtype, seed) for seed, x in inputs)

    def _scaled(self, signs: Iterable[Any]) -> Point:
        pairs = zip(signs, _arrays(self.call.inputs), strict=True)
        return [sign * np.where(x == 0, 1, np.abs(x * 1.0)) for sign, x in pairs]

    def along(self, direction: Point) -> tuple[float, float, Callable[[float], float]]:
        """A mix of the results, its derivative, and the rounding in its slope over a step."""
        results = _arrays(self.call.outputs)
        weights, eps = _weights(results), self._eps
        pairs = zip(self.call.output_nodes, weights, strict=True)
        seeds = [(x, (w, w != 0)) for x, w in pairs if x]
        claim = _dot(_gradient(self.recording, seeds), direction)
        size = _dot(map(np.abs, weights), [np.abs(np.nan_to_num(y * 1.0)) for y in results])
        value = _mix(results, weights)
        return value, claim, lambda step: eps**0.4 * abs(claim) + 100 * eps * size / step

    @property
    def _eps(self) -> float:
        return float(max(np.finfo(x.dtype).eps for x in self.recording.inputs))

    def differs(self, direction: Point, step: float) -> bool:
        """Whether the results change otherwise than their derivatives say, over two step sizes."""
        value, claim, noise = self.along(direction)
        if not self.calls_really and self._mix_at(direction, 0) != value:  # f draws, or has state
            value, claim, noise = self.beside(direction, 0).along(direction)
        if not np.isfinite(claim):
            return False

        def miss(step: float, is_wary: bool) -> float:
            slopes = _both_ways(lambda x: (self._mix_at(direction, x) - value) / x, step)
            if abs(slopes.mean() - claim) <= noise(step):
                return 0
            ends = _both_ways(lambda x: self.beside(direction, x).along(direction)[1] - claim, step)
            ends = np.nan_to_num(ends) if np.isnan(ends).all() else ends
            misses = (slopes - claim - ends / 2)[sides := np.isfinite(slopes + ends)]
            if not sides.any():
                return np.inf
            # Curvature, a corner or a Newton step's error puts the trapezoid rule this far off.
            bend = abs(ends[sides].sum()) / 2 + np.abs(ends[sides]).sum() / 8
            return misses.mean() * np.all(
                misses * np.sign(misses.sum()) > noise(step) + bend * is_wary
            )

        step = max(step, self._eps ** (1 / 3))
        # A few jumps, or a swing, would not miss by as much over another step.
        first = miss(step, True)
        return bool(first) and (np.isinf(first) or 0.6 < miss(1.6 * step, False) / first < 1.6)

    def beside(self, direction: Point, step: float) -> Repeats:
        """The same for a new trace."""

        def run(args: Any, kwargs: Any) -> Recorded:
            return self.trace(self.f, args, kwargs, self.positions, self.has_aux, False)

        return self._replace(call=self._run(run, direction, step))

    def _mix_at(self, direction: Point, step: float) -> float:
        result = self._run(functools.partial(call_any, self.f), direction, step)
        results = _arrays(tree.flatten(result[0] if self.has_aux else result)[0])
        return _mix(results, _weights(results))

    def _run(self, run: Callable[[Any, Any], Any], direction: Point, step: float) -> Any:
        from glassgrad.transforms.rehearsing import rehearsed  # which few gradients need

        def attempt() -> Any:
            args, kwargs = tree.map_leaves(lambda x: copy.copy(value_of(x)), given)
            moved = self.call.per_argument(self._moved(direction, step))
            for position, argument in zip(self.positions, moved, strict=True):
                args[position] = argument
            return run(args, kwargs)

        given = list(self.args), self.kwargs
        return attempt() if self.calls_really else rehearsed(attempt, self.f, given)

    def _moved(self, direction: Point, step: float) -> Iterator[Any]:
        """The inputs. One of Python's numbers stays one, since it may be made into a key."""
        for leaf, way, node in zip(self.call.inputs, direction, self.recording.inputs, strict=True):
            x = np.asarray(value_of(leaf))
            x = x if x.dtype == bool else (x + step * way).astype(node.dtype)[()]
            yield x.item() if type(value_of(leaf)) in (float, int) else x


def _weights(results: Point) -> Point:
    return [
        scattered(y.shape, (y * 1.0).dtype, at) * np.isfinite(y) for at, y in enumerate(results)
    ]


def _mix(results: Point, weights: Point) -> float:
    return _dot(weights, [np.where(np.isfinite(y), y, 0) for y in results])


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
