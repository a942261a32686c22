"""Entry-by-entry functions that are not single ufuncs with one result."""

from __future__ import annotations

from typing import Any

import numpy as np

from glassgrad import ops
from glassgrad.core.dispatch import implements
from glassgrad.core.primitive import Array, dtype_of
from glassgrad.tracing import as_array, concrete, operand


@implements(np.where)
def where(condition: Any, *choices: Any) -> Array:
    condition = as_array(condition)
    if not choices:
        return np.nonzero(condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    chosen = condition if condition.dtype == bool else condition != 0
    return ops.where(chosen, *map(operand, choices))


@implements(np.clip)
def clip(
    a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Array:
    low, high = (a_min if min is None else min), (a_max if max is None else max)
    a = as_array(a)
    a = a if low is None else np.maximum(a, operand(low))
    return a if high is None else np.minimum(a, operand(high))


@implements(np.round, np.around)
def round(a: Array, decimals: int = 0) -> Array:
    decimals = concrete(decimals)
    if dtype_of(a).kind != "f":
        return a if decimals >= 0 else ops.cast_to(round(a * 1.0, decimals), a.dtype)
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        return np.rint(a / scale) * scale
    return np.rint(a * scale) / scale if decimals else np.rint(a)


@implements(np.divmod)
def divmod(x1: Any, x2: Any) -> tuple[Array, Array]:
    return np.floor_divide(x1, x2), np.remainder(x1, x2)


@implements(np.modf)
def modf(x: Array) -> tuple[Array, Array]:
    x = as_array(x) * 1.0
    fraction = np.fmod(np.where(np.isinf(x), np.copysign(0, np.sign(x)), x), 1)
    return fraction, np.trunc(x)


@implements(np.frexp)
def frexp(x: Array) -> tuple[Array, Array]:
    exponent = _exponent(x)
    return np.ldexp(x, -exponent), exponent


_exponent = ops.Opaque("exponent", lambda x: np.frexp(x)[1], stacks=True)


@implements(np.real, aliases=True)
def real(val: Array) -> Array:
    return val


@implements("conj", "conjugate", aliases=True)
def _conjugate(a: Array) -> Array:
    return a


@implements(np.imag)
def imag(val: Array) -> Array:
    return np.zeros(val.shape, val.dtype)[()]
