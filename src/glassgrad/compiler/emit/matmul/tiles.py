"""The arithmetic: one tile of the result over one layer, summed in registers.

Both methods return the tile's rows, each as a list of vectors along the columns.
"""

from __future__ import annotations

from collections.abc import Sequence

from glassgrad.compiler.emit.builder import Builder, Value, constant
from glassgrad.compiler.emit.matmul.matrix import Index, Matrix, minus
from glassgrad.compiler.emit.matmul.plan import Plan


def by_outer_products(plan: Plan, a: Matrix, b: Matrix, depth: Index) -> list[list[Value]]:
    """For each k, every element of A's column times the vectors of B's row."""
    builder, lanes = a.builder, plan.vector.lanes
    height, width, ways = plan.rows.tile, plan.columns.tile, plan.ways
    starts = range(0, width, lanes)
    size = height * len(starts)

    def add_outer_product(a: Matrix, b: Matrix, sums: Sequence[Value]) -> list[Value]:
        row_of_b = [b.load(0, start, lanes, width - start) for start in starts]
        totals: list[Value] = []
        for row in range(height):
            factor = builder.splat(a.load(row, 0), lanes)
            for vector in row_of_b:
                totals.append(builder.intrinsic("fmuladd", factor, vector, sums[len(totals)]))
        return totals

    def step(k: Value, *sums: Value) -> list[Value]:
        here_a, here_b = a.at(0, k), b.at(k, 0)
        return [
            total
            for way, own in enumerate(_groups(sums, size))
            for total in add_outer_product(here_a.at(0, way), here_b.at(way, 0), own)
        ]

    zeros = [constant(plan.vector, 0)] * (size * ways)
    sums, *others = _groups(
        builder.loop(0, minus(builder, depth, ways - 1), ways, step, zeros), size
    )
    for other in others:
        sums = [builder.add(mine, theirs) for mine, theirs in zip(sums, other, strict=True)]
    left_over = (
        depth % ways if isinstance(depth, int) else ways > 1 and builder.binary("urem", depth, ways)
    )
    if left_over:
        sums = builder.loop(minus(builder, depth, left_over), depth, 1, step, sums)
    return _groups(sums, len(starts))


def by_dot_products(plan: Plan, a: Matrix, b: Matrix, depth: Index, tail: int) -> list[list[Value]]:
    """A vector of partial sums for each element. The last layer ends with `tail` odd elements."""
    builder, lanes = a.builder, plan.vector.lanes
    height, width = plan.rows.tile, plan.columns.tile

    def step(k: Index, *sums: Value, count: int = lanes) -> list[Value]:
        here_a, here_b = a.at(0, k), b.at(k, 0)
        rows = [here_a.load(row, 0, lanes, count) for row in range(height)]
        totals = list(sums)
        for column in range(width):
            vector = here_b.load(0, column, lanes, count)
            for i in range(column, len(sums), width):
                totals[i] = builder.intrinsic("fmuladd", rows[i // width], vector, sums[i])
        return totals

    zeros = [constant(plan.vector, 0)] * (height * width)
    sums = builder.loop(0, minus(builder, depth, lanes - 1), lanes, step, zeros)
    if tail:
        start, whole = minus(builder, depth, tail), sums
        if isinstance(depth, int):
            sums = step(start, *whole, count=tail)
        else:
            is_last = builder.compare("ne", builder.binary("and", depth, lanes - 1), 0)
            sums = builder.when(is_last, lambda: step(start, *whole, count=tail), whole)
    return [
        [_totals(builder, group) for group in _groups(row, lanes)] for row in _groups(sums, width)
    ]


def _totals(builder: Builder, vectors: list[Value]) -> Value:
    """A vector whose lane i is the sum of the lanes of `vectors[i]`.

    A round adds neighbouring lanes, which lets one vector hold what two held before.
    """
    lanes = vectors[0].type.lanes
    for _ in range(lanes.bit_length() - 1):
        vectors = [
            builder.add(
                *(builder.shuffle(pair[0], pair[-1], range(i, 2 * lanes, 2)) for i in (0, 1))
            )
            for pair in _groups(vectors, 2)
        ]
    return vectors[0]


def _groups(values: Sequence[Value], size: int) -> list[list[Value]]:
    return [list(values[start : start + size]) for start in range(0, len(values), size)]
