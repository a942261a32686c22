"""`vmap`: trace the function on one example, then replay that on all of them at once."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from glassgrad import ops
from glassgrad.autodiff.batching import ExamplesDiffer, replay_batch
from glassgrad.capture.calling import call_traced
from glassgrad.core import tree
from glassgrad.core.primitive import Array, shape_of
from glassgrad.ops.structure import move_axis, stack, with_batch
from glassgrad.tracing import (
    Segment,
    as_array,
    concrete,
    is_traced,
    open_tape,
    promoted,
    traced,
)
from glassgrad.transforms.boundary import exported, named_after, protected


def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """A function that applies f to each example of a batch, and stacks the results.

    `in_axes` is the batch axis of every argument, or a tuple with an axis (or a tree of them) for
    each; None shares an argument between the examples. Keyword arguments are batched along axis 0.
    `out_axes` says in the same way where the batch axis goes in the result. If the examples take
    different branches, f runs once for each.
    """

    @named_after(f, "vmap")
    def batched(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = tree.flatten((args, kwargs))
        axes = _axes_for((in_axes, 0), structure, "in_axes")
        batches = {
            at: _batch_first(leaf, axis)
            for at, (leaf, axis) in enumerate(zip(leaves, axes, strict=True))
            if axis is not None
        }
        size = _common_size(batches)

        def run(example: dict[int, Array]) -> tuple[list[Any], tree.Structure]:
            given = [example[at] if at in example else protected(x) for at, x in enumerate(leaves)]
            return tree.flatten(call_traced(f, *tree.unflatten(structure, given)))

        try:
            results, layout = _all_at_once(run, batches, size)
        except ExamplesDiffer:
            results, layout = _one_by_one(run, batches, size)
        placed = map(
            functools.partial(_placed, size), results, _axes_for(out_axes, layout, "out_axes")
        )
        return tree.unflatten(layout, placed)

    return batched


Run = Callable[[dict[int, Array]], tuple[list[Any], tree.Structure]]
Results = tuple[list[tuple[Array, bool]], tree.Structure]


def _all_at_once(run: Run, batches: dict[int, Array], size: int) -> Results:
    with open_tape() as tape:
        firsts = {at: x[0] if size else np.ones(x.shape[1:], x.dtype) for at, x in batches.items()}
        with Segment(tape) as segment:
            example = {at: ops.identity(traced(first, tape)) for at, first in firsts.items()}
            inputs = {example[at].node: batches[at] for at in batches}
            outputs, layout = run(example)
            nodes = [ops.identity(traced(as_array(output), tape)).node for output in outputs]
    return replay_batch(segment, inputs, nodes, size), layout


def _one_by_one(run: Run, batches: dict[int, Array], size: int) -> Results:
    rows, layouts = [], []
    for position in range(size):
        with open_tape():
            outputs, layout = run({at: protected(x[position]) for at, x in batches.items()})
        rows.append([exported(output) for output in outputs])
        layouts.append((tree.leaf_paths(layout), [shape_of(output) for output in outputs]))
        if layouts[-1] != layouts[0]:
            raise ValueError(
                f"vmap needs results of one shape, but example 0 gave {layouts[0][1]} and example "
                f"{position} gave {layouts[-1][1]}. Use np.where instead of selecting by a mask."
            )
    return [(stack(promoted(*column)), True) for column in zip(*rows, strict=True)], layout


def _axes_for(axes: Any, structure: tree.Structure, name: str) -> list[int | None]:
    """One axis for each leaf. An axis given for a branch holds for everything in it."""
    if axes is None or isinstance(axes, (int, np.integer)):
        return [axes] * len(tree.leaf_paths(structure))  # type: ignore[list-item]
    if not isinstance(structure, tree.Branch):
        raise ValueError(f"{name} has {axes!r} where one axis or None is needed.")
    one_level = structure._replace(children=(None,) * len(structure.children))
    pairs = zip(tree.leaves_like(one_level, axes, name), structure.children, strict=True)
    return [axis for item, child in pairs for axis in _axes_for(item, child, name)]


def _batch_first(leaf: Any, axis: int) -> Array:
    x = as_array(leaf if is_traced(leaf) else concrete(leaf))
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(
            f"vmap cannot batch along axis {axis} of an argument of shape {x.shape}. "
            "Give it None in in_axes to share it between the examples."
        )
    tape = open_tape()
    return move_axis(traced(x, tape) if tape.depth else x, axis % x.ndim, 0)


def _common_size(batches: dict[int, Array]) -> int:
    sizes = [len(x) for x in batches.values()]
    if len(set(sizes)) != 1:
        problem = f"batches of the sizes {sizes}" if sizes else "no argument to batch"
        raise ValueError(f"vmap needs one batch size, but in_axes gives it {problem}.")
    return sizes[0]


def _placed(size: int, result: tuple[Array, bool], axis: int | None) -> Array:
    value, differs = result
    if axis is None:
        if differs:
            raise ValueError("out_axes is None for a result that depends on the example.")
        return exported(value)
    value = with_batch(value, differs, size)
    return exported(move_axis(value, 0, normalize_axis_index(axis, value.ndim)))
