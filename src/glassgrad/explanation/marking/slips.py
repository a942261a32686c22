"""The mistakes that people make in a backward pass, each as a rule that can be replayed."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from glassgrad import ops
from glassgrad.core.primitive import Array
from glassgrad.debug.mismatches import factor
from glassgrad.explanation.marking.replay import GATES, Branch, Slip, total
from glassgrad.explanation.maths.numbers import number
from glassgrad.explanation.model import Step, Variable

_MINUS_SIGNS = {
    "negative": "A minus sign in the formula is a minus sign in the gradient too.",
    "cos": "The derivative of cos(u) is -sin(u).",
    "divide": "The derivative of a / u is -a / u².",
}
_MOST_BRANCHES = 8
#: Where several slips give the same answer, the more particular one is the likelier.
KINDS = (
    "gate", "branch", "wrong-operand", "transpose", "not-summed", "factor", "sign",
    "chain-rule", "local-derivative",
)  # fmt: skip


class _Wrong(NamedTuple):
    """A wrong thing for one step to send to one operand."""

    kind: str
    send: Callable[[Branch], Array]
    cause: str
    fix: str


def slips_at(variable: Variable, uses: Sequence[tuple[Step, int]]) -> Iterator[Slip]:
    if len(uses) > 1:
        yield from _in_adding(variable, uses)
    for step, at in uses[:_MOST_BRANCHES]:
        for family in (_gates, _products, _batches, _factors, _signs, _links):
            for wrong in family(step, at):
                yield _on_branch(variable, step, at, wrong)


def _on_branch(variable: Variable, step: Step, at: int, wrong: _Wrong) -> Slip:
    def changed(branches: Sequence[Branch]) -> np.ndarray:
        return total(
            [
                x._replace(sent=np.reshape(wrong.send(x), variable.shape))
                if x[:2] == (step, at)
                else x
                for x in branches
            ]
        )

    return Slip(wrong.kind, variable, step, changed, wrong.cause, wrong.fix)


def called(variable: Variable, otherwise: str = "its input") -> str:
    if variable.is_named:
        return f"`{variable.name}`"
    return number(variable.value) if variable.is_constant and not variable.shape else otherwise


def _in_adding(variable: Variable, uses: Sequence[tuple[Step, int]]) -> Iterator[Slip]:
    name = called(variable, "A value")
    opening = f"{name} is used {'twice' if len(uses) == 2 else f'{len(uses)} times'}"
    fix = "Where a value branches on the way forward, add the gradients of all its branches."
    for n, (step, _) in list(enumerate(uses))[:_MOST_BRANCHES]:
        cause = f"{opening}, and the gradient from this use is left out."
        yield Slip("branch", variable, step, _without(n), cause, fix)
    for n in {0, len(uses) - 1} if len(uses) > 2 else ():
        cause = f"{opening}, and only the gradient from this use is counted."
        yield Slip("branch", variable, uses[n][0], _only(n), cause, fix)
    cause = f"{opening}, and the gradients from those uses are multiplied."
    yield Slip("branch", variable, uses[0][0], _multiplied, cause, fix)


def _without(n: int) -> Callable[[Sequence[Branch]], np.ndarray]:
    return lambda branches: total([*branches[:n], *branches[n + 1 :]])


def _only(n: int) -> Callable[[Sequence[Branch]], np.ndarray]:
    return lambda branches: branches[n].sent


def _multiplied(branches: Sequence[Branch]) -> np.ndarray:
    return np.asarray(math.prod(branch.sent for branch in branches))


def _keeps_shape(step: Step, at: int) -> bool:
    is_entrywise = all(isinstance(node.op, ops.Elementwise) for node in step.nodes)
    return is_entrywise and step.operands[at].shape == step.result.shape


def _gates(step: Step, at: int) -> Iterator[_Wrong]:
    if step.name not in GATES:
        return
    operand = step.operands[at]
    if step.result.size != 1 and not _keeps_shape(step, at):
        return
    slopes = np.asarray(step.pull(np.ones(step.result.shape))[at])
    if slopes.all():
        return
    index = tuple(map(int, np.argwhere(slopes == 0)[0]))
    entry = f"`{operand.name}{list(index) if index else ''}`" if operand.is_named else "its input"
    why = f"{entry} is {number(np.asarray(operand.value)[index])}, so `{step.name}` shuts it out"
    fix = "A closed gate passes 0, and an open one passes the arriving gradient unchanged."
    ones = np.ones(operand.shape)
    yield _Wrong("gate", lambda x: x.arriving * ones, f"A closed gate is left open: {why}.", fix)
    cause = f"The gates are the wrong way round: {why}."
    yield _Wrong("gate", lambda x: x.arriving * ones - x.sent, cause, fix)


def _products(step: Step, at: int) -> Iterator[_Wrong]:
    if step.name not in ("multiply", "matmul", "dot") or len(step.operands) != 2:
        return
    own, other = step.operands[at], step.operands[1 - at]
    if other is own or (other.is_constant and not other.shape):
        return
    mine, theirs = called(own, "this factor"), called(other, "the other factor")

    def using(value: Array) -> Callable[[Branch], Array]:
        return lambda x: step.pull(x.arriving, {1 - at: value})[at]

    fix = (
        "In a product, each factor's gradient uses the other one: a weight's uses the layer's "
        "input, and the input's uses the weights."
    )
    cause = f"{mine[0].upper()}{mine[1:]} itself is used where {theirs} should be."
    if own.size == other.size:
        yield _Wrong("wrong-operand", using(np.reshape(own.value, other.shape)), cause, fix)
    before = other.step.operands[0] if other.step and _keeps_shape(other.step, 0) else None
    if before is not None and before.is_named:
        cause = f"`{before.name}` is used where {theirs} should be."
        fix = "Use the value that went into the product, which is the one after the activation."
        yield _Wrong("wrong-operand", using(before.value), cause, fix)
    if step.name == "multiply":
        return
    fix = "For C = A @ B, the rules are dA = dC @ Bᵀ and dB = Aᵀ @ dC."
    if _is_square(other):
        yield _Wrong("transpose", using(other.value.T), f"{theirs} is not transposed.", fix)
    if _is_square(own):
        yield _Wrong("transpose", lambda x: x.sent.T, f"The gradient of {mine} is transposed.", fix)


def _is_square(variable: Variable) -> bool:
    return len(variable.shape) == 2 and variable.shape[0] == variable.shape[1] > 1


def unsummed(step: Step, at: int, arriving: np.ndarray) -> np.ndarray | None:
    """What each copy of a broadcast operand receives, before they are added up."""
    operand = step.operands[at]
    is_entrywise = all(isinstance(node.op, ops.Elementwise) for node in step.nodes)
    if not is_entrywise or operand.size >= step.result.size:
        return None
    copies = np.broadcast_to(np.asarray(operand.value, float), step.result.shape)
    return np.asarray(step.pull(arriving, {at: copies})[at])


BATCH_FIX = "It was used for every row, so add up the rows' gradients, as with `.sum(axis=0)`."


def _batches(step: Step, at: int) -> Iterator[_Wrong]:
    operand, name = step.operands[at], called(step.operands[at])
    if step.name in ("matmul", "dot") and at == 1 and len(step.operands[0].shape) == 2:
        rows = step.operands[0].shape[0]
    elif unsummed(step, at, np.ones(step.result.shape)) is not None:
        rows = step.result.size // max(operand.size, 1)
    else:
        return
    if rows < 2:
        return
    cause = f"The gradient of {name} is averaged over the {rows} rows, not summed."
    fix = "Sum over the rows. If the loss is a mean, its 1/N is already in the arriving gradient."
    yield _Wrong("not-summed", lambda x: x.sent / rows, cause, fix)
    for row, which in ((0, "first"), (-1, "last")):
        cause = f"The gradient of {name} is not summed over the batch: only the {which} row counts."
        yield _Wrong("not-summed", functools.partial(_from_one_row, row), cause, BATCH_FIX)


def _from_one_row(row: int, branch: Branch) -> Array:
    arriving = np.zeros_like(branch.arriving)
    arriving[row] = branch.arriving[row]
    return branch.step.pull(arriving)[branch.position]


def _factors(step: Step, at: int) -> Iterator[_Wrong]:
    operand, last = step.operands[at], step.operands[-1]
    is_fixed = len(step.operands) == 2 and step.operands[1 - at].size == 1
    fixed = float(np.ravel(step.operands[1 - at].value)[0]) if is_fixed else 0.0
    count = operand.size // max(step.result.size, 1)
    if step.name == "square" or (step.name == "power" and at == 0 and fixed):
        power = number(fixed or 2)
        fix = f"The derivative of u^{power} is {power} × u^{number((fixed or 2) - 1)}."
        yield _lost(fixed or 2, power, fix.replace("^1.", "."))
    elif step.name == "mean" and count > 1:
        yield _lost(
            1 / count,
            f"1/{count}",
            f"A mean of {count} gives each entry 1/{count} of the gradient.",
        )
    elif step.name == "sum" and count > 1:
        cause = f"There is an extra factor of 1/{count}."
        yield _Wrong("factor", lambda x: x.sent / count, cause, "This is a sum, not a mean.")
    elif step.name == "multiply" and fixed and step.operands[1 - at].is_constant:
        yield _lost(fixed, number(fixed), "A constant factor multiplies the gradient too.")
    elif step.name == "divide" and at == 0 and fixed:
        yield _lost(
            1 / fixed,
            f"1/{number(fixed)}",
            f"Dividing by {called(last, 'a number')} divides the gradient too.",
        )


def _lost(size: float, written: str, fix: str) -> _Wrong:
    return _Wrong("factor", lambda x: x.sent / size, f"A factor of {written} is missing.", fix)


def _signs(step: Step, at: int) -> Iterator[_Wrong]:
    if step.name == "subtract":
        a, b = [x.name for x in step.operands] if all(x.is_named for x in step.operands) else "ab"
        fix = f"In `{a} - {b}`, the slope is +1 for `{a}` and -1 for `{b}`."
    elif step.name in _MINUS_SIGNS and at == len(step.operands) - 1:
        fix = _MINUS_SIGNS[step.name]
    else:
        return
    yield _Wrong("sign", lambda x: -x.sent, "The sign is flipped.", fix)


def _links(step: Step, at: int) -> Iterator[_Wrong]:
    """One of the two parts of the chain rule is left out, or is the wrong thing."""
    fix = "Each step sends back the arriving gradient × its local derivative."
    name, result = f"`{step.name}`", step.result
    if _keeps_shape(step, at):
        cause = f"The local derivative of {name} is left out."
        yield _Wrong("local-derivative", lambda x: x.arriving, cause, fix)
        if len(step.varied) == 1 and step.name not in ("multiply", "divide", "add", "subtract"):
            cause = f"The value of {name} is used in place of its slope."
            yield _Wrong("local-derivative", lambda x: x.arriving * result.value, cause, fix)
            cause = f"The slope of {name} is taken at its output, not at its input."
            yield _Wrong(
                "local-derivative",
                lambda x: step.pull(x.arriving, {at: result.value})[at],
                cause,
                fix,
            )
    cause = "This is the local derivative alone: the arriving gradient is left out."
    yield _Wrong("chain-rule", lambda _: step.pull(np.ones(result.shape))[at], cause, fix)


def scaled(variable: Variable, step: Step, ratio: float) -> Slip | None:
    """A sign or a whole factor that no one step accounts for."""
    if not 1e-9 < abs(ratio) < 1e9:
        return None
    size = max(abs(ratio), 1 / abs(ratio))
    whole = round(size)
    exact = math.copysign(whole if abs(ratio) > 1 else 1 / whole, ratio)
    # One number is near some large multiple of any other, so then it must be one exactly.
    room = 1e-3 if variable.size == 1 and whole > 12 else 0.02 * min(size, 5)
    if exact == 1 or abs(size - whole) > room:
        return None
    kind, fix = "factor", "Look for a power, a mean or a constant on the way back to it."
    if whole == 1:
        kind, fix = "sign", "The gradient points uphill. The minus sign belongs to the update."
    # Only the output has no branches, and its gradient is 1.
    return Slip(
        kind, variable, step, lambda x: exact * (total(x) if x else np.ones(())), factor(exact), fix
    )
