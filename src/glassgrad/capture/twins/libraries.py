"""Calls from a twin into NumPy, SciPy and other code that has no twins."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from glassgrad import ops
from glassgrad.capture.twins import sparse
from glassgrad.capture.twins.handles import (
    TRACERS,
    any_tracer,
    each_fresh,
    plain,
    refuse,
    replace_tracers,
    values,
)
from glassgrad.core.dispatch import FUNCTIONS, METHODS
from glassgrad.tracing import (
    Tracer,
    advice,
    apply,
    concrete,
    foreign,
    is_active,
    is_traced,
    operand,
    protocols,
    untraced,
    value_of,
)

Call = Callable[..., Any]

_DISPATCHER = type(np.sum)
_READY = TRACERS | {float, int}
# Each of these draws by scaling a standard draw, so the result is differentiable in its arguments.
_SCALED_DRAWS = {
    "normal": lambda draw, loc=0.0, scale=1.0, size=None: _scaled(draw, loc, scale, size),
    "uniform": lambda draw, low=0.0, high=1.0, size=None: _scaled(draw, low, high - low, size),
}
_ONLY_DRAWS = {
    "plot", "scatter", "semilogx", "semilogy", "loglog", "errorbar", "bar", "step", "imshow",
    "matshow", "pcolormesh", "contour", "contourf", "quiver", "fill_between", "axhline", "axvline",
    "set_data", "set_xdata", "set_ydata", "text", "annotate",
}  # fmt: skip


def name_of(g: Any) -> str:
    return getattr(g, "__name__", None) or type(g).__name__


def _is_registered(g: Any) -> bool:
    return type(g).__hash__ is not None and g in FUNCTIONS


def _sizes_fixed(x: Any) -> Any:
    """A lone integer is likely a length or an axis, which compiled code cannot vary."""
    return replace_tracers(x, lambda t: concrete(t) if t.dtype.kind in "iu" and not t.ndim else t)


def _opaque(g: Call, args: Any, kwargs: Any) -> Any:
    args, kwargs = _sizes_fixed(plain((args, kwargs)))
    if any_tracer((args, kwargs)):
        return foreign.call(g, name_of(g), args, kwargs)
    with untraced():
        return g(*args, **kwargs)


# NumPy


def ufunc_call(ufunc: np.ufunc) -> Call:
    op, inputs = ops.UFUNCS.get(ufunc), ufunc.nin

    def call(*args: Any, **kwargs: Any) -> Any:
        if op and not kwargs and len(args) == inputs:
            first = args[0]
            if type(first) in TRACERS and first.tape and type(args[-1]) in _READY:
                return apply(op, args)
        return _by_protocol(ufunc, args, kwargs, writes=len(args) > ufunc.nin)

    return call


def ufunc_method(method: Any) -> Call:
    return lambda *args, **kwargs: _by_protocol(method, args, kwargs, method.__name__ == "at")


def _by_protocol(g: Call, args: Any, kwargs: Any, writes: bool) -> Any:
    if not any_tracer(args) and not kwargs:
        return g(*args)
    if not (writes or "out" in kwargs or any_tracer((args, kwargs), is_traced)):
        return g(*plain(args), **plain(kwargs))
    # NumPy looks for a tracer among the arguments, but not inside a list.
    is_index = writes and g.__name__ == "at"
    stacked = [x if at == 1 and is_index else _stacked(x) for at, x in enumerate(args)]
    return g(*stacked, **kwargs)


def _stacked(x: Any) -> Any:
    return operand(x) if type(x) in (list, tuple) and any_tracer(x) else x


def numpy_call(g: Call) -> Call:
    def call(*args: Any, **kwargs: Any) -> Any:
        if not (args and type(args[0]) in TRACERS) and not any_tracer((*args, *kwargs.values())):
            return each_fresh(g(*args, **kwargs))
        if _is_registered(g):
            return protocols.call_function(g, args, kwargs)
        if type(g) is _DISPATCHER and "out" in kwargs:
            return g(*args, **kwargs)
        if type(g) is not _DISPATCHER and any_tracer((args, kwargs), is_active):
            if not str(getattr(g, "__module__", "")).startswith("numpy.testing"):
                return g(*plain(args), **plain(kwargs))  # `np.poly1d(c)(t)` needs only operators
        return _opaque(g, args, kwargs)

    return call


def array_method(method: Any) -> Call:
    """A method of a plain array, as in `G.dot(x)`."""

    def call(*args: Any, **kwargs: Any) -> Any:
        if not any_tracer((args, kwargs)):
            return method(*args, **kwargs)
        name, array = method.__name__, method.__self__
        found = METHODS.get(name) or FUNCTIONS.get(getattr(np, name, None))
        if name in ("fill", "put") and any_tracer(args, is_active):
            refuse(advice.plain_array_error("A traced value"))
        if found and not found.aliases and any_tracer((args, kwargs), is_traced):
            return protocols.attribute(array, name)(*args, **kwargs)
        if isinstance(kwargs.get("out"), Tracer):
            return protocols.attribute(array, name)(*args, **kwargs)
        args, kwargs = replace_tracers((args, kwargs), concrete)
        return method(*args, **kwargs)

    return call


def random_call(draw: Call) -> Call:
    """A draw happens now, once, where jit can notice it. It is never recorded to run again."""

    def call(*args: Any, **kwargs: Any) -> Any:
        scaled = _SCALED_DRAWS.get(name_of(draw))
        if scaled and any_tracer((args, kwargs), is_traced):
            return scaled(draw, *map(_stacked, args), **kwargs)
        args, kwargs = replace_tracers((args, kwargs), lambda x: concrete(x, "a plain array"))
        return draw(*args, **kwargs)

    return call


def _scaled(draw: Call, shift: Any, scale: Any, size: Any) -> Any:
    if draw.__name__ == "normal" and np.any(scale < 0):
        raise ValueError("scale < 0")
    if size is None:
        size = np.broadcast_shapes(np.shape(shift), np.shape(scale)) or None
    return shift + scale * draw(size=replace_tracers(size, concrete))


def on_values(g: Call) -> Call:
    """For a function that asks about types, or makes text."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return g(*replace_tracers(args, value_of), **kwargs)

    return call


# SciPy and the rest


def scipy_call(g: Call) -> Call:
    def call(*args: Any, **kwargs: Any) -> Any:
        if "out" not in kwargs and not any_tracer((args, kwargs), is_traced):
            return each_fresh(_opaque(g, args, kwargs))
        from glassgrad.capture.scipy_surface import lookup  # only once SciPy is in use

        if (found := lookup(g)) is not None:
            return found(*args, **kwargs)
        if _is_registered(g) or isinstance(g, np.ufunc):
            return protocols.call_function(g, args, kwargs)
        name, owner = name_of(g), getattr(g, "__self__", None)
        if name == "dot" and len(args) == 1 and sparse.is_sparse(owner):
            return sparse.operate("matmul", owner, _stacked(args[0]))
        if name == "rvs":
            return random_call(g)(*args, **kwargs)
        if name in advice.SOLVERS and any_tracer((args, kwargs), is_active):
            refuse(advice.solver_error(name))
        return _opaque(g, args, kwargs)

    return call


def compiled_call(g: Call) -> Call:
    """A routine in C, Fortran or the like, which only `gg.custom_vjp` can differentiate."""
    return lambda *args, **kwargs: _opaque(g, args, kwargs)


def library_call(g: Call, package: str) -> Call:
    """Handles arrive as real arrays. Traced values arrive as they are, and refuse to be lost."""
    shows = package in ("matplotlib", "mpl_toolkits") and name_of(g) in _ONLY_DRAWS

    def call(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = (values if shows else plain)((args, kwargs))
        with untraced():
            return g(*args, **kwargs)

    return call
