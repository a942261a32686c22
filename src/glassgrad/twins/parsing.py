"""Refuses a number that is read back from text, or from a file, which a traced value went into.

One that was rounded to a few digits on the way has slope 0 in truth, as it has after `round`.
"""

from __future__ import annotations

import io
import os
import re
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from glassgrad.core import tree
from glassgrad.core.errors import trace_error
from glassgrad.core.source import locate
from glassgrad.surface.optional import is_table
from glassgrad.surface.python.callables import Call
from glassgrad.tracing import current_tape, matches, value_of

_PARSERS = frozenset(
    "float float64 float32 double array asarray astype fromstring fromiter fromfile loadtxt load "  # noqa: SIM905
    "genfromtxt loads literal_eval safe_load Decimal Fraction read_csv read_json read_table "
    "to_numeric atof complex mpf int".split()
)
_NUMBER = re.compile(r"\d+\.?\d*(?:[eE][-+]?\d+)?")
_MOST = 1000  # entries of each value that are compared


def watched(g: Any, call: Call) -> Call:
    """`call`, which stands for g, and a look at its result if g may read numbers from text."""
    if getattr(g, "__name__", None) not in _PARSERS:
        return call

    def parse(*args: Any, **kwargs: Any) -> Any:
        result = call(*args, **kwargs)
        tape = current_tape()
        if tape and tape.texts and any(map(_is_text, (getattr(g, "__self__", 0), *args[:1]))):
            _refuse_any(result)
        return result

    return parse


def evaluated(source: Any) -> Any:
    """The first argument of `eval` or `exec`."""
    if type(source) is str and (tape := current_tape()) and tape.texts:
        _refuse_any(_decimals(source))
    return source


def note_key(key: Any) -> None:
    """A dict's key that has the text of a value in it may be a cache's."""
    if type(key) in (str, tuple) and (tape := current_tape()) and tape.texts:
        text = " ".join([x for x in (key if type(key) is tuple else (key,)) if type(x) is str])
        read = set(_decimals(text))
        values = [np.ravel(x.value)[:1] for x in tape.texts[-_MOST:] if read and not x.is_rounded]
        if any(np.isclose(np.abs(x), y, 1e-5, 0).any() for x in values for y in read):
            matches.suspect(tape)


def _decimals(text: str) -> list[float]:
    return [float(x) for x in _NUMBER.findall(text) if "." in x or "e" in x]


def only_shown(call: Call) -> Call:
    """For `print` and logging. Text that was made for this call goes nowhere else."""
    tape = current_tape()
    count = len(tape.texts) if tape else 0

    def show(*args: Any, **kwargs: Any) -> Any:
        try:
            return call(*args, **kwargs)
        finally:
            if tape and not isinstance(kwargs.get("file"), io.StringIO):
                del tape.texts[count:]

    return show


def _is_text(x: Any) -> bool:
    if isinstance(x, (list, tuple)):
        return any(map(_is_text, x[:1]))
    is_table_of_text = is_table(x) and x.ndim == 1 and x.dtype.kind in "OSUT"
    is_array_of_text = isinstance(x, np.ndarray) and x.dtype.kind in "OSUT"
    return (
        is_table_of_text or is_array_of_text or isinstance(x, (str, bytes, os.PathLike, io.IOBase))
    )


def _refuse_any(result: Any) -> None:
    tape = current_tape()
    assert tape is not None
    if type(result) is int and not 1e5 < abs(result) < 1e300:  # a count, or a rounded number
        return
    is_number = isinstance(result, (Decimal, Fraction, int)) or type(result).__name__ == "mpf"
    result = float(result) if is_number else result.real if type(result) is complex else result
    if is_table(result):
        result = (
            [np.asarray(x) for _, x in result.items()] if result.ndim == 2 else np.asarray(result)
        )
    leaves = tree.flatten(result)[0]
    floats = [
        np.ravel(value_of(x))[:_MOST] for x in leaves if np.result_type(value_of(x)).kind == "f"
    ]
    read = {abs(float(number)) for x in floats for number in x}
    digits = {x for x in map(_digits, read) if len(x) >= 6}
    for node, value, site, is_rounded in tape.texts if read else ():
        if not tape.speculation and not tape.compiling:  # so that `diagnose` can tell
            tape.guard(node, value)
        for number in np.abs(np.ravel(value)[:_MOST]).tolist() if not is_rounded else ():
            roundings = {float(f"{number:.{count}g}") for count in range(6, 18)}
            is_scaled = not digits.isdisjoint(map(_digits, roundings))  # as a percentage is
            if is_scaled or not read.isdisjoint({*roundings, float(np.float32(min(number, 3e38)))}):
                place = locate(site)
                tape.refuse(
                    trace_error(
                        f"This number was read from text that was made of a value being "
                        f"differentiated{f' at {place}' if place else ''}, losing its gradient.",
                        "Use the value itself, or `gg.stop_gradient` of it to make a constant.",
                    )
                )


def _digits(number: float) -> str:
    return f"{number:.13e}".partition("e")[0].replace(".", "").rstrip("0")
