"""Points exactly on a tie, a corner or a step, where the gradient follows a convention.

Most ties do not matter. No gradient may arrive there, as at the max inside a softmax, or the two
sides may be tied for every value of the parameters, as on the diagonal of a distance matrix. So
a tie counts only if a gradient arrives, and a second sweep shows that its sides can move apart.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from glassgrad import ops
from glassgrad.core.node import Node
from glassgrad.core.primitive import Masked
from glassgrad.debug.entries import Entries, draws_on, first
from glassgrad.debug.layers import by_unit, layer_behind, rectifiers
from glassgrad.debug.report import Finding
from glassgrad.debug.run import Run
from glassgrad.debug.wording import (
    call_at,
    composite_of,
    listed,
    number,
    position,
    subscript,
    title,
)
from glassgrad.ops import masks
from glassgrad.ops.structure import kept_shape, unbroadcast

_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_LENGTHS = ("norm", "vector_norm", "matrix_norm", "std", "nanstd")
_MOST_SWEEPS = 4
_SHARED = "The two sides share the gradient evenly."
_FLAT = "Its slope is taken to be 0."
_FIX = (
    "If that convention suits you, nothing needs to change. Otherwise start a little away from "
    "this point, or use a smooth form such as `np.sqrt(x**2 + 1e-12)` or `gg.nn.softplus`."
)


class Tie(NamedTuple):
    node: Node
    entries: Entries
    #: The nodes that are equal there. A single one is equal to a constant.
    sides: tuple[Node, ...]
    convention: str
    #: The node whose gradient says whether the tie matters. A step has none: it passes no gradient.
    outlet: Node | None

    @property
    def watched(self) -> tuple[Node, ...]:
        return (self.outlet, *self.sides) if self.outlet else ()


def ties(run: Run) -> list[Tie]:
    found = [*_corners(run), *_tied_extremes(run), *_comparisons(run), *_steps(run)]
    if not found:
        return []
    layers = {x.node: layer for x in rectifiers(run) if (layer := layer_behind(run, x.source))}
    # With zero biases a few examples land on the corner, and the others settle the gradient.
    return [
        tie
        for tie in found
        if tie.outlet not in layers or by_unit(tie.entries, layers[tie.outlet]).all(axis=0).any()
    ]


def _varied(run: Run, *names: str) -> Iterator[Node]:
    wanted = run.recording.wanted
    return (node for node in run.using(*names) if not wanted.isdisjoint(node.inputs))


def _equal_sides(node: Node) -> Entries | None:
    a, b = node.inputs
    equal = a.value == b.value
    return np.asarray(equal) if (equal.any() if node.shape else equal) else None


def _corners(run: Run) -> Iterator[Tie]:
    for node in _varied(run, "maximum", "minimum", "fmax", "fmin"):
        if (entries := _equal_sides(node)) is not None:
            yield Tie(node, entries, node.inputs, _SHARED, node)
    for node in _varied(run, "absolute", "fabs", "hypot"):
        if not (node.value.all() if node.shape else node.value):
            for side in node.inputs:
                yield Tie(node, run.value(node) == 0, (side,), _FLAT, node)


def _tied_extremes(run: Run) -> Iterator[Tie]:
    for node in _varied(run, "max", "min"):
        is_winner = _winners(run, node)
        if np.count_nonzero(is_winner) > math.prod(node.shape):
            entries = (is_winner.sum(node.params["axes"]) > 1).reshape(node.shape)
            convention = "The tied entries share the gradient evenly."
            yield Tie(node, entries, node.inputs, convention, node)


def _winners(run: Run, node: Node) -> Entries:
    source = node.inputs[0]
    return run.value(source) == run.value(node).reshape(
        kept_shape(source.shape, node.params["axes"])
    )


def _comparisons(run: Run) -> Iterator[Tie]:
    for node in _varied(run, *_COMPARISONS):
        group = composite_of(node)
        # Other composites change formula only where the two formulas agree.
        if group not in ("", "where", "relu", "leaky_relu", *_LENGTHS):
            continue
        if (entries := _equal_sides(node)) is None:
            continue
        took = str(run.value(node)[first(entries)])
        for user in _past_casts(run, node):
            if group in _LENGTHS:
                yield from _zero_length(run, node, entries, user)
            elif group.endswith("relu"):
                yield Tie(user, entries, node.inputs, "It takes the slope on the left.", user)
            elif user.op not in (ops.any, ops.all):
                outlet = user if run.is_varied(user) and user.shape == node.shape else None
                convention = f"The test gave {took}, and the gradient is that of this branch alone."
                yield Tie(node, entries, node.inputs, convention, outlet)


def _past_casts(run: Run, test: Node) -> Iterator[Node]:
    for user in run.users[test]:
        yield from _past_casts(run, user) if user.op in (ops.cast, ops.identity) else [user]


def _zero_length(run: Run, test: Node, entries: Entries, chosen: Node) -> Iterator[Tie]:
    """The squares under the root are level at 0, so what can move is what was squared."""
    node = test.inputs[0]
    while node.op.name not in ("square", "absolute") and node.origin is test.origin:
        node = node.inputs[0]
    if node.origin is test.origin:
        root = run.users[chosen][0]
        yield Tie(root, entries, node.inputs, _FLAT, root)


def _steps(run: Run) -> Iterator[Tie]:
    for node in _varied(run, "floor", "ceil", "trunc", "rint", "sign"):
        x, name = run.value(node.inputs[0]), node.op.name
        if name == "sign":
            entries = x == 0
        else:
            entries = np.abs(x - run.value(node)) == (0.5 if name == "rint" else 0)
            entries = entries & (x != 0) if name == "trunc" else entries
        if entries.any():
            yield Tie(node, np.asarray(entries), node.inputs, f"It jumps there. {_FLAT}", None)


def all_kinks(run: Run) -> list[Finding]:
    found = ties(run)
    return kinks(run, found, run.gradients({node for tie in found for node in tie.watched}))


def kinks(run: Run, found: list[Tie], gradients: dict[Node, np.ndarray]) -> list[Finding]:
    used = run.ancestors(run.output, *run.using("guard")) if found else set()
    places: dict[Hashable, list[Tie]] = defaultdict(list)
    for tie in found:
        if tie.node in used and (entries := _awaited(tie, gradients)).any():
            places[tie.node.site, tie.node.op].append(tie._replace(entries=entries))
    findings = {}
    for alike in sorted(places.values(), key=lambda x: run.order[x[0].node])[:_MOST_SWEEPS]:
        if _can_part(run, alike) and not _joins_smoothly(run, alike):
            findings.setdefault(alike[0].node.location, _finding(run, alike[0]))
    return list(findings.values())


def _awaited(tie: Tie, gradients: dict[Node, np.ndarray]) -> Entries:
    """The tied entries that receive a gradient larger than the rounding of those around them."""
    if tie.outlet is None:
        return tie.entries
    if tie.outlet not in gradients:
        return np.zeros_like(tie.entries)
    nearby = [np.max(np.abs(gradients[x]), initial=0) for x in tie.watched if x in gradients]
    noise = 100 * np.finfo(tie.outlet.dtype).eps * max(nearby)
    return tie.entries & (np.abs(gradients[tie.outlet]) > noise)


def _can_part(run: Run, alike: list[Tie]) -> bool:
    rng = np.random.default_rng(0)
    return _differ(run, [_pulls(run, tie, rng) for tie in alike])


def _weights(entries: Entries, rng: np.random.Generator) -> np.ndarray:
    """Whole numbers add up without rounding, so sides that move together cancel exactly."""
    weights = np.zeros(entries.shape)
    weights[entries] = rng.integers(1, 100, np.count_nonzero(entries))
    return weights


_Pull = list[tuple[Node, np.ndarray]]


def _pulls(run: Run, tie: Tie, rng: np.random.Generator) -> _Pull:
    """Seeds for the gradient of one side minus the other."""
    node, side = tie.node, tie.sides[0]
    if isinstance(node.op, ops.Reduction):
        winners = _winners(run, node) & draws_on(run, node, 0, tie.entries)
        weights, axes = _weights(winners, rng), node.params["axes"]
        count, total = winners.sum(axes, keepdims=True), weights.sum(axes, keepdims=True)
        return [(side, count * weights), (side, -total * winners)]
    if composite_of(node) in _LENGTHS:
        entries, at = tie.entries, node.inputs[0].inputs[0].inputs[0]
        while at is not side:
            entries, at = draws_on(run, at, 0, entries.reshape(at.shape)), at.inputs[0]
        return [(side, _weights(entries, rng))]
    weights = _weights(tie.entries, rng)
    return [(x, sign * weights) for x, sign in zip(tie.sides, (1, -1), strict=False)]


def _differ(run: Run, pulls: list[_Pull]) -> bool:
    """Whether the seeds add up to a gradient, beyond the rounding of their first parts."""
    gap = _pulled(run, [seed for pull in pulls for seed in pull])
    if not gap or all(len(pull) == 1 for pull in pulls):
        return bool(gap)
    rounding = max(
        np.finfo(node.dtype).eps for pull in pulls for node, _ in pull if run.is_varied(node)
    )
    return bool(gap > 100 * rounding * _pulled(run, [pull[0] for pull in pulls]))


def _pulled(run: Run, pull: _Pull) -> float:
    seeds: list[tuple[Node, Masked]] = []
    for node, weights in pull:
        if run.is_varied(node):
            seed = weights.astype(node.dtype), np.asarray(weights != 0)
            seed = seed if weights.shape == node.shape else unbroadcast(seed, node.shape)
            seeds.append((node, (masks.dense(seed), seed[1])))
    sizes = [np.max(np.abs(np.nan_to_num(g)), initial=0) for g in run.sweep(seeds).values()]
    return float(max(sizes))


def _joins_smoothly(run: Run, alike: list[Tie]) -> bool:
    """Whether both sides of a `where` have the same value and slope, as in the Huber loss."""
    rng, pulls = np.random.default_rng(0), []
    for tie in alike:
        if tie.outlet is None or tie.outlet.op is not ops.where:
            return False
        _, a, b = tie.outlet.inputs
        if (tie.entries & ~np.isclose(run.value(a), run.value(b), rtol=1e-12, atol=0)).any():
            return False
        weights = _weights(tie.entries, rng)
        pulls.append([(a, weights), (b, -weights)])
    return not _differ(run, pulls)


def _finding(run: Run, tie: Tie) -> Finding:
    node, index = tie.node, first(tie.entries)
    if isinstance(node.op, ops.Reduction):
        one = np.zeros(node.shape, bool)
        one[index] = True
        tied = np.argwhere(_winners(run, node) & draws_on(run, node, 0, one))
        places = listed([subscript(place) for place in tied[:100]])
        what = (
            f"{title(node)} has a tie: the entries {places} are {number(run.value(node)[index])}."
        )
        return Finding("kink", f"{what} {tie.convention}", _FIX, node.location)
    if composite_of(node) in _LENGTHS or node.op is ops.where:
        what = f"{title(node)} is exactly on its corner, 0"
    else:
        edge = "boundary" if node.dtype == bool else "corner" if tie.outlet else "step"
        what = f"{call_at(run, node, index)} is exactly on its {edge}"
    place = position(tie.entries)
    return Finding(
        "kink", f"{what}{',' * bool(place)}{place}. {tie.convention}", _FIX, node.location
    )
