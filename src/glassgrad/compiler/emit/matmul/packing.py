"""Copies a piece of an operand into the workspace, with each row's elements side by side."""

from __future__ import annotations

from glassgrad.compiler.emit.builder import Type, Value, constant
from glassgrad.compiler.emit.matmul.matrix import Index, Matrix, each, least, minus


def pack(source: Matrix, packed: Matrix, rows: Index, columns: int, lanes: int) -> None:
    """`packed` has rows of whole vectors. Run-time `rows` below `lanes` reach before both."""
    if source.column_stride == 1:
        _copy(source, packed, rows, columns, lanes)
    elif source.row_stride == 1 and lanes > 1:
        _transpose(source, packed, rows, columns, lanes)
    else:
        _copy(source, packed, rows, columns, 1)


def _step_back(matrix: Matrix, start: Index, length: Index, lanes: int) -> Index:
    """Where a vector starts: the last one overlaps its neighbour and so stays inside."""
    if isinstance(length, int) and (length <= lanes or length % lanes == 0):
        return start
    return least(matrix.builder, start, minus(matrix.builder, length, lanes))


def _copy(source: Matrix, packed: Matrix, rows: Index, columns: int, lanes: int) -> None:
    def copy_row(row: Index) -> None:
        def copy_vector(column: Index) -> None:
            column = _step_back(source, column, columns, lanes)
            packed.store(row, column, source.load(row, column, lanes, columns))

        if columns <= 4 * lanes:
            for column in range(0, columns, lanes):
                copy_vector(column)
        else:
            each(source.builder, columns, lanes, copy_vector)

    each(source.builder, rows, 1, copy_row)


def _transpose(source: Matrix, packed: Matrix, rows: Index, columns: int, lanes: int) -> None:
    builder = source.builder
    count = min(rows, lanes) if isinstance(rows, int) else lanes
    zero = constant(Type(source.element.element, lanes), 0)

    def interleave(_: Value, *vectors: Value) -> list[Value]:
        """One of log₂(lanes) equal rounds. As a loop, they compile that many times quicker."""
        half = lanes // 2
        low = [lane + side for lane in range(half) for side in (0, lanes)]
        return [
            builder.shuffle(vectors[i], vectors[i + half], [lane + start for lane in low])
            for i in range(half)
            for start in (0, half)
        ]

    def turn_columns(column: Index) -> None:
        column = _step_back(source, column, columns, lanes)

        def turn_square(row: Index) -> None:
            row = _step_back(source, row, rows, lanes)
            old, new = source.at(row, column).opaque(), packed.at(row, column).opaque()
            vectors = [old.load(0, i, lanes, count) if i < columns else zero for i in range(lanes)]
            vectors = builder.loop(0, lanes.bit_length() - 1, 1, interleave, vectors)
            for i in range(count):
                new.store(i, 0, vectors[i])

        each(builder, rows, lanes, turn_square)

    each(builder, columns, lanes, turn_columns)
