"""Runs recorded operations again, for values that a checkpoint chose not to keep."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from glassgrad import ops
from glassgrad.core.node import Node
from glassgrad.core.primitive import Array
from glassgrad.tracing import Segment, Tape, Tracer, untraced


class Forgotten:
    """Stands in `node.value` for a value that can be computed again."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes

    def restore(self) -> None:
        # Only what a rule will read is kept; the rest is freed when this returns.
        values: dict[Node, Array] = {}
        with np.errstate(all="ignore"), untraced():
            for node in self.nodes:
                args = [values[x] if x in values else saved_value(x) for x in node.inputs]
                values[node] = node.op.compute(*operands_for(node, args), **node.params)
                if node.value is self:
                    node.value = values[node]


def forget(segment: Segment) -> None:
    """Drop the values saved inside a segment until a sweep asks for one of them."""
    forgotten = Forgotten([node for node in segment.nodes if node.op is not ops.guard])
    for node in forgotten.nodes:
        if node.value is not None:
            node.value = forgotten


def saved_value(node: Node) -> Array:
    if type(node.value) is Forgotten:
        node.value.restore()
    return node.dtype.type(node.value) if node.weak else node.value


def recall(node: Node, tape: Tape) -> Array:
    """A node's saved value, as a tracer if the tape is still open."""
    value = node.value
    if node.weak or type(value) is Forgotten:
        value = saved_value(node)
    if not tape.depth or (node.op is ops.constant and not isinstance(value, np.ndarray)):
        return value
    return Tracer(tape, node, value)


def operands_for(node: Node, args: Sequence[Array]) -> Sequence[Array]:
    """Saved Python numbers are NumPy's by now, and must be kept from widening the result."""
    if isinstance(node.op, ops.Elementwise) and any(source.weak for source in node.inputs):
        dtypes = ops.operand_dtypes(node) if node.op.ufunc or node.op is ops.where else None
        dtypes = dtypes or (node.dtype,) * len(args)
        triples = zip(node.inputs, args, dtypes, strict=True)
        return [ops.cast_to(arg, dtype) if source.weak else arg for source, arg, dtype in triples]
    return args
