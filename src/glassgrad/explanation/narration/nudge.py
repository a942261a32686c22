"""The table of a nudge, and what it shows."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from glassgrad.explanation.document import Block, Document, Picture, say
from glassgrad.explanation.maths import expression as ex
from glassgrad.explanation.maths import numbers
from glassgrad.explanation.maths.expression import Expr
from glassgrad.explanation.narration.working import paragraph, sentences, table

if TYPE_CHECKING:
    from glassgrad.explanation.nudging import Nudge


class Column(NamedTuple):
    label: str
    values: list[float]


def tell_nudge(nudge: Nudge, plot: Callable[[], str]) -> Document:
    name, output = ex.name(nudge.label), ex.name(nudge.output)
    ratio = ex.change(output) / ex.change(name)
    header = [*[ex.name(column.label) for column in nudge.columns], ratio]
    ratios: list[str | Expr] = ["", *map(ex.literal, nudge.ratios)]
    columns = [*[_figures(column.values) for column in nudge.columns], ratios]
    blocks: list[Block] = [
        paragraph(
            "A derivative is a slope. Nudge {} by {}, twice, and follow the change through to {}.",
            name,
            ex.literal(nudge.step),
            output,
        ),
        table(header, list(zip(*columns, strict=True))),
        sentences(
            say("Rise over run is {}.", ex.equals(ratio, ex.literal(nudge.ratios[0]))),
            say(
                "The backward pass gives {}.",
                ex.equals(ex.derivative(nudge.output, nudge.label), ex.literal(nudge.slope)),
            ),
            [_verdict(nudge)],
        ),
        Picture(plot),
    ]
    return Document(f"Nudging {nudge.label}", blocks)


def _figures(values: list[float]) -> list[str | Expr]:
    """With enough digits to see the change."""
    size, change = abs(values[0]), abs(values[1] - values[0])
    unchanged = math.log10(size / change) if 0 < change < size < math.inf else 0
    digits = min(15, max(numbers.DIGITS, math.ceil(unchanged) + 4))
    return [ex.digits(numbers.number(value, digits)) for value in values]


def _verdict(nudge: Nudge) -> str:
    (once, twice), slope = nudge.ratios, nudge.slope
    if not nudge.keeps_branches:
        return (
            "But the nudge would send the code down another branch. The table keeps to the branch "
            "first taken, as the gradient does."
        )
    if not all(map(math.isfinite, (once, twice, slope))):
        return "They cannot be compared, since not all the numbers are finite."
    if numbers.number(once) == numbers.number(slope):
        return "They agree."
    gap = abs(once - slope)
    if gap <= 1e-15 * abs(nudge.value / nudge.step) + 1e-6 * abs(slope):
        return "They agree, to within rounding."
    # On a smooth curve the gap grows with the nudge, so the two ratios say how large it should be.
    if abs(2 * once - twice - slope) <= gap / 2 or gap <= abs(twice - once):
        return "The gap comes from the curve's bend, and shrinks with the nudge."
    return (
        "They differ. The nudge may cross a corner or a jump, the step may be too large or too "
        "small, or the code may stop or replace a gradient on the way."
    )
