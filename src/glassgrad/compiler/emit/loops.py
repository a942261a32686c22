"""Emits the loops of a nest, as its schedule lays them out.

for each kept axis:                 instructions run in the outermost loop that they vary in
    for each reduced axis:          every loop sums into registers of its own
        ...
    bring the lanes together, and store the sums
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from glassgrad.compiler.emit import arithmetic
from glassgrad.compiler.emit.body import Body, Position, first_lanes
from glassgrad.compiler.emit.builder import I64, Builder, Value, constant
from glassgrad.compiler.emit.regions import varying_axes
from glassgrad.compiler.emit.schedule import Schedule, power_of_two
from glassgrad.compiler.emit.target import Target
from glassgrad.compiler.nests import Instruction, Nest

#: A long sum is a tree of sums of this many terms, so its error grows as slowly as NumPy's.
BLOCK = 16

PART = Value(I64, "%part")
Index = Value | int
#: One partial result for each of the nest's folds.
Sums = list[Value]


class Loops:
    def __init__(
        self,
        builder: Builder,
        target: Target,
        nest: Nest,
        schedule: Schedule,
        pointers: list[Value],
    ) -> None:
        self.builder, self.target, self.nest, self.schedule = builder, target, nest, schedule
        self.body = Body(builder, target, nest, pointers, schedule.vector)
        self.folds = [each for each in nest.instructions if each.op == "fold"]
        self.kept = len(nest.shape) - len(nest.reduced)
        self.at_depth: list[list[int]] = [[] for _ in range(len(nest.shape) + 1)]
        for number, axes in enumerate(varying_axes(nest)):
            if nest.instructions[number].op != "fold":
                depth = max((schedule.order.index(axis) + 1 for axis in axes), default=0)
                self.at_depth[depth].append(number)

    def emit(self, depth: int, position: Position) -> Sums:
        """Everything inside the first `depth` loops."""
        self.body.run(self.at_depth[depth], position)
        if depth == len(self.schedule.order):
            return [self.summand(fold, position) for fold in self.folds]
        axis = self.schedule.order[depth]
        along = self.vector_loop if axis == self.schedule.vector else self.scalar_loop
        sums = along(axis, position, lambda inner: self.emit(depth + 1, inner))
        if depth != self.kept:
            return sums
        for fold, total in zip(self.folds, sums, strict=True):
            total = self.resized(fold, total, position.lanes)
            if self.rounds(fold):
                total = self.builder.add(total, 0)  # as in NumPy, no sum is -0
            self.body.store(fold.detail[0], fold.dtype, position, total)
        return []

    def summand(self, fold: Instruction, position: Position) -> Value:
        value = self.body.spread(position.values[fold.args[0]], position.lanes)
        if position.mask and self.schedule.vector in self.nest.reduced:
            return self.builder.select(position.mask, value, self.identity(fold, position.lanes))
        return value

    # Loops

    def scalar_loop(
        self, axis: int, position: Position, inside: Callable[[Position], Sums]
    ) -> Sums:
        start, stop, most = self.bounds(axis, self.nest.shape[axis])
        lanes = position.lanes
        if self.schedule.vector in self.nest.reduced:
            lanes = min(self.schedule.width, self.schedule.register)
        return self.repeat(
            axis, start, stop, 1, most, lanes, lambda i: inside(position.at(axis, i))
        )

    def vector_loop(
        self, axis: int, position: Position, inside: Callable[[Position], Sums]
    ) -> Sums:
        builder, schedule = self.builder, self.schedule
        length, width = self.nest.shape[axis], schedule.width
        masked = schedule.mask_every_turn and length > width and length % width > 0
        rest = 0 if masked else length % width
        start, stop, most = self.bounds(axis, length - rest)
        result_lanes = min(width, schedule.register)

        def turn(index: Index, count: Index) -> Sums:
            known = count if isinstance(count, int) else None
            lanes = power_of_two(known) if known else width
            mask = first_lanes(builder, count, lanes)
            return inside(replace(position.at(axis, index), lanes=lanes, mask=mask, count=known))

        def whole_turn(index: Index) -> Sums:
            if masked and isinstance(index, Value):
                return turn(index, builder.sub(constant(I64, length), index))
            return turn(index, width)

        def last_turn() -> Sums:
            tail = self.all_resized(turn(length - rest, rest), result_lanes)
            return self.combined(sums, tail) if sums else tail

        sums: Sums = []
        if length > rest:
            sums = self.repeat(axis, start, stop, width, most, width, whole_turn)
            sums = self.all_resized(sums, result_lanes)
        if rest and axis == schedule.split:
            return builder.when(builder.compare("eq", PART, schedule.parts - 1), last_turn, sums)
        return last_turn() if rest else sums

    def bounds(self, axis: int, length: int) -> tuple[Index, Index, int]:
        """Where this part starts and stops, and the most elements that it can have."""
        if axis != self.schedule.split:
            return 0, length, length
        chunk = self.schedule.chunk
        start = self.builder.mul(PART, chunk)
        return start, self.builder.intrinsic("smin", self.builder.add(start, chunk), length), chunk

    def repeat(
        self,
        axis: int,
        start: Index,
        stop: Index,
        step: int,
        most: int,
        lanes: int,
        turn: Callable[[Index], Sums],
    ) -> Sums:
        builder = self.builder
        if most <= step and isinstance(start, int):
            return turn(start)
        if axis not in self.nest.reduced:
            return builder.loop(start, stop, step, turn)
        if most > 2 * BLOCK * step and any(self.rounds(fold) for fold in self.folds):
            block, inner = BLOCK * step, turn

            def one_block(first: Index) -> Sums:
                assert isinstance(first, Value)
                end = builder.intrinsic("smin", builder.add(first, block), stop)
                return self.repeat(axis, first, end, step, block, lanes, inner)

            return self.repeat(axis, start, stop, block, most, lanes, one_block)
        zeros = [self.identity(fold, lanes) for fold in self.folds]
        return builder.loop(start, stop, step, lambda i, *s: self.combined(list(s), turn(i)), zeros)

    # Partial results

    def rounds(self, fold: Instruction) -> bool:
        return fold.detail[1] == "add" and fold.dtype.kind == "f"

    def identity(self, fold: Instruction, lanes: int) -> Value:
        number = arithmetic.identity(fold.detail[1], fold.dtype)
        return constant(arithmetic.register_type(fold.dtype, lanes), number)

    def combine(self, fold: Instruction, a: Value, b: Value) -> Value:
        return arithmetic.apply(self.builder, self.target, fold.detail[1], fold.dtype, a, b)

    def combined(self, first: Sums, second: Sums) -> Sums:
        return [self.combine(*each) for each in zip(self.folds, first, second, strict=True)]

    def all_resized(self, sums: Sums, lanes: int) -> Sums:
        return [self.resized(*each, lanes) for each in zip(self.folds, sums, strict=False)]

    def resized(self, fold: Instruction, value: Value, lanes: int) -> Value:
        """The same total in another number of lanes."""
        builder = self.builder
        while (have := value.type.lanes) > lanes:
            low = builder.shuffle(value, value, range(have // 2))
            value = self.combine(fold, low, builder.shuffle(value, value, range(have // 2, have)))
        if have == lanes:
            return value
        if have == 1:
            padding = self.identity(fold, lanes)
            return builder.instruction(padding.type, f"insertelement {padding}, {value}, i32 0")
        padding = self.identity(fold, have)
        return builder.shuffle(value, padding, [min(lane, have) for lane in range(lanes)])
