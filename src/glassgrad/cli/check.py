"""`glassgrad check`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from glassgrad.cli.explain import ProblemArgument, ValuesArgument

MISTAKES = 1


def check(
    problem: ProblemArgument,
    answers: Annotated[
        Path,
        typer.Argument(help="A file of gradients, such as dW2 = [[-46], [-80.5]], one a line."),
    ],
    values: ValuesArgument = None,
) -> None:
    """Mark a backward pass that you worked by hand. Exit status 1 means that it has mistakes."""
    from glassgrad.explanation import explain_program
    from glassgrad.problems import load, read_answers

    parsed = load(problem, values or ())
    explanation = explain_program(parsed.program())
    report = explanation.check(read_answers(answers, parsed, explanation.gradients))
    print(report)
    if not report.ok:
        raise typer.Exit(MISTAKES)
