"""Reads a learner's answers, such as `dW2 = [[-46], [-80.5]]`."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Collection, Mapping

import numpy as np

from glassgrad.core.errors import InputError
from glassgrad.core.primitive import Array
from glassgrad.core.source import Location
from glassgrad.explanation.marking import Answer
from glassgrad.problems.formula import Formula, Inspector, Operation, evaluate
from glassgrad.problems.parser import parse_formula
from glassgrad.problems.problem import Problem
from glassgrad.problems.text import Span, Text, plainly, resolve, suggestion
from glassgrad.problems.tokens import statements

_WAYS_TO_NAME = (
    "[d∂]{output}[/_]?[d∂](.+)",
    "[d∂∇δ](.+)",
    "(?:d|grad|∇)_?(.+)",
    "(.+)[._]grad",
)
# A list's mark before a name: "1.", "(a)" or a bullet.
_LIST_MARK = re.compile(r"^[^\S\n]*(?:\(?\w{1,2}\)|\d+\.|[-*•])[^\S\n]+(?=[^\W\d]|[∂∇])", re.M)


def read_answers(
    path: str | os.PathLike[str], problem: Problem, variables: Mapping[str, Array]
) -> dict[str, Answer]:
    """Each gradient, by the name of its variable. In `dx = 2*3 = 6` the last part counts."""
    output = problem.assignments[-1].name
    text = _without_layout(Text.read(path), variables, output)
    answers: dict[str, Answer] = {}
    lines: dict[str, int] = {}
    labels: dict[bool, Span] = {}  # the first that is just a variable's name, and the first other
    inspect = Inspector()
    for tokens in statements(text):
        signs = [at for at, token in enumerate(tokens) if token.kind in ("=", ":")]
        if not signs or signs[0] == 0:
            span = tokens[0].span.to(tokens[-1].span)
            raise span.error("This is not an answer such as dx = -4. Start a comment with #.")
        if signs[-1] == len(tokens) - 1:
            raise tokens[-1].span.error("The answer is missing. To leave it out, start with #.")
        label = tokens[0].span.to(tokens[signs[0] - 1].span)
        name, is_bare = _variable(label, variables, problem)
        labels.setdefault(is_bare, label)
        if len(labels) == 2:
            raise labels[True].error(
                f"Is this a value or a gradient? Only gradients are marked: write d{labels[True]}, "
                "or start the line with #."
            )
        if name in lines:
            raise label.error(f"The gradient of {name} was already given on line {lines[name]}.")
        formula = parse_formula(tokens[signs[-1] + 1 :], hint="An answer must end in numbers.")
        lines[name] = label.lineno
        place, source = Location(text.name, lines[name]), label.to(tokens[-1].span)
        value = evaluate(formula, {}, inspect)
        if _is_transposed(formula) and np.shape(variables[name]) == (*np.shape(value), 1):
            value = np.reshape(value, (-1, 1))  # on paper, [1, 2]ᵀ is a column
        answers[name] = Answer(value, place, " ".join(str(source).split()))
    if not answers:
        raise InputError(f"There are no answers in {text.name}. Write one a line, as dx = -4.")
    return answers


def _is_transposed(formula: Formula) -> bool:
    return any(isinstance(item, Operation) and item.compute is np.transpose for item in formula)


def _without_layout(text: Text, variables: Collection[str], output: str) -> Text:
    """Blank out a title and the marks of a list. Everything else keeps its line and column."""
    lines = _LIST_MARK.sub(lambda mark: " " * len(mark[0]), text.content).split("\n")
    for at, line in enumerate(lines):
        line = line.partition("#")[0].strip()
        label = re.match(r"[^\s:]*", line)
        names_one = label and _find(label[0], variables, output)
        if names_one or re.search(r"[=≈←]|^[d∂]\S*\s*:\s*[-\[\d]", line):
            break
        lines[at] = ""
    return Text(text.name, "\n".join(lines))


def _readings(written: str, output: str) -> list[str]:
    """The names that a label may stand for, likeliest first."""
    ways = [way.format(output=re.escape(output)) for way in _WAYS_TO_NAME]
    found = [re.fullmatch(way, written, re.IGNORECASE) for way in ways]
    return [*[match[1] for match in found if match], written]


def _find(written: str, variables: Collection[str], output: str) -> tuple[str, bool] | None:
    """The variable, and whether the label is only its name."""
    readings = _readings(written, output)
    for reading in readings:
        if name := resolve(reading, variables):
            return name, reading is written
    for reading in readings:
        alike = [x for x in variables if _loosely(x) == _loosely(reading)]
        if len(alike) == 1:
            return alike[0], reading is written
    return None


def _loosely(name: str) -> str:
    """`ŷ`, `yhat` and `Y_hat` all become `yhat`."""
    letters = unicodedata.normalize("NFD", plainly(name)).casefold()
    return letters.replace("\N{COMBINING CIRCUMFLEX ACCENT}", "hat").replace("_", "")


def _variable(label: Span, variables: Collection[str], problem: Problem) -> tuple[str, bool]:
    written, output = "".join(str(label).split()), problem.assignments[-1].name
    if found := _find(written, variables, output):
        return found
    name = _readings(written, output)[0]
    if "/" in name:
        raise label.error(f"Only gradients of the output are marked, as in d{output}/dx.")
    named = [*problem.inputs, *[assignment.name for assignment in problem.assignments]]
    hint = suggestion(name, named) or f" It has {', '.join(named[:12])}{', …' * (len(named) > 12)}."
    raise label.error(f"The problem has no variable {name}.{hint}")
