"""Chooses a nest's loop order, its vector axis and its division among threads.

Every choice follows from shapes and the CPU alone, so results are the same from run to run.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from glassgrad.compiler.emit import arithmetic
from glassgrad.compiler.emit.regions import access_of, varying_axes
from glassgrad.compiler.emit.target import Target
from glassgrad.compiler.nests import Nest

# Work is counted in vector additions, about a tenth of a nanosecond each.
PART_WORK, MAX_PARTS = 20_000, 64
#: The cost of bringing the lanes of one vector together.
ACROSS_LANES = 12
#: A body this costly is emitted once, with a mask, instead of again for the last few elements.
HEAVY = 24
#: A part of a sum covers at least this many rows, so that the partial sums are few in comparison.
MIN_ROWS = 64


class Schedule(NamedTuple):
    #: Axes from the outermost loop in. Reduced axes come last, so that sums stay in registers.
    order: tuple[int, ...]
    vector: int | None = None
    #: Elements per turn of the vector loop. More than a register holds is how we unroll.
    width: int = 1
    register: int = 1
    mask_every_turn: bool = False
    split: int | None = None
    chunk: int = 0  # elements of the split axis in each part
    parts: int = 1


def make_schedule(nest: Nest, target: Target, threaded: bool = True) -> Schedule:
    register = _register_lanes(nest, target)
    axes = varying_axes(nest)
    candidates = [a for a in reversed(range(len(nest.shape))) if _can_vectorise(nest, a)]
    work = {a: _work(nest, axes, a, register) for a in [*candidates, None]}
    vector = min(work, key=work.__getitem__)
    order = sorted(range(len(nest.shape)), key=lambda a: (a in nest.reduced, a == vector))
    schedule = Schedule(tuple(order))
    if vector is not None:
        body = sum(arithmetic.cost(each.op) for each in nest.instructions)
        masked = body >= HEAVY and target.has("avx512dq") and _is_contiguous(nest, axes, vector)
        width = _width(nest, vector, register, body, target)
        schedule = Schedule(tuple(order), vector, width, register, masked)
    parts = min(int(work[vector] // PART_WORK), MAX_PARTS)
    return _divided(nest, schedule, parts) if threaded and parts > 1 else schedule


def _register_lanes(nest: Nest, target: Target) -> int:
    dtypes = [each.dtype for each in nest.instructions]
    sizes = [dtype.itemsize for dtype in dtypes if dtype.kind == "f"]
    return target.vector_bytes // max(sizes or [dtype.itemsize for dtype in dtypes])


def _can_vectorise(nest: Nest, axis: int) -> bool:
    return axis not in nest.ordered


def _work(nest: Nest, axes: list[frozenset[int]], vector: int | None, register: int) -> float:
    """An estimate of the time taken with vectors along one axis, or with none."""
    size = math.prod(nest.shape)
    length = 1 if vector is None else nest.shape[vector]
    vectors = -(-length // register)
    total = 0.0
    for instruction, varying in zip(nest.instructions, axes, strict=True):
        each = float(arithmetic.cost(instruction.op))
        access = access_of(instruction)
        if instruction.op == "number":
            continue
        if instruction.op == "fold":
            results = size / math.prod(nest.shape[axis] for axis in nest.reduced)
            total += results * ACROSS_LANES * (vector in nest.reduced)
        elif access and vector is not None and vector in varying:
            is_looked_up = any(
                vector in axes[arg] for arg in instruction.args[-len(access.lookups) :]
            )
            if abs(access.strides[vector]) > 1 or (access.lookups and is_looked_up):
                each = 2.5 * min(length, register)
        runs = size if len(varying) > 1 or len(nest.shape) == 1 else size / 2
        total += each * runs / length * vectors
    return total


def _is_contiguous(nest: Nest, axes: list[frozenset[int]], vector: int) -> bool:
    accesses = filter(None, map(access_of, nest.instructions))
    return all(not a.lookups and a.strides[vector] in (0, 1) for a in accesses)


def _width(nest: Nest, vector: int, register: int, body: int, target: Target) -> int:
    """A light sum waits for its own additions unless several run side by side."""
    length = nest.shape[vector]
    folds = sum(each.op == "fold" for each in nest.instructions)
    unroll = 1
    if folds and body < HEAVY:
        unroll = 4 if folds == 1 and body < HEAVY // 2 else 2
        if vector in nest.reduced and length < 4 * unroll * register:
            unroll = 1
    return min(unroll * register, power_of_two(length))


def power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


def _divided(nest: Nest, schedule: Schedule, parts: int) -> Schedule:
    """Cut the first axis in memory that is long enough, so that a part's data lie together."""
    if nest.ordered:
        return schedule
    has_rows = len(nest.reduced) < len(nest.shape)

    def grain(axis: int) -> int:
        step = schedule.width if axis == schedule.vector else 1
        return step * MIN_ROWS if has_rows and axis in nest.reduced else step

    def most(axis: int) -> int:
        return min(nest.shape[axis] // grain(axis), parts)

    split = max(range(len(nest.shape)), key=lambda axis: min(most(axis), 8))
    if most(split) < 2:
        return schedule
    step = schedule.width if split == schedule.vector else 1
    chunk = -(-nest.shape[split] // (most(split) * step)) * step
    return schedule._replace(split=split, chunk=chunk, parts=-(-nest.shape[split] // chunk))
