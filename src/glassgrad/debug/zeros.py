"""Why a parameter's gradient is zero.

Follow the parameter forward for as long as its gradient stays zero. It then ends, or meets an
operation with no derivative, or meets one that receives a gradient and passes none back. That
last is no fault at a minimum, which shows by a gradient that is not zero nearby.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections import defaultdict
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from glassgrad import ops
from glassgrad.core.node import Node
from glassgrad.core.source import Location
from glassgrad.debug.call import Call
from glassgrad.debug.comparison import nearby
from glassgrad.debug.entries import Entries, draws_on, feeds, first
from glassgrad.debug.report import Finding
from glassgrad.debug.run import Run, moves_entries
from glassgrad.debug.wording import call_at, composite_of, computation, listed, number, title

_KIND = "zero-gradient"
_STEPS = ("floor", "ceil", "rint", "trunc", "floor_divide")
_FLATTEN_OUT = (
    "exp", "exp2", "expm1", "tanh", "sigmoid", "erf", "erfc", "logaddexp", "expit", "ndtr",
)  # fmt: skip


class _Suspect(NamedTuple):
    name: str
    node: Node
    entries: Entries


class _Stop(NamedTuple):
    """An operation at which a path ends."""

    node: Node
    position: int
    #: The entries of its result that the path goes into, and that matter.
    entries: Entries
    #: One bit for each suspect on the path.
    suspects: int


def zero_gradients(
    run: Run, gradients: dict[Node, np.ndarray], explained: Container[Node]
) -> list[Finding]:
    """`explained` holds the operations that another finding already blames."""
    suspects = [each for node in run.parameters for each in _suspects(run, node, gradients[node])]
    if not suspects:
        return []
    blocked, cut = _stops(run, suspects)
    left = ((1 << len(suspects)) - 1) & ~_on([stop for stop in blocked if stop.node in explained])
    causes: dict[tuple[Location | None, str], tuple[str, int]] = {}

    def blame(stop: _Stop, why: tuple[str, str] | None) -> None:
        nonlocal left
        if why:
            key = stop.node.location, why[1]
            cause, bits = causes.get(key, (why[0], 0))
            causes[key], left = (cause, bits | (stop.suspects & left)), left & ~stop.suspects

    for stop in blocked:
        if stop.suspects & left:
            blame(stop, _why_blocked(run, stop, suspects))
    if left & _on(blocked):
        left &= ~_on(blocked) | _zero_nearby(run, suspects)
        for stop in reversed(blocked):
            if stop.suspects & left:
                blame(stop, _why_constant(run, stop.node))
    # The last cut is the one that matters: a softmax before an argmax has a harmless one.
    cut.reverse()
    cut.sort(key=lambda stop: isinstance(stop.node.op, ops.Write))
    for matters in (run.ancestors(run.output), run.ancestors(*run.using("guard"))):
        for stop in cut:
            if stop.suspects & left and stop.node in matters:
                blame(stop, _why_cut(run, stop))
    findings = [
        Finding(_KIND, f"{_subject(_among(suspects, bits))} {cause}", fix, location)
        for (location, fix), (cause, bits) in causes.items()
    ]
    return findings + _unused(run, _among(suspects, left))


def _on(stops: list[_Stop]) -> int:
    return functools.reduce(operator.or_, [stop.suspects for stop in stops], 0)


def _suspects(run: Run, node: Node, gradient: np.ndarray) -> list[_Suspect]:
    """The whole array, or single entries of a vector that is read as separate parameters."""
    if gradient.all():
        return []
    if not gradient.any():
        return [_Suspect(run.names[node], node, np.ones(node.shape, bool))]
    if gradient.ndim != 1 or gradient.size > 64:
        return []
    reads = {user.params["index"] for user in run.users[node] if _reads_one_entry(user)}
    if 2 * len(reads) < gradient.size:
        return []
    places = np.arange(gradient.size)
    return [
        _Suspect(f"{run.names[node]}[{at}]", node, places == at) for at in places[gradient == 0]
    ]


def _reads_one_entry(node: Node) -> bool:
    return node.op is ops.slice_ and not node.shape


def _among(suspects: list[_Suspect], bits: int) -> list[_Suspect]:
    return [suspect for at, suspect in enumerate(suspects) if bits >> at & 1]


def _stops(run: Run, suspects: list[_Suspect]) -> tuple[list[_Stop], list[_Stop]]:
    """Where a gradient is blocked, and where the derivative is cut off."""
    arriving = run.gradients(run.recording.wanted)
    # Entries of one vector are followed apart until they have been read out of it.
    paths: dict[Node, list[tuple[Entries, int]]] = defaultdict(list)
    for at, suspect in enumerate(suspects):
        paths[suspect.node].append((suspect.entries, 1 << at))
    blocked, cut = [], []
    for node in run.nodes:
        onward, bits = None, 0
        for at, source in enumerate(node.inputs):
            for entries, who in paths.get(source, ()):
                fed = feeds(run, node, at, entries)
                if not run.is_varied(node) or node.op.needs(at, len(node.inputs)) is None:
                    cut.append(_Stop(node, at, fed, who))
                elif (node.shape or source.shape) and not fed.any():
                    cut += [_Stop(node, at, fed, who)] if isinstance(node.op, ops.Write) else []
                elif _is_awaited(node, arriving, fed):
                    blocked.append(_Stop(node, at, fed & (arriving[node] != 0), who))
                else:
                    onward, bits = fed if onward is None else onward | fed, bits | who
        if onward is not None:
            paths[node].append((onward, bits))
    return blocked, cut


def _is_awaited(node: Node, arriving: dict[Node, np.ndarray], entries: Entries) -> bool:
    """Whether a gradient arrives at these entries, for the node to pass on."""
    if node not in arriving or moves_entries(node.op):
        return False
    return bool((entries & (arriving[node] != 0)).any())


def _why_blocked(run: Run, stop: _Stop, suspects: list[_Suspect]) -> tuple[str, str] | None:
    node, at, entries, _ = stop
    op = node.op
    if op is ops.matmul or op.name in ("multiply", "divide"):
        return _zero_factor(run, stop, suspects)
    if op in (ops.max, ops.min):
        if (run.value(node.inputs[0]) == run.value(node).reshape(-1)[0]).all():
            return None
        fix = "For a smooth maximum, to which every entry adds, use `scipy.special.logsumexp`."
        return f"{title(node)} passes a gradient to the winning entry only.", fix
    if not isinstance(op, ops.Elementwise) or (partial := op.partials[at]) is None:
        return None
    ones = np.ones(node.shape, node.dtype)[()]
    slopes, gate = partial.scale(node, (ones, None), run.recording.fetch)
    if gate is not None and op.name != "hypot" and not (entries & gate).any():
        return _closed_gate(run, stop)
    if op.name in _FLATTEN_OUT and not (entries & (slopes != 0)).any():
        fix = "Start nearer the answer, or scale the data so that its input is near 1 in size."
        return f"{computation(run, node, entries)} is so flat that its slope rounds to 0.", fix
    return None


def _zero_nearby(run: Run, suspects: list[_Suspect]) -> int:
    """A bit for each suspect whose gradient is still zero a little way off."""
    with contextlib.suppress(Exception):  # that may be outside the domain
        call = Call(*run.request)
        found = dict(zip(run.parameters, call.our_gradient(nearby(call.point)), strict=True))
        return sum(1 << at for at, x in enumerate(suspects) if not found[x.node][x.entries].any())
    return 0


def _why_constant(run: Run, node: Node) -> tuple[str, str]:
    opening = "It is zero nearby too, so this is no minimum"
    if node.op.name in ("multiply", "prod", "det") and not run.value(node).any():
        fix = "Add logarithms instead, as in `np.sum(np.log(x))` or `np.linalg.slogdet`."
        return f"{opening}: {title(node)} gives 0, as a product does when it underflows.", fix
    fix = "Look for a step that undoes it, such as a softmax over an axis of length 1."
    return f"{opening}: its effects cancel at {title(node)}.", fix


def _closed_gate(run: Run, stop: _Stop) -> tuple[str, str] | None:
    node, at, entries, _ = stop
    if composite_of(node) in ("norm", "vector_norm", "std"):  # a length of 0 is at its minimum
        return None
    if composite_of(node) not in ("", "where", "clip", "relu"):
        return f"{title(node)} is flat for these inputs.", "Start where its result depends on them."
    index = first(entries)
    lost = np.broadcast_to(run.value(node.inputs[at]), node.shape)[index]
    where = f" at index {list(index)}, and likewise elsewhere" if entries.size > 1 else ""
    swap = f"gives {number(run.value(node)[index])} in place of {number(lost)}{where}."
    if node.op is ops.where and composite_of(node) != "relu":
        fix = "Check the condition, or blend the two sides with `gg.nn.sigmoid`."
        return f"{title(node)} takes its other side: it {swap}", fix
    fix = (
        "Start inside the range, or use a smooth bound that keeps some slope, such as "
        "`gg.nn.softplus` or `np.tanh`."
    )
    return f"It is clipped: {title(node)} {swap}", fix


def _zero_factor(run: Run, stop: _Stop, suspects: list[_Suspect]) -> tuple[str, str] | None:
    node, at, entries, bits = stop
    other = node.inputs[1 - at]
    if node.op.name == "divide" and at == 0:
        return None
    if (draws_on(run, node, 1 - at, entries) & (run.value(other) != 0)).any():
        return None
    behind = run.ancestors(other)
    if other.dtype == bool:
        fix = "Check the condition, or use a smooth one such as `gg.nn.sigmoid(k * (a - b))`."
        return f"{title(node)} multiplies it by a mask that is false everywhere.", fix
    # A square such as `r @ r` is at its minimum.
    uses = [use for suspect in _among(suspects, bits) for use in _uses(run, suspect)]
    if other is node.inputs[at] or behind.intersection(uses):
        return None
    factor = f"`{name}`" if (name := run.name_of(other)) else "a factor"
    cause = (
        f"{title(node)} multiplies it by {factor}, which is 0{' throughout' * bool(other.shape)}."
    )
    if run.is_varied(other):
        return cause, "Start from values that are not zero: for weights, small random ones."
    return cause, "Check that factor: it hides the parameter from the result."


def _uses(run: Run, suspect: _Suspect) -> list[Node]:
    node, entries = suspect.node, suspect.entries
    return [x for x in run.users[node] if feeds(run, x, x.inputs.index(node), entries).any()]


def _why_cut(run: Run, stop: _Stop) -> tuple[str, str]:
    node, name = stop.node, stop.node.op.name
    if isinstance(node.op, ops.Write):
        return "It is overwritten here before it is used.", "Write to a copy, or use `+=`."
    if node.op is ops.stop_gradient:
        fix = "Remove it, or apply it only to the part that should be held still."
        return "`gg.stop_gradient` makes it a constant.", fix
    if node.op is ops.guard:
        fix = "Compute with the value itself, and keep text for display."
        return "It leaves the trace here, as text or a plain Python value.", fix
    if name in ("argmax", "argmin"):
        fix = (
            "Train on the scores, as `gg.nn.cross_entropy` does, or weight the choices by "
            "`gg.nn.softmax`. Keep argmax for predictions."
        )
        return f"`{name}` gives a position, which a small change does not move.", fix
    if not isinstance(node.op, ops.Elementwise):
        fix = "Use the values themselves, or a smooth stand-in."
        return f"{title(node)} gives whole numbers, which a small change does not move.", fix
    shown = call_at(run, node, first(stop.entries))
    if node.dtype == bool:
        fix = (
            "Use a smooth test in the loss, such as `gg.nn.sigmoid(k * (a - b))`, or a loss such "
            "as `gg.nn.binary_cross_entropy` in place of a count of errors."
        )
        return f"It is only compared, as in {shown}, and a comparison has slope 0.", fix
    if node.op is ops.cast:
        fix = "Keep it a float. An array that it is written into needs `dtype=float` too."
        return f"It is cast to {node.dtype}, as in {shown}, which has slope 0.", fix
    if name in _STEPS:
        fix = (
            "Interpolate between whole numbers, as `np.interp` does, or let the gradient pass "
            "straight through: `x + gg.stop_gradient(np.round(x) - x)`."
        )
        return f"It is rounded to a whole number, as in {shown}, which has slope 0.", fix
    return f"{shown} is a step, which has slope 0.", "Use a smooth step such as `np.tanh(k * x)`."


def _subject(suspects: list[_Suspect]) -> str:
    return f"The gradient of {listed([f'`{suspect.name}`' for suspect in suspects])} is zero."


def _unused(run: Run, suspects: list[_Suspect]) -> list[Finding]:
    if not suspects:
        return []
    uses = [use for suspect in suspects for use in _uses(run, suspect) if not _reads_one_entry(use)]
    if uses:
        cause = "It is used here, but what is computed from it never reaches the result."
        fix = "Look for a value that is not assigned, or is replaced, or is left out of the result."
        return [Finding(_KIND, f"{_subject(suspects)} {cause}", fix, uses[0].location)]
    cause = "It is unused: nothing reads it."
    fix = "Look for a global or a misspelt name that is read in its place, and check `argnums`."
    return [Finding(_KIND, f"{_subject(suspects)} {cause}", fix, run.definition)]
