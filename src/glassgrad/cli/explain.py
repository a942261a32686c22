"""`glassgrad explain`."""

from __future__ import annotations

import enum
import os
import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from glassgrad.core.errors import InputError
from glassgrad.core.files import write_file

ProblemArgument = Annotated[
    str,
    typer.Argument(help='A problem file, or a formula such as "f = x*y".', show_default=False),
]
ValuesArgument = Annotated[
    list[str] | None,
    typer.Argument(metavar="NAME=VALUE", help="Inputs to supply or override: x=3"),
]


class Format(enum.StrEnum):
    txt = "txt"
    md = "md"
    tex = "tex"
    html = "html"
    json = "json"
    svg = "svg"
    dot = "dot"


def explain(
    problem: ProblemArgument,
    values: ValuesArgument = None,
    wrt: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help="The inputs to differentiate: W1,b1. Default: all."),
    ] = None,
    lr: Annotated[
        float | None, typer.Option(help="Update the --wrt inputs at this learning rate.")
    ] = None,
    steps: Annotated[int, typer.Option(help="Repeat the update, and tabulate the output.")] = 1,
    nudge: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help="Confirm a gradient by a nudge: b, or W1[0,1]."),
    ] = None,
    compare_modes: Annotated[
        bool, typer.Option("--compare-modes", help="Count the work of forward and backward mode.")
    ] = False,
    form: Annotated[
        Format | None,
        typer.Option(
            "--format",
            metavar="FORMAT",
            case_sensitive=False,
            help=f"One of {', '.join(Format)}. Default: txt.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A file in any of those formats, or .png or .pdf."),
    ] = None,
) -> None:
    """Work through a problem's forward and backward pass, step by step."""
    from glassgrad.explanation import explain_program
    from glassgrad.explanation.descent import check_settings
    from glassgrad.explanation.outputs import FIGURES, render, save
    from glassgrad.problems import load

    check_settings(wrt is not None, lr, steps, dashes="--")
    if (wrt or nudge) and values and values[-1].rstrip(",").isidentifier():
        raise InputError(
            f"{values[-1]} stands alone. Join the names after --wrt or --nudge with commas and no "
            f"spaces, or give it a value: {values[-1]}=1."
        )
    parsed = load(problem, values or ())
    _check_output(output, form, problem)
    names = None if wrt is None else [parsed.spelled(name) for name in _listed(wrt, "--wrt")]
    explanation = explain_program(parsed.program(), wrt=names, lr=lr, steps=steps)
    parts: list[Any] = [explanation]
    for target in _listed(nudge, "--nudge") if nudge else ():
        name, bracket, index = target.partition("[")
        parts.append(explanation.nudge(parsed.spelled(name) + bracket + index))
    if compare_modes:
        parts.append(explanation.compare_modes())
    if len(parts) > 1 and (form or _suffix(output)) in FIGURES:
        if compare_modes or len(parts) > 2:
            raise InputError("A figure is the circuit, or one nudge. For more, write a .html page.")
        del parts[0]
    if output is None:
        # As bytes, so that a redirected page or document is UTF-8 in any locale.
        typer.echo(render(parts, form or "txt").rstrip("\n").encode())
        return
    if form is None:
        save(parts, output)
    else:
        write_file(output, render(parts, form))
    print(f"Wrote {output}", file=sys.stderr)


def _listed(options: list[str], flag: str) -> list[str]:
    """Names separated by commas or spaces, other than those in an index such as [0, 1]."""
    names = re.findall(r"(?:[^,;\s\[]|\[[^\]]*\]?)+", ",".join(options))
    if not names:
        raise InputError(f"{flag} needs at least one name.")
    return list(dict.fromkeys(names))


def _suffix(output: Path | None) -> str:
    return output.suffix[1:].lower() if output else ""


def _check_output(output: Path | None, form: Format | None, problem: str) -> None:
    if output is None:
        return
    suffix = _suffix(output)
    if form and suffix != form and suffix in (*Format, "png", "pdf"):
        raise InputError(f"--format {form} does not match {output}. Give just one of the two.")
    if os.path.exists(problem) and output.is_file() and output.samefile(problem):
        raise InputError(f"{output} is the problem itself. Choose another name for the output.")
