"""`apply`, unrolled for one operand and for two.

On small arrays, most of an eager gradient's time goes on recording. These record just what `apply`
and `Tape.record` would, in half the time, and hand anything unusual over to them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from glassgrad import ops
from glassgrad.core.node import NO_PARAMS, RESULT, Node, Params, Primitive
from glassgrad.core.source import user_site
from glassgrad.core.values import Array
from glassgrad.tracing import decisions
from glassgrad.tracing.tape import PYTHON_NUMBERS
from glassgrad.tracing.tracer import Tracer, apply, node_of

Binary = Callable[[Any, Any], Any]

_NUMBERS = frozenset({float, int, np.float64, np.float32})
_FLOATS = frozenset(map(np.dtype, (np.float64, np.float32)))
_CONSTANT, _ARRAY, _new = ops.constant, np.ndarray, object.__new__


def apply_to_one(
    op: Primitive, x: Tracer, params: Params = NO_PARAMS, compute: Any = None
) -> Array:
    if type(x) is not Tracer:
        x = x.current()
    tape, source, value = x.tape, x.node, x.value
    if source is None or tape.segments or tape.may_skip or not tape.depth:
        return apply(op, (x,), params, compute)
    compute = compute or op.compute
    try:
        out = compute(value, **params) if params else compute(value)
    except Exception:
        return apply(op, (x,), params, compute)
    if type(out) in PYTHON_NUMBERS or out.dtype not in _FLOATS:
        return Tracer(tape, tape.record(op, (source,), params, (value,), out), out)
    node = _new(Node)
    node.shape, node.dtype, node.weak = out.shape, out.dtype, False
    node.op, node.inputs, node.params = op, (source,), params
    node.origin, node.value, node.active = tape.origin or user_site(3), None, 0
    if source.active and (needs := op.needs(0, 1)) is not None:
        node.active = source.active
        if needs:
            if RESULT in needs:
                node.value = out
            if 0 in needs:
                source.value = value
    elif source.active:
        decisions.note(tape, node, (value,))
    tape.nodes.append(node)
    if len(tape.nodes) > tape.milestone:
        tape.pass_milestone()
    result = _new(Tracer)
    result.tape, result.node, result.value = tape, node, out
    result.writes = 0
    return result


def for_two(op: Primitive, compute: Binary, otherwise: Binary) -> Binary:
    """A function that applies `op`, and calls `otherwise` for operands that need more care."""
    needs_left, needs_right = op.needs(0, 2), op.needs(1, 2)
    # As masks on `Node.active`: whether a derivative flows from each side.
    from_left, from_right = -(needs_left is not None), -(needs_right is not None)
    left_reads = [at in (needs_left or ()) for at in (0, 1, RESULT)]
    right_reads = [at in (needs_right or ()) for at in (0, 1, RESULT)]
    both_read = [left or right for left, right in zip(left_reads, right_reads, strict=True)]
    reads_any = any(both_read)

    def apply_to_two(a: Any, b: Any) -> Any:
        left: Any  # the operands' nodes; x and y are their values
        right: Any
        if type(a) is Tracer:
            left, x = a.node, a.value
        elif type(a) in _NUMBERS or (type(a) is _ARRAY and a.dtype in _FLOATS):
            left, x = None, a
        elif isinstance(a, Tracer):
            left, x = (a := a.current()).node, a.value
        else:
            return otherwise(a, b)
        if type(b) is Tracer:
            right, y = b.node, b.value
        elif type(b) in _NUMBERS or (type(b) is _ARRAY and b.dtype in _FLOATS):
            right, y = None, b
        elif isinstance(b, Tracer):
            right, y = (b := b.current()).node, b.value
        else:
            return otherwise(a, b)
        if left is None:
            if right is None:
                return otherwise(a, b)
            tape = b.tape
        else:
            tape = a.tape
            if right is not None and b.tape is not tape:
                return otherwise(a, b)
        if tape.segments or tape.may_skip or not tape.depth:
            return otherwise(a, b)

        try:
            out = compute(x, y)
        except (ArithmeticError, RuntimeWarning):
            return otherwise(a, b)
        if type(out) is int:  # Python's integers need watching
            return otherwise(a, b)
        if left is None:
            left = tape.constant(a) if a is x else node_of(a, tape)
        elif right is None:
            right = tape.constant(b) if b is y else node_of(b, tape)
        node = _new(Node)
        if type(out) is float:
            node.shape, node.dtype, node.weak = (), PYTHON_NUMBERS[float], True
        elif type(out) not in PYTHON_NUMBERS and (dtype := out.dtype) in _FLOATS:
            node.shape, node.dtype, node.weak = out.shape, dtype, False
        else:
            return Tracer(tape, tape.record(op, (left, right), NO_PARAMS, (x, y), out), out)
        node.op, node.inputs, node.params = op, (left, right), NO_PARAMS
        node.origin, node.value = tape.origin or user_site(2), None
        by_left, by_right = left.active & from_left, right.active & from_right
        node.active = active = by_left | by_right
        if reads_any and active:
            reads = (both_read if by_right else left_reads) if by_left else right_reads
            if reads[0] and left.op is not _CONSTANT:
                left.value = x
            if reads[1] and right.op is not _CONSTANT:
                right.value = y
            if reads[2]:
                node.value = out
        elif not active and (left.active or right.active):
            decisions.note(tape, node, (x, y))
        tape.nodes.append(node)
        if len(tape.nodes) > tape.milestone:
            tape.pass_milestone()
        result = _new(Tracer)
        result.tape, result.node, result.value = tape, node, out
        result.writes = 0
        return result

    return apply_to_two
