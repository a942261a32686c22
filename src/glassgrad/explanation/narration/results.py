"""The gradients gathered up: their rules, their shapes, their formulas and their signs."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from glassgrad.core.primitive import shape_of
from glassgrad.explanation import symbolic
from glassgrad.explanation.document import Block, Heading, Paragraph, Phrase, say
from glassgrad.explanation.maths import expression as ex
from glassgrad.explanation.maths import numbers
from glassgrad.explanation.maths.entries import entry
from glassgrad.explanation.maths.expression import Expr
from glassgrad.explanation.maths.notation import text
from glassgrad.explanation.model import Variable, Work
from glassgrad.explanation.narration.working import (
    MOST_ROWS,
    abridged,
    numbers_in,
    paragraph,
    table,
    value_cell,
)
from glassgrad.explanation.rules import gradient_symbol, symbol

_MOST_READINGS = 8


def results(work: Work) -> Iterator[Block]:
    if not work.parameters:
        return
    yield Heading("The gradients")
    yield from _in_own_names(work)
    yield paragraph(
        "A gradient has one entry for each entry of its variable, so the two shapes must be equal."
    )
    rows = [_shapes(work, x) if x else ["…", "", "", "", ""] for x in abridged(work.parameters)]
    yield table(["Variable", "Shape", "Gradient", "Shape", "Value"], rows)
    yield from _in_inputs(work)
    yield Heading("What the signs mean")
    for parameter in work.parameters[:_MOST_READINGS]:
        if parameter.size:
            yield Paragraph(_reading(work, parameter))


def _shapes(work: Work, x: Variable) -> list[str | Expr]:
    shapes = [numbers.shape_text(shape) for shape in (x.shape, shape_of(x.gradient))]
    return [
        symbol(x),
        shapes[0],
        gradient_symbol(work.output, x),
        shapes[1],
        value_cell(x.gradient),
    ]


def _in_own_names(work: Work) -> Iterator[Block]:
    """The whole pass in a few lines, as one would write it in code."""
    between = [step.result for step in work.steps if step.result is not work.output]
    if not any(x.is_named for x in between) or len(work.stops) != len(work.steps):
        return
    formulas = symbolic.in_own_names(work)
    order = {x: at for at, step in enumerate(work.steps[::-1]) for x in step.operands}
    named = sorted([x for x in order if x.is_named and x.is_reached], key=order.__getitem__)
    if not 0 < len(named) <= MOST_ROWS or not all(x in formulas for x in named):
        return
    yield paragraph("Here is the backward pass in short, in the code's own names.")
    rows = [
        [gradient_symbol(work.output, x), _rule(formulas[x]), value_cell(x.gradient)] for x in named
    ]
    yield table(["Gradient", "Rule", "Value"], rows)


def _rule(formula: Expr) -> Expr:
    filled = numbers_in(formula) if formula.args and math.prod(formula.shape) == 1 else None
    is_short = filled and text(filled) != text(formula) and len(text(filled) + text(formula)) < 48
    return ex.equals(formula, filled) if filled and is_short else formula


def _in_inputs(work: Work) -> Iterator[Block]:
    if len(work.parameters) > MOST_ROWS or len(work.stops) != len(work.steps):
        return
    formulas = symbolic.in_inputs(work)
    wanted = [x for x in work.parameters if x.is_reached]
    is_scalar = all(x.size == 1 for x in [*work.inputs, *[step.result for step in work.steps]])
    longest = 80 if is_scalar else 40
    known = [x for x in wanted if x in formulas and len(text(formulas[x])) <= longest]
    if known and (is_scalar or known == wanted):
        yield paragraph(
            "In symbols, along the path that these values took:"
            if _branches(work, formulas)
            else "In symbols:"
        )
        for x in known:
            yield Paragraph([ex.equals(gradient_symbol(work.output, x), formulas[x])])


def _branches(work: Work, formulas: dict[Variable, Expr]) -> bool:
    return any(node.op.name == "guard" for node in work.nodes)


def _reading(work: Work, parameter: Variable) -> Phrase:
    name, output = symbol(parameter), symbol(work.output)
    gradient = gradient_symbol(work.output, parameter)
    if not parameter.is_reached:
        return say("No derivative leads from {} back to {}, so its gradient is 0.", output, name)
    if not np.all(np.isfinite(gradient.value)):
        return say("{} is not finite, so it gives no direction.", gradient)
    if not np.any(gradient.value):
        return say(
            "{} is 0: to first order, a small change in {} leaves {} as it is.",
            gradient,
            name,
            output,
        )
    place = numbers.largest(gradient.value)
    one, slope = entry(name, place), entry(gradient, place)
    assert one and slope
    return say(
        "{} is {}{}: raising {} a little {} {}, {} times as fast.",
        ex.equals(slope, ex.literal(slope.value)),
        "negative" if slope.value < 0 else "positive",
        ", and the largest entry" if parameter.size > 1 else "",
        one,
        "lowers" if slope.value < 0 else "raises",
        output,
        ex.literal(abs(slope.value)),
    )
