"""Plain text in two dimensions, for formulas whose matrices are too long to read on one line.

⎡0.5  0.25⎤ @ [4, 2]
⎣ -1   0.5⎦
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from rich.cells import cell_len

from glassgrad.explanation.maths.expression import Expr
from glassgrad.explanation.maths.notation import Notation

_EDGE = "\0"


class _Stacked(Notation):
    def matrix(self, rows: Sequence[Sequence[str]]) -> str:
        if len(rows) == 1 or any("…" in row or "⋮" in row for row in rows):
            return super().matrix(rows)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        fences = ["⎡⎤", *["⎢⎥"] * (len(rows) - 2), "⎣⎦"]
        lines = [
            left + "  ".join(map(str.rjust, row, widths)) + right
            for row, (left, right) in zip(rows, map(tuple, fences), strict=True)
        ]
        return _EDGE + "\n".join(lines) + _EDGE


def stacked(formula: Expr) -> list[str]:
    pieces = [piece.split("\n") for piece in _Stacked().write(formula).split(_EDGE)]
    blanks = [" " * cell_len(piece[0]) for piece in pieces]
    return [
        "".join(part or blank for part, blank in zip(parts, blanks, strict=True)).rstrip()
        for parts in itertools.zip_longest(*pieces)
    ]


def stacked_width(formula: Expr) -> int:
    return cell_len(stacked(formula)[0])
