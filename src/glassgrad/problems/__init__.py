"""Problems written as mathematics, and answers to them. They are parsed, never run as Python."""

from glassgrad.problems.answers import read_answers
from glassgrad.problems.problem import Problem, load, parse

__all__ = ["Problem", "load", "parse", "read_answers"]
