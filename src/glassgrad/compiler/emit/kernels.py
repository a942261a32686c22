"""From a nest to the kernels that run it."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from glassgrad.compiler import windows
from glassgrad.compiler.emit.body import Body, Position
from glassgrad.compiler.emit.builder import Builder, Value
from glassgrad.compiler.emit.loops import PART, Loops
from glassgrad.compiler.emit.matmul import Product, blas_loop, emit_product, prefers_blas
from glassgrad.compiler.emit.regions import merge_axes, split_into_regions
from glassgrad.compiler.emit.schedule import Schedule, make_schedule
from glassgrad.compiler.emit.target import Target
from glassgrad.compiler.nests import Access, Instruction, Nest
from glassgrad.compiler.program import InnerLoop, Kernel


class Launch(NamedTuple):
    work: Kernel | InnerLoop
    operands: tuple[int, ...]  # which of the nest's operands it takes


class Code(NamedTuple):
    launches: list[Launch]
    #: Bytes that pass between the launches. They are the operand after the nest's own.
    temporary: int = 0


@functools.lru_cache(maxsize=1024)
def emit_nest(nest: Nest, target: Target) -> Code:
    if nest.instructions[0].op == "product":
        return _product(nest, target)
    regions = [(region, make_schedule(region, target)) for region in split_into_regions(nest)]
    region, schedule = regions[0]
    if schedule.split in region.reduced:
        return _sum_in_two_stages(region, schedule, target)
    return Code([_loops(regions, target)])


def _loops(regions: list[tuple[Nest, Schedule]], target: Target) -> Launch:
    builder = Builder()
    operands = range(regions[0][0].operands)
    pointers = [builder.operand(operand) for operand in operands]
    parts = max(schedule.parts for _, schedule in regions)
    for nest, schedule in regions:
        emit = functools.partial(
            Loops(builder, target, nest, schedule, pointers).emit, 0, Position()
        )
        if schedule.parts == parts:
            emit()
        else:
            builder.when(builder.compare("slt", PART, schedule.parts), emit)
    return Launch(builder.kernel(parts), tuple(operands))


def _sum_in_two_stages(nest: Nest, schedule: Schedule, target: Target) -> Code:
    """Each part leaves its own sums in a table, and a second kernel adds up the table's rows."""
    results = math.prod(n for axis, n in enumerate(nest.shape) if axis not in nest.reduced)
    builder = Builder()
    pointers = [builder.operand(operand) for operand in range(nest.operands + 1)]
    table, size = nest.operands, 0
    second: list[Instruction] = []
    for fold in (each for each in nest.instructions if each.op == "fold"):
        (access, combine), itemsize = fold.detail, fold.dtype.itemsize
        row = results * itemsize + -results * itemsize % 64  # threads share no cache line
        own_row = builder.add(builder.mul(PART, row), size)
        pointers[access.operand] = builder.offset(pointers[table], own_row)
        rows = Access(table, (row // itemsize, 1), offset=size // itemsize)
        second.append(Instruction("load", fold.dtype, (), rows))
        total = (Access(access.operand, (0, 1)), combine)
        second.append(Instruction("fold", fold.dtype, (len(second) - 1,), total))
        size += row * schedule.parts
    Loops(builder, target, nest, schedule, pointers).emit(0, Position())
    first = Launch(builder.kernel(schedule.parts), tuple(range(len(pointers))))
    adding = merge_axes(Nest((schedule.parts, results), tuple(second), len(pointers), (0,)))
    last = _loops([(adding, make_schedule(adding, target, threaded=False))], target)
    return Code([first, last], size)


def _product(nest: Nest, target: Target) -> Code:
    """The product is the first instruction, and the others finish each vector of it."""
    first = nest.instructions[0]
    a, b, k = first.detail
    batch, m, n = (1, *nest.shape)[-3:]
    a_strides, b_strides = ((0, *access.strides)[-3:] for access in (a, b))
    product = Product(batch, m, n, k, first.dtype, a_strides, b_strides)
    if prefers_blas(product, target):
        return _product_by_blas(nest, product, target)
    builder = Builder()
    pointers = [builder.operand(operand) for operand in range(nest.operands)]
    body = Body(builder, target, nest, pointers, len(nest.shape) - 1)

    def finish(item: Value, row: Value, column: Value, value: Value, mask: Value | None) -> None:
        indices = dict[int, Value | int](enumerate((item, row, column)[-len(nest.shape) :]))
        lanes = value.type.lanes
        position = Position(indices, {0: value}, lanes, mask, None if mask else lanes)
        body.run(range(1, len(nest.instructions)), position)

    sizes = emit_product(builder, target, product, pointers[a.operand], pointers[b.operand], finish)
    return Code([Launch(builder.kernel(*sizes), tuple(range(nest.operands)))])


def _product_by_blas(nest: Nest, product: Product, target: Target) -> Code:
    first, *rest = nest.instructions
    a, b, _ = first.detail
    if len(rest) == 1 and rest[0].op == "store":
        return Code([Launch(blas_loop(product), (a.operand, b.operand, rest[0].detail.operand))])
    result = Access(nest.operands, windows.contiguous(nest.shape))
    finishing = Nest(
        nest.shape, (Instruction("load", first.dtype, (), result), *rest), nest.operands + 1
    )
    multiply = Launch(blas_loop(product), (a.operand, b.operand, result.operand))
    size = math.prod(nest.shape) * first.dtype.itemsize
    return Code([multiply, *emit_nest(finishing, target).launches], size)
