"""Marks a backward pass that was worked by hand, as a teacher would.

Take the answers in backward order. One that is wrong either follows from an earlier mistake, or
is a new one. For a new one, replay the sweep with each common slip until one gives that answer.
"""

from glassgrad.explanation.marking.marker import mark
from glassgrad.explanation.marking.sheet import Answer

__all__ = ["Answer", "mark"]
