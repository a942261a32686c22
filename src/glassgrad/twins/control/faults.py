"""Where NumPy would raise FloatingPointError, compiled code gives up and leaves that to NumPy."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from glassgrad import ops
from glassgrad.core.authors import module_of
from glassgrad.core.values import INEXACT, shape_of
from glassgrad.surface.python.callables import name_of
from glassgrad.tracing import is_traced
from glassgrad.tracing.speculation import check, is_strict, quiet
from glassgrad.twins.blocks.records import is_numbers
from glassgrad.twins.blocks.state import Staging, give_up
from glassgrad.twins.outside.checks import Check

#: A result of 0 from these, of operands that are not 0, has underflowed.
_SHRINKS = frozenset(
    "mul imul multiply truediv itruediv divide pow ipow power exp exp2 square reciprocal prod "  # noqa: SIM905
    "astype".split()
)


def guard_against(name: str, result: Any, operands: Sequence[Any]) -> Any:
    if not is_traced(result) or not result.tape.compiling:
        return result
    strict = {kind for kind, mode in np.geterr().items() if is_strict(mode)}
    if not strict or result.node.weak or result.dtype.kind == "b":
        return result
    given = [ops.stop_gradient(x) for x in operands if is_numbers(x)]
    with np.errstate(**quiet()):
        faults = _faults(name, ops.stop_gradient(result), given, strict)
        if faults:
            check(~np.any(functools.reduce(operator.or_, faults)))
    return result


def check_special_errors(g: Any, staging: Staging) -> None:
    """No kernel reports as `scipy.special.seterr` may ask SciPy's own routines to."""
    special = sys.modules.get("scipy.special")
    if special and (
        getattr(special, name_of(g), None) is g or module_of(g).startswith("scipy.stats")
    ):
        modes = special.geterr()
        if any(mode != "ignore" for kind, mode in modes.items() if kind != "memory"):
            give_up("`scipy.special.seterr` asks for errors or warnings", "Leave it at 'ignore'.")
        check = Check("scipy.special.errstate", "{0}() == {1}", (special.geterr, modes))
        staging.world.reads.add("special errors", check)


def _faults(name: str, result: Any, given: list[Any], strict: set[str]) -> list[Any]:
    def all_are(test: Any) -> Any:
        each = [x if shape_of(x) == result.shape else np.all(x) for x in map(test, given)]
        return functools.reduce(operator.and_, each, np.True_)

    if result.dtype.kind not in INEXACT:
        divides = name.lstrip("i") in ("floordiv", "mod", "floor_divide", "remainder")
        return [given[-1] == 0] if divides and "divide" in strict else []
    faults = []
    if "invalid" in strict:
        faults.append(np.isnan(result) & all_are(lambda x: x == x))
    if strict & {"divide", "over"}:
        faults.append(np.isinf(result) & all_are(np.isfinite))
    if "under" in strict and name in _SHRINKS:
        is_tiny = np.abs(result) < np.finfo(result.dtype).tiny
        faults.append(is_tiny & all_are(lambda x: np.isfinite(x) & (x != 0)))
    return faults
