"""When glassgrad's own gradient is wrong, the line that made it so.

Its rules are exact, so the cause is one of the few ways round them: a `custom_vjp` rule, a
`stop_gradient`, a search that only compares, or compiled code that holds an old value.
"""

from __future__ import annotations

import numpy as np

from glassgrad import ops
from glassgrad.core.dispatch import APPROXIMATE
from glassgrad.core.node import Node
from glassgrad.core.source import locate
from glassgrad.core.values import conjugated, is_complex, part_dtype
from glassgrad.debug.checking import mismatches
from glassgrad.debug.checking.comparison import Comparison, Point, Subject, random_weights
from glassgrad.debug.checking.parts import Parts, in_a_row
from glassgrad.debug.report import Finding
from glassgrad.debug.run import Run, argument_names
from glassgrad.debug.wording import composite_of, number
from glassgrad.transforms.argnums import positions_of
from glassgrad.transforms.boundary import lost, trace
from glassgrad.transforms.custom_vjp import CustomCall
from glassgrad.transforms.repeats import Repeats

_MOST_CALLS = 200


def faulty_rules(run: Run) -> list[Finding]:
    """Check each `custom_vjp` call alone, on the inputs that it had inside the function."""
    reaching = run.ancestors(run.output)
    calls = [x for x in run.recording.nodes if isinstance(x.op, CustomCall) and x in reaching]
    found: dict[str, Finding] = {}
    for node in calls[:: 1 + len(calls) // _MOST_CALLS]:
        if node.op.name not in found and (finding := _check_rule(run, node)):
            found[node.op.name] = finding
    return list(found.values())


def _check_rule(run: Run, node: Node) -> Finding | None:
    op = node.op
    assert isinstance(op, CustomCall)
    values = list(map(run.value, node.inputs))
    varied = [at for at, source in enumerate(node.inputs) if run.is_varied(source)]
    out, plain = run.value(node), np.asarray(op.without_rules(*values))
    if not np.allclose(out, plain, rtol=np.finfo(node.dtype).eps ** 0.5, atol=0):
        at = np.argmax(np.abs(out - plain))
        cause = (
            f"The forward rule of `{op.name}` gives {number(out.flat[at])} where `{op.name}` "
            f"itself gives {number(plain.flat[at])}."
        )
        fix = f"Have the forward rule call `{op.name}` for its result."
        return Finding("wrong-rule", cause, fix, node.location)
    # A rule that forgets to multiply by the arriving gradient would pass with a weight of 1.
    weights = random_weights(in_a_row(out).size).astype(part_dtype(node.dtype))
    parts = Parts([values[at] for at in varied])

    def inputs(point: Point) -> list[np.ndarray]:
        given = dict(zip(varied, parts.wholes(point), strict=True))
        return [given.get(at, value) for at, value in enumerate(values)]

    def gradient(point: Point) -> Point:
        assert op.vjp is not None
        arriving = conjugated(weights.view(node.dtype).reshape(out.shape)[()])
        sent = op.vjp(arriving, out, *inputs(point))
        return parts.of([conjugated(sent[at]) for at in varied])

    point = parts.of([values[at] for at in varied])
    subject = Subject(lambda x: in_a_row(op.without_rules(*inputs(x))), gradient, weights, point)
    claims = gradient(point)
    comparison = Comparison(subject, claims)
    if not (wrong := comparison.having("differs")):
        return None
    leaf = wrong[0].leaf
    names = op.input_names(argument_names)
    name = parts.names([names[at] for at in varied])[leaf]
    detail = mismatches.describe(comparison, leaf, name, "the rule", claims)
    if weights.size == 1 and np.isclose(
        wrong[0].claim * weights[0], wrong[0].slope.value, rtol=1e-3
    ):
        detail += " It does not multiply by the arriving gradient."
    cause = (
        f"The backward rule of the custom_vjp function `{op.name}` is wrong. It was checked "
        f"alone, on this call's inputs and a random arriving gradient. {detail}"
    )
    fix = f"Correct the second function that `{op.name}.defvjp` is given."
    if is_complex(node) or any(parts.are_complex):
        fix += " For an analytic f, it multiplies by the conjugate: `g * np.conj(slope)`."
    return Finding("wrong-rule", cause, fix, node.location)


def missed_search(run: Run, kind: str) -> list[Finding]:
    f, args, argnums = run.request
    loss = lost(Repeats(run.call, trace, f, args, {}, positions_of(f, argnums, len(args))))
    return [Finding(kind, loss.problem, loss.fix, locate(loss.site))] if loss else []


def solver_in(run: Run) -> Node | None:
    """A call of one of SciPy's solvers, if nothing else could explain a difference."""
    if faulty_rules(run) or any(stopped_gradient(run, x) for x in run.parameters):
        return None
    return next((x for x in run.nodes if getattr(x.origin, "name", "") in APPROXIMATE), None)


def stopped_gradient(run: Run, parameter: Node) -> Node | None:
    """A `stop_gradient` of the user's between this parameter and the result."""
    reaching = run.ancestors(run.output)
    for node in reversed(list(run.using(ops.stop_gradient.name))):
        if node in reaching and not composite_of(node) and parameter in run.ancestors(node):
            return node
    return None
