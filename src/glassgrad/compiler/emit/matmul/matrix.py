"""Indices and strided matrices in a kernel. What is known while compiling emits no code."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from glassgrad.compiler.emit.builder import I64, PTR, Builder, Type, Value, constant, lane_constants

Index = Value | int


def as_value(index: Index) -> Value:
    return index if isinstance(index, Value) else constant(I64, index)


def plus(builder: Builder, a: Index, b: Index) -> Index:
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    return b if a == 0 else a if b == 0 else builder.add(as_value(a), b)


def minus(builder: Builder, a: Index, b: Index) -> Index:
    return plus(builder, a, -b) if isinstance(b, int) else builder.sub(as_value(a), b)


def times(builder: Builder, a: Index, factor: int) -> Index:
    if isinstance(a, int):
        return a * factor
    return 0 if factor == 0 else a if factor == 1 else builder.mul(a, factor)


def least(builder: Builder, a: Index, b: Index) -> Index:
    if isinstance(a, int) and isinstance(b, int):
        return min(a, b)
    return builder.intrinsic("smin", as_value(a), b)


def each(builder: Builder, stop: Index, step: int, body: Callable[[Index], None]) -> None:
    """`for i in range(0, stop, step): body(i)`, with no loop around a single trip."""
    if isinstance(stop, Value) or stop > step:
        builder.loop(0, stop, step, body)
    elif stop > 0:
        body(0)


def first_lanes(count: int, lanes: int) -> Value | None:
    """The mask of the first `count` lanes, or None for all."""
    return None if count >= lanes else lane_constants("i1", [i < count for i in range(lanes)])


class Matrix(NamedTuple):
    builder: Builder
    pointer: Value
    element: Type
    row_stride: int
    column_stride: int

    def at(self, row: Index, column: Index) -> Matrix:
        """The part of the matrix from this element on."""
        builder = self.builder
        down, across = (
            times(builder, row, self.row_stride),
            times(builder, column, self.column_stride),
        )
        return self._replace(
            pointer=builder.offset(self.pointer, plus(builder, down, across), self.element)
        )

    def opaque(self) -> Matrix:
        """The same matrix, with its address hidden from LLVM's loop optimiser.

        That would spend a third of the compile time on the outer loops, and gain nothing.
        """
        return self._replace(pointer=self.builder.instruction(PTR, f"freeze {self.pointer}"))

    def transposed(self) -> Matrix:
        return self._replace(row_stride=self.column_stride, column_stride=self.row_stride)

    def load(self, row: Index, column: Index, lanes: int = 1, count: int | None = None) -> Value:
        """Neighbours in memory. Lanes past the first `count` are not read, and are zero."""
        mask = None if count is None else first_lanes(count, lanes)
        return self.builder.load(
            Type(self.element.element, lanes), self.at(row, column).pointer, mask
        )

    def store(self, row: Index, column: Index, value: Value) -> None:
        self.builder.store(value, self.at(row, column).pointer)
