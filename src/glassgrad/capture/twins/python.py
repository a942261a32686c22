"""The built-ins and the standard library, where they would refuse a tracer or mistake it."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from glassgrad import ops
from glassgrad.capture.twins.access import each, get_attribute, set_attribute
from glassgrad.capture.twins.authors import users_method
from glassgrad.capture.twins.handles import TRACERS, any_tracer, note_store, plain, values
from glassgrad.capture.twins.libraries import scipy_call
from glassgrad.capture.twins.operators import OPERATORS
from glassgrad.core.extras import require
from glassgrad.core.primitive import Traced
from glassgrad.tracing import apply, as_array, is_traced, python_number, value_of
from glassgrad.tracing.protocols import in_group

Call = Callable[..., Any]

#: What runs in place of a function of Python's own.
REPLACEMENTS: dict[Any, Call] = {
    getattr(operator, f"__{name}__"): hook for name, hook in OPERATORS.items()
}


def replaces(original: Any) -> Callable[[Call], Call]:
    return lambda function: REPLACEMENTS.setdefault(original, function)


# Built-ins

REPLACEMENTS[abs] = OPERATORS["abs"]
REPLACEMENTS[setattr] = set_attribute


@replaces(float)
def _float(x: Any = 0.0, /) -> Any:
    if type(x) not in TRACERS:
        own = None if type(x) in (float, int, str) else users_method(type(x), "__float__")
        return float(x) if own is None else _float(own(x))
    number = float(x.value)  # with NumPy's error for an array
    if type(x.value) is float and is_traced(x):
        return x
    if not is_traced(x):
        return float(x)
    x = ops.cast_to(ops.reshape_to(x, ()), np.dtype(float))
    return apply(ops.identity, (x,), compute=lambda _: number)


@replaces(isinstance)
def _isinstance(x: Any, kinds: Any, /) -> bool:
    if type(x) in TRACERS and not (isinstance(kinds, type) and issubclass(kinds, Traced)):
        x = x.value
    return isinstance(x, kinds)


@replaces(type)
def _type(x: Any, /, *rest: Any, **kwargs: Any) -> Any:
    if len(rest) != 2:
        return type(value_of(x), *rest, **kwargs)
    module = sys._getframe(1).f_globals.get("__name__")
    return type(x, rest[0], {"__module__": module, **rest[1]}, **kwargs)


@replaces(hasattr)
def _hasattr(x: Any, name: str, /) -> bool:
    return hasattr(value_of(x), name)


@replaces(getattr)
def _getattr(x: Any, name: str, /, *default: Any) -> Any:
    try:
        return get_attribute(x, name) if type(x) not in TRACERS else getattr(x, name)
    except AttributeError:
        if not default:
            raise
        return default[0]


@replaces(sum)
def _sum(items: Any, /, start: Any = 0) -> Any:
    rest = iter(each(items))  # Each term is added before the next is made, as in Python.
    first = list(itertools.islice(rest, 1))
    items = itertools.chain(first, rest)
    if first and not any_tracer(first) and users_method(type(first[0]), "__add__"):
        return functools.reduce(OPERATORS["add"], items, start)
    return sum(items, start)


def extreme(choose: Call, *args: Any, **kwargs: Any) -> Any:
    """`min` or `max`. Compiled code selects the winner, so that a new winner needs no new trace."""
    if kwargs or not args:
        return choose(*args, **kwargs)
    items = list(args if len(args) > 1 else each(args[0]))
    is_compiling = any_tracer(items, lambda x: is_traced(x) and x.tape.compiling)
    kinds = {type(value_of(x)) for x in items} if is_compiling else {None}
    if not kinds <= {float, int, np.float64, np.float32, np.int64}:
        return choose(items)
    beats = operator.gt if choose is max else operator.lt
    return functools.reduce(lambda best, x: _select(beats(x, best), x, best), items)


def _select(condition: Any, a: Any, b: Any) -> Any:
    if not is_traced(condition):
        return a if condition else b
    kind = type(type(value_of(a))() + type(value_of(b))())
    return apply(ops.where, (condition, a, b), compute=lambda c, a, b: kind(a if c else b))


def storing(method: Any) -> Call:
    """A method such as `list.append`, which may keep a handle beyond the trace."""

    def call(*args: Any, **kwargs: Any) -> Any:
        note_store(method.__self__, None, (args, kwargs) if kwargs else args)
        return method(*args, **kwargs)

    return call


def logging_call(log: Call) -> Call:
    """Logging formats with `%`, later. It still names the user's line."""
    return lambda *args, stacklevel=1, **kwargs: log(
        *values(args), stacklevel=stacklevel + 1, **kwargs
    )


def on_real_arrays(g: Call) -> Call:
    return lambda *args, **kwargs: g(*plain(args), **plain(kwargs))


# The math module


def _one_operation(original: Call, ufunc: np.ufunc) -> Call:
    """math's own function gives the value, and so its own errors. The ufunc gives the rest."""
    op = ops.UFUNCS[ufunc]

    def call(*args: Any) -> Any:
        if TRACERS.isdisjoint(map(type, args)):
            return original(*args)
        return apply(op, [_double(x) for x in args], compute=original)

    return call


def _double(x: Any) -> Any:
    return x if type(value_of(x)) in (float, np.float64) else _float(x)


def formula(original: Call, compute: Call) -> Call:
    """A function of numbers, or of sequences of them, that `compute` writes in NumPy."""

    def call(*args: Any, **kwargs: Any) -> Any:
        args = tuple([list(x) if hasattr(x, "__next__") else x for x in args])
        if not any_tracer((args, kwargs), is_traced):
            return original(*plain(args), **kwargs)
        expected = original(*values(args), **values(kwargs))  # raises where Python would
        result = in_group(original.__name__, compute, args, kwargs)
        if isinstance(expected, bool):
            return bool(result)
        return python_number(result) if is_traced(result) else result

    return call


def _doubles(items: Any) -> Any:
    return ops.cast_to(as_array(items), np.dtype(float))


def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    with np.errstate(invalid="ignore"):
        tolerance = np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)
        return np.equal(a, b) | (np.isfinite(a - b) & (abs(a - b) <= tolerance))


def _special(name: str) -> Call:
    return lambda x: scipy_call(getattr(require("scipy.special", "all"), name))(_double(x))


_UFUNCS = {
    "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan, "atan2": np.arctan2,
    "asinh": np.arcsinh, "acosh": np.arccosh, "atanh": np.arctanh, "pow": np.power,
    **{
        name: getattr(np, name)
        for name in (
            "sqrt", "cbrt", "exp", "exp2", "expm1", "log2", "log10", "log1p", "sin", "cos", "tan",
            "sinh", "cosh", "tanh", "fabs", "copysign", "fmod", "degrees", "radians",
        )
    },
}  # fmt: skip
_FORMULAS: dict[str, Call] = {
    "hypot": lambda *sides: functools.reduce(np.hypot, map(_double, sides), 0.0),
    "dist": lambda p, q: functools.reduce(np.hypot, _doubles(p) - _doubles(q), 0.0),
    "fsum": lambda items: np.sum(_doubles(items)),
    "sumprod": lambda p, q: np.dot(as_array(p), as_array(q)),
    "fma": lambda x, y, z: _double(x) * _double(y) + _double(z),
    "ldexp": lambda x, exponent: np.ldexp(_double(x), exponent),
    "remainder": lambda x, y: _double(x) - np.rint(_double(x) / _double(y)) * _double(y),
    "isnan": np.isnan,
    "isinf": np.isinf,
    "isfinite": np.isfinite,
    "isclose": _isclose,
    "erf": _special("erf"),
    "erfc": _special("erfc"),
    "gamma": _special("gamma"),
    "lgamma": _special("gammaln"),
}
#: The statistics module works in exact fractions. It is seldom loaded, so these go by name.
STATISTICS: dict[str, Call] = {
    "mean": lambda data: np.mean(_doubles(data)),
    "fmean": lambda data, weights=None: np.average(_doubles(data), weights=weights),
    "geometric_mean": lambda data: np.exp(np.mean(np.log(_doubles(data)))),
    "variance": lambda data: np.var(_doubles(data), ddof=1),
    "pvariance": lambda data: np.var(_doubles(data)),
    "stdev": lambda data: np.std(_doubles(data), ddof=1),
    "pstdev": lambda data: np.std(_doubles(data)),
}

for _name, _ufunc in _UFUNCS.items():
    REPLACEMENTS[getattr(math, _name)] = _one_operation(getattr(math, _name), _ufunc)
for _name, _compute in _FORMULAS.items():
    if hasattr(math, _name):
        REPLACEMENTS[getattr(math, _name)] = formula(getattr(math, _name), _compute)

_natural_log = _one_operation(math.log, np.log)


@replaces(math.log)
def _log(*args: Any) -> Any:
    if len(args) == 2 and any_tracer(args):
        return _natural_log(args[0]) / _natural_log(args[1])
    return _natural_log(*args)


@replaces(math.modf)
def _modf(x: Any) -> tuple[Any, Any]:
    if not is_traced(x):
        return math.modf(x)
    whole = python_number(np.trunc(_double(x)))
    return _float(x) - whole, whole
