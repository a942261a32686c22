"""What is said, apart from how it looks. Each renderer knows these few kinds of block."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from glassgrad.explanation.maths.expression import Expr
from glassgrad.explanation.model import Source

#: Prose with formulas in it.
Phrase = Sequence[str | Expr]


def say(template: str, *parts: str | Expr) -> list[str | Expr]:
    """Put a part in place of each `{}`."""
    first, *rest = template.split("{}")
    return [first, *[x for pair in zip(parts, rest, strict=True) for x in pair]]


def joined(parts: Sequence[str | Expr], separator: str = ", ") -> list[str | Expr]:
    return [x for part in parts for x in (separator, part)][1:]


class Heading(NamedTuple):
    text: str


class Paragraph(NamedTuple):
    phrase: Phrase


class Line(NamedTuple):
    formula: Expr
    note: str = ""


class Equation(NamedTuple):
    """A chain of equalities, one a line."""

    left: Expr
    lines: Sequence[Line]


class Table(NamedTuple):
    header: Sequence[Phrase]
    rows: Sequence[Sequence[Phrase]]


class Card(NamedTuple):
    """One stop of the walk through the circuit."""

    label: str
    title: Phrase
    source: Source | None
    blocks: Sequence[Block]
    #: The part of the circuit that it is about.
    key: str
    is_backward: bool


class Walk(NamedTuple):
    """The forward and backward passes, which a page shows beside the circuit."""

    blocks: Sequence[Block]
    circuit: Callable[[], str]


class Picture(NamedTuple):
    """Drawn, as SVG, only for an output that can show it."""

    svg: Callable[[], str]


Block = Heading | Paragraph | Equation | Table | Card | Walk | Picture


class Document(NamedTuple):
    title: str
    blocks: Sequence[Block]
