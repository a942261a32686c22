"""Slices, transposes and broadcasts as one thing: a map from positions to positions."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from glassgrad.core.node import Shape

#: The move of a broadcast axis.
STILL = (0, 0)


class Window(NamedTuple):
    """Where each element of a view lies in its source.

    `x[3, 8:2:-2]` starts at (3, 8), and a step along its one axis moves axis 1 of x by -2:
    `Window(starts=(3, 8), moves=((1, -2),))`.
    """

    starts: tuple[int, ...]
    moves: tuple[tuple[int, int], ...]

    def then(self, inner: Window) -> Window:
        """The window onto the source of our source, which is a view through `inner`."""
        starts = list(inner.starts)
        for start, (axis, step) in zip(self.starts, inner.moves, strict=True):
            if step:
                starts[axis] += start * step
        moves = []
        for through, times in self.moves:
            axis, step = inner.moves[through] if times else STILL
            moves.append((axis, step * times) if step else STILL)
        return Window(tuple(starts), tuple(moves))

    def in_memory(self, source: Shape) -> tuple[int, tuple[int, ...]]:
        """The offset and the strides, in elements, when the source is stored in C order."""
        strides = contiguous(source)
        offset = sum(start * stride for start, stride in zip(self.starts, strides, strict=True))
        return offset, tuple(step and strides[axis] * step for axis, step in self.moves)

    @property
    def repeats(self) -> bool:
        return STILL in self.moves


@functools.lru_cache(maxsize=4096)
def contiguous(shape: Shape) -> tuple[int, ...]:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


@functools.cache
def whole(rank: int) -> Window:
    return Window((0,) * rank, tuple((axis, 1) for axis in range(rank)))


def linear(offset: int, strides: Sequence[int]) -> Window:
    """A window onto a one-dimensional source."""
    return Window((offset,), tuple((0, stride) for stride in strides))


def squeeze(shape: Shape) -> Shape:
    return tuple(n for n in shape if n != 1) if 1 in shape else shape


def squeeze_axes(axes: Sequence[int], shape: Shape) -> tuple[int, ...]:
    """The numbers that `axes` have once the axes of length 1 are gone from `shape`."""
    return tuple(axis - shape[:axis].count(1) for axis in axes if shape[axis] != 1)


def squeezed(window: Window, shape: Shape, source: Shape) -> Window:
    """The same window, with the axes of length 1 gone from both sides."""
    if 1 not in shape and 1 not in source:
        return window
    starts = tuple(start for start, n in zip(window.starts, source, strict=True) if n != 1)
    moves = tuple(
        (axis - source[:axis].count(1), step) if step and source[axis] != 1 else STILL
        for (axis, step), n in zip(window.moves, shape, strict=True)
        if n != 1
    )
    return Window(starts, moves)


@functools.lru_cache(maxsize=4096)
def broadcasting(source: Shape, shape: Shape) -> Window:
    added = (STILL,) * (len(shape) - len(source))
    starts, moves = whole(len(source))
    return squeezed(Window(starts, added + moves), shape, source)


def transposing(source: Shape, axes: Sequence[int]) -> Window:
    window = Window((0,) * len(source), tuple((axis, 1) for axis in axes))
    return squeezed(window, tuple(source[axis] for axis in axes), source)


def slicing(source: Shape, index: Sequence[int | slice], shape: Shape) -> Window:
    starts, moves = [], []
    for axis, entry in enumerate(index):
        if isinstance(entry, slice):
            start, _, step = entry.indices(source[axis])
            starts.append(start)
            moves.append((axis, step))
        else:
            starts.append(int(entry))
    return squeezed(Window(tuple(starts), tuple(moves)), shape, source)


def reshaped(window: Window, old: Shape, new: Shape) -> Window | None:
    """The window of a reshaped view, if there is one: axes can always split, but rarely merge."""
    runs: list[tuple[int, int, int]] = []  # (length, axis, step) of the longest even walks
    for n, (axis, step) in zip(old, window.moves, strict=True):
        if runs and runs[-1][1:] == (axis, step * n):
            n *= runs.pop()[0]
        runs.append((n, axis, step))
    moves, left = [], 1
    for n in reversed(new):
        if left == 1:
            left, axis, step = runs.pop()
        if left % n:
            return None
        moves.append((axis, step))
        left, step = left // n, step * n
    return Window(window.starts, tuple(reversed(moves)))


def bounds(window: Window, shape: Shape) -> list[tuple[int, int]]:
    """The lowest and the highest position that the window reaches on each axis of its source."""
    low, high = list(window.starts), list(window.starts)
    for n, (axis, step) in zip(shape, window.moves, strict=True):
        if step:
            (high if step > 0 else low)[axis] += step * (n - 1)
    return list(zip(low, high, strict=True))
