"""Reads nodes of the tape as formulas."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from glassgrad import ops
from glassgrad.core.node import Node, Shape
from glassgrad.explanation.maths.expression import Expr, indicator, literal, ones, summed

_SILENT = (ops.identity, ops.stop_gradient)


def read(node: Node, args: Sequence[Expr]) -> Expr:
    """The formula for a node, given those of its inputs. Mere bookkeeping is left out."""
    op, params = node.op, node.params
    function = functools.partial(op.compute, **params)
    if op is ops.cast and (node.inputs[0].dtype.kind, node.dtype.kind) == ("b", "f"):
        return indicator(args[0])
    if op in _SILENT or (op is ops.cast and node.dtype.kind == "f"):
        return args[0]
    if op is ops.cast:
        return Expr(node.dtype.name, args, function=function)
    if op.name == "multiply" and _is_column(args[0]) and len(args[1].shape) == 1:
        return Expr("outer", (args[0].args[0], args[1]), shape=node.shape)
    if isinstance(op, ops.Elementwise):
        return Expr(op.name, args, function=None if op.ufunc else function)
    if op is ops.broadcast:
        return (
            args[0] if _size(args[0]) == math.prod(node.shape) == 1 else args[0] * ones(node.shape)
        )
    if op is ops.reshape:
        return reshaped(args[0], node.shape)
    if op is ops.sum:
        return summed(args[0], params["axes"], node.shape)
    if op is ops.transpose and params["axes"] == (1, 0):
        return Expr("transpose", args, shape=node.shape)
    if isinstance(op, ops.Read | ops.Write):
        return _indexed(node, args, function)
    return Expr(op.name, args, _options(node), node.shape, function=function)


def reshaped(x: Expr, shape: Shape) -> Expr:
    if x.shape == shape or _size(x) == 1 >= len(shape):
        return x
    if x.op == "sum":
        return summed(x.args[0], x.label, shape)
    function = functools.partial(_reshape, shape=shape)
    if _size(x) == 1:
        return Expr("grouped", (x,), shape=shape, function=function)
    remaining, subscript = list(x.shape), []
    for n in shape:
        is_old = remaining[:1] == [n]
        subscript.append(":" if is_old else "None" if n == 1 else "?")
        remaining = remaining[is_old:]
    if remaining or "?" in subscript:
        return Expr("reshape", (x,), (str(shape),), shape, function=function)
    return Expr("index", (x,), ", ".join(subscript), shape, function=function)


def _reshape(x: Any, shape: Shape) -> Any:
    return np.reshape(x, shape)


def _size(x: Expr) -> int:
    return math.prod(x.shape)


def _is_column(x: Expr) -> bool:
    return x.op == "index" and x.label == ":, None"


def _indexed(node: Node, args: Sequence[Expr], function: Any) -> Expr:
    """A box is written in the label. Index arrays are arguments, and the label is empty."""
    subscript = box_text(node.params["index"]) if "index" in node.params else ""
    if isinstance(node.op, ops.Read):
        return Expr("index", args, subscript, node.shape, function=function)
    kind = "added_at" if node.params["add"] else "put_at"
    if args[0].op == "array" and not np.any(args[0].value):
        args = [literal(0.0) * ones(node.shape), *args[1:]]
    return Expr(kind, args, subscript, node.shape, function=function)


def box_text(index: Sequence[int | slice]) -> str:
    def written(entry: int | slice) -> str:
        if not isinstance(entry, slice):
            return str(entry)
        parts = [entry.start, entry.stop, *([] if entry.step in (None, 1) else [entry.step])]
        return ":".join("" if part is None else str(part) for part in parts)

    parts = [written(entry) for entry in index]
    while len(parts) > 1 and parts[-1] == ":":
        parts.pop()
    return ", ".join(parts) or "()"


def _options(node: Node) -> tuple[str, ...]:
    params = dict(node.params)
    if isinstance(node.op, ops.Reduction):
        return axis_option(params["axes"], len(node.inputs[0].shape))
    simple = (int, float, str, tuple)
    return tuple([f"{key}={value!r}" for key, value in params.items() if isinstance(value, simple)])


def axis_option(axes: tuple[int, ...], rank: int) -> tuple[str, ...]:
    return () if len(axes) == rank else (f"axis={axes[0] if len(axes) == 1 else axes}",)
