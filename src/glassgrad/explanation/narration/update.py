"""The update, kept apart from the backward pass."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from glassgrad.core.primitive import Array
from glassgrad.explanation.descent import Descent
from glassgrad.explanation.document import Block, Heading, Line, Paragraph, say
from glassgrad.explanation.maths import expression as ex
from glassgrad.explanation.maths import numbers
from glassgrad.explanation.maths.expression import Expr
from glassgrad.explanation.model import Variable, Work
from glassgrad.explanation.narration.working import (
    abridged,
    equation,
    numbers_in,
    paragraph,
    result_line,
    sentences,
    table,
    value_cell,
    worked_entry,
)
from glassgrad.explanation.rules import gradient_symbol, symbol

_MOST_WORKED = 8
#: A small rate changes the loss only in its later digits.
_LOSS_DIGITS = 10
_LEARNING = (
    "Learning is three separate jobs: forward, backward, and an update by gradient descent. The "
    "gradient may come from all the data (full-batch), from one example (stochastic) or from a "
    "few (mini-batch). Training starts from random parameters, and repeats forward, loss, "
    "backward and update until the model is accurate enough."
)


def update(work: Work, descent: Descent | None) -> Iterator[Block]:
    yield Heading("The update")
    if descent is None:
        yield paragraph(
            "The backward pass changes no weight: it only finds gradients. To see the update too, "
            "give a learning rate (lr) and the inputs to update (wrt)."
        )
    else:
        yield from _first(work, descent)
        if len(descent.losses) > 2:
            yield from _repeated(work, descent)
    yield paragraph(_LEARNING)


def _first(work: Work, descent: Descent) -> Iterator[Block]:
    rate = ex.name("lr" if {"η", "eta"} & work.named.keys() else "η", descent.rate)
    yield paragraph(
        "The backward pass changes no weight: it only finds gradients. The update is a separate "
        "step, which moves each parameter against its gradient at the learning rate {}.",
        ex.equals(rate, ex.literal(descent.rate)),
    )
    for pair in abridged(list(zip(work.parameters, descent.first, strict=True)), _MOST_WORKED):
        yield from _moved(work, *pair, rate) if pair else [paragraph("And so on for the others.")]
    before, after = descent.losses[:2]
    yield sentences(
        say("A new forward pass gives {}.", ex.equals(symbol(work.output), _loss(after))),
        say(_verdict(work, before, after), _loss(before)),
    )


def _moved(work: Work, parameter: Variable, value: Array, rate: Expr) -> Iterator[Block]:
    old = symbol(parameter)
    formula = old - rate * gradient_symbol(work.output, parameter)
    filled = numbers_in(formula)
    lines = [Line(formula), Line(filled) if filled else None, result_line(value)]
    yield equation(ex.updated(old), lines)
    if parameter.size > 1:
        is_small, gradient = numbers.is_small(parameter.shape), np.asarray(parameter.gradient)
        place = numbers.largest(gradient != 0 if is_small else gradient)  # the first that moves
        if row := worked_entry(ex.name(parameter.name, value), formula, place):
            yield Paragraph(say("For example, {}.", ex.equals(ex.updated(row[0]), *row[2:])))


def _loss(value: float) -> Expr:
    return ex.digits(numbers.number(value, _LOSS_DIGITS))


def _verdict(work: Work, before: float, after: float) -> str:
    if not all(np.all(np.isfinite(np.asarray(x.gradient))) for x in work.parameters):
        return "It was {} before. The gradient was not finite, so no learning rate will help."
    if after < before:
        return "That is down from {}."
    if after == before or not math.isfinite(before):
        return "It was {} before."
    if math.isfinite(after):
        return "That is up from {}: the step overshot, so try a smaller learning rate."
    return "It was {} before: the step went too far, so try a smaller learning rate."


def _repeated(work: Work, descent: Descent) -> Iterator[Block]:
    losses, last = descent.losses, len(descent.losses) - 1
    yield paragraph("Each further update has a forward and a backward pass of its own.")
    spaced = {0, 1, 2, 3, *[round(k * last / 8) for k in range(9)]}
    shown = range(last + 1) if last <= 20 else sorted(spaced)
    yield table(["Updates", symbol(work.output)], [[f"{n:,}", _loss(losses[n])] for n in shown])
    if not losses[-1] <= losses[0] and math.isfinite(losses[1]):
        yield paragraph("The descent diverges. A smaller learning rate should mend that.")
    pairs = abridged(list(zip(work.parameters, descent.last, strict=True)))
    rows = [[symbol(pair[0]), value_cell(pair[1])] if pair else ["…", ""] for pair in pairs]
    yield table(["Parameter", f"After {last:,} updates"], rows)
