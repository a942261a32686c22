"""The formulas of a step. There is no table of them: the engine's rule is run on symbols.

A symbol is a tracer whose node is labelled with a formula. Whatever the rule does to it lands on
a scratch tape, and reading that tape back gives the rule's formula.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from glassgrad import ops
from glassgrad.autodiff.backward import backward
from glassgrad.autodiff.recording import Recording
from glassgrad.autodiff.replay import saved_value
from glassgrad.core.errors import TraceError
from glassgrad.core.node import Node, Shape
from glassgrad.core.primitive import Array, shape_of
from glassgrad.explanation.maths import algebra
from glassgrad.explanation.maths import expression as ex
from glassgrad.explanation.maths.expression import Expr
from glassgrad.explanation.maths.reading import read
from glassgrad.explanation.model import Step, Variable
from glassgrad.tracing import Segment, Tape, Tracer, is_traced, open_tape, untraced, value_of

#: A formula with more nodes than this is not shown.
LONGEST = 64
#: Nor is one tidied that had more than this.
_LONGEST_UNTIDY = 600
_MOST_NODES = 40


class Rule(NamedTuple):
    """How one operand's gradient follows from the arriving one."""

    #: In terms of the arriving gradient. None if it is too long to be of use.
    formula: Expr | None
    #: For a step that works entry by entry, the local derivative as a formula and as numbers.
    local: Expr | None = None
    local_value: Array | None = None
    #: Where the gradient may pass, if the step is a gate.
    gate: np.ndarray | None = None


class _NoFormulaError(Exception):
    pass


def symbol(variable: Variable) -> Expr:
    if variable.name:
        return ex.name(variable.name, variable.value)
    value = np.asarray(variable.value)
    return ex.literal(variable.value if value.ndim else _whole_if_it_is(value.item()))


def _whole_if_it_is(number: float) -> float:
    return (
        int(number)
        if type(number) is float and number.is_integer() and abs(number) < 1e9
        else number
    )


def gradient_symbol(output: Variable, variable: Variable) -> Expr:
    return ex.derivative(output.name, variable.name, variable.gradient)


def is_entrywise(step: Step) -> bool:
    return all(isinstance(node.op, ops.Elementwise) for node in step.nodes)


def definition(step: Step) -> Expr:
    """The step as the user wrote it."""
    operands, last = [symbol(x) for x in step.operands], step.nodes[-1]
    if step.group is None and len(step.nodes) > 1:
        return _forward(step)[last]
    if step.group is None or (last.op is ops.matmul and len(step.nodes) == 1):
        if last.op is ops.stop_gradient:
            return Expr("call", operands, last.op.name, last.shape, step.result.value)
        return read(last, operands)
    by_node = {node.inputs[at]: operands[position] for (node, at), position in step.slots.items()}
    args = [_argument(arg, by_node, operands) for arg in step.group.args]
    for key, value in step.group.kwargs.items():
        arg = _argument(value, by_node, operands)
        is_array = arg.op in ("name", "array", "list")
        args.append(arg if is_array else Expr("word", (), f"{key}={value!r}", ()))
    return Expr("call", args, step.name, last.shape, step.result.value)


def _argument(arg: Any, by_node: dict[Node, Expr], operands: Sequence[Expr]) -> Expr:
    if isinstance(arg, Node):
        return by_node.get(arg) or Expr("word", (), "…", ())
    if isinstance(arg, np.ndarray) and arg.dtype.kind in "fiub":
        same = [x for x in operands if x.op == "name" and np.array_equal(x.value, arg)]
        return same[0] if same else ex.literal(arg)
    if isinstance(arg, (list, tuple)) and not all(type(item) is int for item in arg):
        items = [_argument(item, by_node, operands) for item in arg]
        return Expr("list", items if len(items) < 7 else [*items[:2], ex.DOTS, items[-1]], shape=())
    if type(arg) in (int, float):
        return ex.literal(arg)
    return Expr("word", (), getattr(arg, "__name__", None) or repr(arg)[:40], ())


def computation(step: Step) -> Expr | None:
    """The step in terms of primitives, where `definition` has just a composite's name."""
    if len(step.nodes) > _MOST_NODES:
        return None
    formula = _forward(step)[step.nodes[-1]]
    return formula if formula.length <= LONGEST else None


def _forward(step: Step) -> dict[Node, Expr]:
    formulas: dict[Node, Expr] = {}
    for node in step.nodes:
        formulas[node] = read(node, _inputs(step, node, formulas))
    return formulas


def _inputs(step: Step, node: Node, formulas: dict[Node, Expr]) -> list[Expr]:
    return [
        formulas[x] if x in formulas else symbol(step.operands[step.slots[node, at]])
        for at, x in enumerate(node.inputs)
    ]


def rule_of(step: Step, position: int, arriving: Expr | None = None) -> Rule:
    result, operand = step.result, step.operands[position]
    arriving = arriving or ex.name("g", result.gradient)
    if not is_entrywise(step):
        formula = _tidy_rule(step, position, arriving)
        if formula is not None:
            formula = algebra.keeping_shape(formula, ex.ones(operand.shape))
        return Rule(formula, gate=_gate(formula, operand.shape))
    local = _tidy_rule(step, position, ex.ONE)
    widened = operand.value
    if operand.shape != result.shape:
        widened = np.broadcast_to(np.asarray(widened, result.node.dtype), result.shape)
    local_value = step.pull(np.ones(result.shape), {position: widened})[position]
    if local is None:
        return Rule(None, None, local_value)
    formula = unbroadcast(arriving * ex.grouped(local), operand.shape)
    return Rule(formula, local, local_value, _gate(local, result.shape))


def agrees(formula: Expr, value: Array, scale: Array = 0.0) -> bool:
    """Whether the formula, taken at its word, gives this value, to within rounding at `scale`.

    It need not where an entry that a gate shut out is infinite, or where its terms cancel.
    """
    found, value = np.ravel(ex.evaluate(formula)), np.ravel(value)
    sizes = [np.max(np.abs(x), initial=0, where=np.isfinite(x)) for x in (value, np.ravel(scale))]
    rounding = 1e-4 * float(sizes[0]) + 1e-7 * float(sizes[1])
    return found.size == value.size and np.allclose(found, value, 0, rounding, equal_nan=True)


def unbroadcast(formula: Expr, shape: Shape) -> Expr:
    """An operand that was used for many entries receives the sum of their gradients."""
    if math.prod(formula.shape) == math.prod(shape):
        return formula
    extra = len(formula.shape) - len(shape)
    axes = [at for at, n in enumerate(formula.shape) if at < extra or n != shape[at - extra]]
    return ex.summed(formula, tuple(axes), shape)


def _gate(formula: Expr | None, shape: Shape) -> np.ndarray | None:
    conditions = [x for x in algebra.factors(formula) if x.op == "indicator"] if formula else []
    if not conditions:
        return None
    return np.all([np.broadcast_to(ex.evaluate(x), shape) for x in conditions], axis=0)


def _tidy_rule(step: Step, position: int, arriving: Expr) -> Expr | None:
    if len(step.nodes) > _MOST_NODES:
        return None
    formulas, result = _forward(step), symbol(step.result)
    whole = formulas[step.nodes[-1]]
    try:
        formula = _chain(step, position, _checked(arriving), {**formulas, step.nodes[-1]: result})
        tidied = algebra.tidy(formula, {_checked(whole): result})
    except _NoFormulaError:
        return None
    return tidied if tidied.length <= LONGEST else None


def _checked(formula: Expr) -> Expr:
    if formula.length > _LONGEST_UNTIDY:
        raise _NoFormulaError
    return formula


def _chain(step: Step, position: int, arriving: Expr, formulas: dict[Node, Expr]) -> Expr:
    """Backpropagate a formula through the step's nodes to one operand."""
    is_local = is_entrywise(step)
    depends: set[Node] = set()

    def leads_there(node: Node, at: int) -> bool:
        reaches = node.inputs[at] in depends or step.slots.get((node, at)) == position
        return reaches and node.op.needs(at, len(node.inputs)) is not None

    for node in step.nodes:
        if node.dtype.kind == "f" and any(leads_there(node, at) for at in range(len(node.inputs))):
            depends.add(node)
    arrived: dict[Node | None, Expr] = {step.nodes[-1]: arriving}
    for node in reversed(step.nodes):
        inputs = _inputs(step, node, formulas)
        for at, source in enumerate(node.inputs):
            if node not in arrived or not leads_there(node, at):
                continue
            values = [_value(step, node, i) for i in range(len(inputs))]
            with _scratch(node, inputs, values, formulas[node]) as scratch:
                if not isinstance(node.op, ops.Elementwise):
                    sent = scratch.pulled(at, arrived[node])
                elif is_local:
                    sent = arrived[node] * scratch.local(at)
                else:
                    spread = arrived[node] * scratch.local(at) * ex.ones(node.shape)
                    sent = unbroadcast(spread, source.shape)
            key = source if source in depends else None
            arrived[key] = _checked(arrived[key] + sent if key in arrived else sent)
    return arrived.get(None, ex.literal(0))


def _value(step: Step, node: Node, at: int) -> Array:
    position = step.slots.get((node, at))
    if position is not None:
        return step.operands[position].value
    return saved_value(node.inputs[at])


class _Scratch:
    """One node's rule, running on symbols."""

    def __init__(
        self, tape: Tape, node: Node, inputs: Sequence[Expr], values: Sequence[Array], result: Expr
    ) -> None:
        self.tape, self.node, self.result = tape, node, result
        self.labels: dict[Node, Expr] = {}
        self.args = [self.symbol(x, value) for x, value in zip(inputs, values, strict=True)]
        if node.op.name.endswith("power") and inputs[1].op == "number":
            self.args[1] = values[1]  # the rule has a simpler form for a fixed exponent

    def symbol(self, formula: Expr, value: Array) -> Tracer:
        tracer = Tracer(self.tape, self.tape.input(value), value)
        self.labels[tracer.node] = formula  # type: ignore[index]
        return tracer

    def local(self, at: int) -> Expr:
        node = self.node
        assert isinstance(node.op, ops.Elementwise)
        partial = node.op.partials[at]
        assert partial is not None
        if node.op.name == "divide":  # so that dividing by 3 is not multiplying by 0.333333
            inputs = tuple([arg.node for arg in self.args])
            node = Node(node.op, inputs, node.params, node.shape, node.dtype)  # type: ignore[arg-type]
        symbols = dict(zip(node.inputs, self.args, strict=True))
        symbols[node] = self.symbol(self.result, saved_value(self.node))
        slope = partial.local
        local = self.formula(slope(node, symbols.__getitem__) if callable(slope) else slope)
        if partial.gate is None:
            return local
        return local * ex.indicator(self.formula(partial.gate(node, symbols.__getitem__)))

    def pulled(self, at: int, arriving: Expr) -> Expr:
        node, args = self.node, list(self.args)
        with Recording() as recording:
            args[at] = recording.input(args[at])
            result = node.op(*args, **node.params)
        self.labels[result.node] = self.result
        whole = algebra.keeping_shape(arriving, ex.ones(node.shape))
        seed = self.symbol(whole, np.ones(node.shape, node.dtype)[()])
        (sent,) = backward(recording, [(result.node, (seed, None))])
        if sent is None:
            return ex.literal(0)
        value, mask = sent
        if mask is None or isinstance(node.op, ops.Read | ops.Write):  # these hold their own zeros
            return self.formula(value)
        return self.formula(value) * ex.indicator(self.formula(mask))

    def formula(self, value: Array) -> Expr:
        if not is_traced(value):
            return _constant(value_of(value))
        if len(self.tape.nodes) > _LONGEST_UNTIDY:
            raise _NoFormulaError
        for node in self.tape.nodes:
            if node not in self.labels:
                self.labels[node] = self._read(node)
        return _checked(self.labels[value.node])

    def _read(self, node: Node) -> Expr:
        args = [self.labels.get(x) or _constant(x.value) for x in node.inputs]
        if node.op is ops.where:
            # A rule's special cases, such as ties, are left out where they do not arise.
            condition = np.asarray(node.inputs[0].value)
            if condition.all() or not condition.any():
                return algebra.keeping_shape(args[1 if condition.all() else 2], ex.ones(node.shape))
        if node.op is ops.sum and args[0].op == "indicator" and np.all(node.value == 1):
            return ex.ones(node.shape)  # the number of winners, where there is no tie
        return read(node, args)


def _constant(value: Array) -> Expr:
    return ex.literal(value if shape_of(value) else _whole_if_it_is(np.asarray(value).item()))


@contextlib.contextmanager
def _scratch(
    node: Node, inputs: Sequence[Expr], values: Sequence[Array], result: Expr
) -> Iterator[_Scratch]:
    try:
        with untraced(), np.errstate(all="ignore"), open_tape() as tape, Segment(tape, True):
            yield _Scratch(tape, node, inputs, values, result)
    except TraceError:  # a user's own rule need not be written in NumPy
        raise _NoFormulaError from None
