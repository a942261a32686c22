"""A nest that starts with a matrix product. Its other instructions finish each vector of it."""

from __future__ import annotations

import functools

from glassgrad.compiler.emit.body import Body, Position
from glassgrad.compiler.emit.builder import Builder, Value
from glassgrad.compiler.emit.kernels import Code, Launch
from glassgrad.compiler.emit.matmul import Product, emit_product
from glassgrad.compiler.emit.target import Target
from glassgrad.compiler.nests import Nest


def product_of(nest: Nest) -> Product:
    _, dtype, _, (a, b, k) = nest.instructions[0]
    batch, m, n = (1, *nest.shape)[-3:]
    a_strides, b_strides = (((0,) + x.strides)[-3:] for x in (a, b))  # noqa: RUF005
    return Product(batch, m, n, k, dtype, a_strides, b_strides)


@functools.lru_cache(maxsize=256)
def product_kernel(nest: Nest, target: Target) -> Code:
    builder = Builder()
    pointers = [builder.operand(operand) for operand in range(nest.operands)]
    body = Body(builder, target, nest, pointers, vector=len(nest.shape) - 1)

    def finish(item: Value, row: Value, column: Value, value: Value, mask: Value | None) -> None:
        indices = dict[int, Value | int](enumerate((item, row, column)[-len(nest.shape) :]))
        lanes = value.type.lanes
        position = Position(indices, {0: value}, lanes, mask, None if mask else lanes)
        body.run(range(1, len(nest.instructions)), position)

    a, b = (pointers[access.operand] for access in nest.instructions[0].detail[:2])
    parts, workspace = emit_product(builder, target, product_of(nest), a, b, finish)
    return Code([Launch(builder.kernel(parts, workspace), tuple(range(nest.operands)))])
