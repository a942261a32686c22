"""Puts a failed comparison into words: the worst entry, and any pattern in the errors."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from glassgrad.debug.comparison import Check, Comparison, Point
from glassgrad.debug.wording import subscript


def describe(comparison: Comparison, leaf: int, name: str, who: str, claims: Point) -> str:
    checks = [check for check in comparison.checks if check.leaf == leaf]
    wrong = [check for check in checks if check.verdict == "differs"]
    worst = max(wrong, key=lambda x: (round(x.relative_error, 3), abs(x.claim - x.slope.value)))
    digits = max(4, 2 - math.floor(math.log10(worst.relative_error)))
    claim, slope = (f"{x + 0:.{digits}g}" for x in (worst.claim, worst.slope.value))
    text = (
        f"For `{name}{subscript(worst.entry)}`, {who} gives {claim}, but finite differences give "
        f"{slope} ± {worst.slope.error:.0e}."
    )
    if claims[leaf].size > 1:
        tried = " that were tried alone" if len(checks) < claims[leaf].size else ""
        text += f" It is wrong in {len(wrong)} of the {len(checks)} entries{tried}."
    return f"{text} {_pattern(wrong, claims[leaf])}".strip()


def _pattern(wrong: Sequence[Check], claims: np.ndarray) -> str:
    given = np.array([check.claim for check in wrong])
    measured = np.array([check.slope.value for check in wrong])
    if claims.ndim == 2 and claims.shape == claims.T.shape:
        flipped = [claims.T[check.entry] for check in wrong]
        if np.allclose(flipped, measured, rtol=1e-3, atol=0):
            return "The matrix is transposed."
    if not given.any():
        return "A term is missing: it gives no slope at all there."
    ratios = given / measured
    if not np.isfinite(ratios).all() or not np.allclose(ratios, ratios[0], rtol=1e-3, atol=0):
        if len(wrong) > 2 and np.allclose(
            given - measured, given[0] - measured[0], rtol=1e-3, atol=0
        ):
            return f"Each is off by the same amount, {given[0] - measured[0]:.4g}."
        return ""
    return factor(float(np.median(ratios))) or (
        f"Each is {np.median(ratios):.4g} times what it should be." if len(wrong) > 1 else ""
    )


def factor(ratio: float) -> str:
    """What it means that an answer is `ratio` times the right one, if that is a whole factor."""
    size = max(abs(ratio), 1 / abs(ratio))
    whole = round(size)
    if abs(size - whole) > 1e-3 * min(size, 10) or (whole == 1 and ratio > 0):
        return ""
    if whole == 1:
        return "The sign is flipped."
    lost = f"1/{whole}" if abs(ratio) > 1 else whole
    return f"A factor of {lost} is missing{', and the sign is flipped' * (ratio < 0)}."


def describe_kink(check: Check, name: str) -> str:
    assert check.slope.sides is not None
    left, right = check.slope.sides
    entry = f"`{name}{subscript(check.entry)}`"
    if math.isnan(left):
        return f"The function jumps as {entry} passes this point, so it has no slope here."
    return (
        f"The function has a corner here. In {entry} its slope is {left + 0:.4g} on the left and "
        f"{right + 0:.4g} on the right, and the gradient gives {check.claim + 0:.4g}."
    )
