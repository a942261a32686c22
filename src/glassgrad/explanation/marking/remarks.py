"""What the marker writes: the table of verdicts, and the sentences about a wrong answer."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from glassgrad.core.node import Shape
from glassgrad.debug.report import Finding, Report, Table
from glassgrad.explanation.marking.replay import Branch
from glassgrad.explanation.marking.sheet import Answer
from glassgrad.explanation.maths.notation import text
from glassgrad.explanation.maths.numbers import count, number, shape_text
from glassgrad.explanation.model import Step, Variable
from glassgrad.explanation.rules import rule_of

CARRIED = "carried-forward"
_MOST_ENTRIES = 6
_MOST_TERMS = 4
_MOST_COUNTED = 1000


def report(
    sheet: Mapping[Variable, Answer],
    verdicts: Mapping[Variable, Finding | None],
    blame: Mapping[Variable, Variable],
    truth: Callable[[Variable], np.ndarray],
) -> Report:
    findings = [finding for finding in verdicts.values() if finding]
    rows = []
    for variable, finding in verdicts.items():
        verdict, right = "right", ""
        if finding:
            verdict = f"follows from {label(blame[variable])}" if finding.is_note else "WRONG"
            right = shown(truth(variable))
        rows.append([label(variable), verdict, shown(sheet[variable].value), right])
    width = 4 if findings else 3
    header = ["", "verdict", "your answer", "right answer"]
    return Report(_summary(verdicts), findings, Table(header[:width], [x[:width] for x in rows]))


def _summary(verdicts: Mapping[Variable, Finding | None]) -> str:
    wrong = [variable for variable, x in verdicts.items() if x and not x.is_note]
    right = sum(finding is None for finding in verdicts.values())
    if not wrong:
        return f"All {right} answers are right." if right > 1 else "The answer is right."
    carried = len(verdicts) - right - len(wrong)
    first = f"{'the first ' * (len(wrong) > 1)}in {label(wrong[0])}"
    rest = f" Carried forward, with no new mistake: {carried}." * (carried > 0)
    return f"{count(len(wrong), 'mistake')}, {first}. Right: {right} of {len(verdicts)}.{rest}"


def label(variable: Variable) -> str:
    return f"d{variable.name}"


def shown(value: Any) -> str:
    array = np.asarray(value)
    if array.size > _MOST_ENTRIES:
        return f"[{number(array.flat[0])}, …] ({shape_text(array.shape)})"
    if array.size == 1:
        return number(array.flat[0])
    return "[" + ", ".join(f"[{shown(x)}]" if x.shape == (1,) else shown(x) for x in array) + "]"


def through(step: Step, sentence: str) -> str:
    if step.source is None or not step.source.text:
        return sentence[0].upper() + sentence[1:]
    return f"Going back through `{step.source.text}`, {sentence[0].lower()}{sentence[1:]}"


def difference(
    variable: Variable,
    value: np.ndarray,
    follows: np.ndarray,
    misses: Iterable[tuple[int, ...]],
    earlier: Variable | None,
) -> str:
    wrong = list(itertools.islice(misses, _MOST_COUNTED))
    index, more = wrong[0], " or more" * (len(wrong) == _MOST_COUNTED)
    entry = label(variable) + (str(list(index)) if value.size > 1 else "")
    should = f"after the mistake in {label(earlier)} it would be" if earlier else "it should be"
    others = f" (wrong entries: {len(wrong):,}{more} of {value.size:,})" if value.size > 1 else ""
    return f"{entry} is {number(value[index])}, but {should} {number(follows[index])}{others}."


def shapes(variable: Variable, value: np.ndarray) -> str:
    return (
        f"{label(variable)} is {_shape(value.shape)}, but it must have the shape of "
        f"`{variable.name}`, which is {_shape(variable.shape)}."
    )


def _shape(shape: Shape) -> str:
    if len(shape) < 2:
        return f"a vector of {shape[0]}" if shape else "one number"
    return shape_text(shape)


def sum_rule(variable: Variable, branches: Sequence[Branch]) -> str:
    """How to work out the gradient of a variable that has no uses, or several."""
    if branches:
        terms = [shown(branch.sent) for branch in branches[:_MOST_TERMS]]
        terms += ["…"] * (len(branches) > _MOST_TERMS)
        return f"Add up what its {len(branches)} uses send back: {', '.join(terms)}."
    if variable.is_reached:
        return "The sweep starts from 1: the output's gradient with respect to itself."
    return "No path with a derivative leads from it to the output, so its gradient is 0."


def chain_rule(branches: Sequence[Branch]) -> str:
    """How to work it out along one path. `branches` run from the variable towards the output."""
    changing = [x for x in branches if not np.array_equal(np.ravel(x.sent), np.ravel(x.arriving))]
    arriving = shown(branches[-1].arriving)
    if not changing:
        return through(branches[0].step, f"the arriving gradient {arriving} passes unchanged.")
    step, at = changing[0][:2]
    formula = rule_of(step, at).formula if len(changing) == 1 else None
    # Names that the explanation made up would mean nothing here.
    invented = {x.name for x in (*step.operands, step.result) if not x.is_named}
    if formula and invented.isdisjoint(re.findall(r"[A-Za-z]+\d*", text(formula))):
        rule = f"the rule is `{text(formula)}`, where the arriving gradient g is {arriving}."
        return through(step, rule)
    names = ", then of ".join(f"`{branch.step.name}`" for branch in changing[::-1][:_MOST_TERMS])
    return through(step, f"take the arriving gradient {arriving} and apply the slope of {names}.")
