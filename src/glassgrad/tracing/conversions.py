"""Values that leave the trace for plain Python: guarded if that is harmless, else refused."""

from __future__ import annotations

from typing import Any

import numpy as np

from glassgrad import ops
from glassgrad.core.errors import trace_error
from glassgrad.core.ownership import read_only
from glassgrad.core.primitive import Array
from glassgrad.tracing.tape import current_tape
from glassgrad.tracing.tracer import Tracer, apply, is_active, node_of, value_of

_FIXES = {
    "a Python float": (
        "Use NumPy's functions (np.exp, not math.exp), drop float(), and collect results with "
        "np.stack or in np.zeros_like(x) instead of writing them into an array made elsewhere."
    ),
    "a plain array": (
        "Use np.stack([a, b]) for np.array([a, b]), and write into np.zeros_like(x), not into an "
        "array made elsewhere. Wrap a routine that needs plain arrays in gg.custom_vjp."
    ),
}
_IF_CONSTANT = "If the value should count as a constant, pass it through gg.stop_gradient first."


def concrete(x: Any, target: str = "a plain value") -> Any:
    """The value itself, for Python to act on. That may not drop a derivative."""
    if not isinstance(x, Tracer):
        return x
    if x.node is None:
        return x.value
    tape = x.tape if x.tape.depth else current_tape()
    if tape is None:
        return x.value
    node = node_of(x, tape)
    if is_active(x):
        fix = " ".join(filter(None, [_FIXES.get(target), _IF_CONSTANT]))
        problem = f"A value being differentiated was turned into {target}, losing its gradient."
        tape.refuse(trace_error(problem, fix))
    tape.guard(node, x.value)
    return read_only(x.value)


def python_number(x: Array) -> Any:
    """`x.item()`, still traced: a number that, like Python's own, does not widen float32."""
    np.asarray(value_of(x)).item()  # NumPy's error, if there is not exactly one entry
    if x.dtype.kind != "b":
        x = ops.cast_to(x, np.dtype(float if x.dtype.kind == "f" else int))
    return apply(ops.identity, (ops.reshape_to(x, ()),), compute=lambda v: np.asarray(v).item())


def rounded(x: Tracer, digits: int) -> Any:
    result = np.round(x, digits)
    return python_number(result) if type(x.value) in (float, int) else result
