"""Summaries of data."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special, stats

from glassgrad.capture.arguments import floats, plain, real
from glassgrad.core.dispatch import implements
from glassgrad.core.primitive import Array


@implements(stats.entropy)
def entropy(pk: Any, qk: Any = None, base: Any = None, axis: Any = 0) -> Array:
    weights = [real(pk)] if qk is None else np.broadcast_arrays(*floats(pk, qk))
    chances = [x / x.sum(axis=axis, keepdims=True) for x in weights]
    total = (special.entr if qk is None else special.rel_entr)(*chances).sum(axis=axis)
    return total if base is None else total / math.log(plain(base))


@implements(stats.zscore)
def zscore(a: Any, axis: Any = 0, ddof: int = 0) -> Array:
    a = real(a)
    return (a - a.mean(axis=axis, keepdims=True)) / a.std(axis=axis, ddof=ddof, keepdims=True)


@implements(stats.sem)
def sem(a: Any, axis: Any = 0, ddof: int = 1) -> Array:
    a = real(a)
    spread = a.std(axis=axis, ddof=ddof)
    return spread / math.sqrt(a.size / spread.size)


@implements(stats.gmean)
def gmean(a: Any, axis: Any = 0) -> Array:
    return np.exp(np.log(real(a)).mean(axis=axis))


def _standard_moment(a: Array, order: int, axis: Any) -> Array:
    """As in SciPy, it is NaN where the spread is no more than the mean's rounding."""
    centred = a - a.mean(axis=axis, keepdims=True)
    variance = np.square(centred).mean(axis=axis)
    is_flat = variance <= np.square(np.finfo(a.dtype).eps * a.mean(axis=axis))
    return (centred**order).mean(axis=axis) / np.where(is_flat, np.nan, variance) ** (order / 2)


@implements(stats.skew)
def skew(a: Any, axis: Any = 0) -> Array:
    return _standard_moment(real(a), 3, axis)


@implements(stats.kurtosis)
def kurtosis(a: Any, axis: Any = 0, fisher: bool = True) -> Array:
    return _standard_moment(real(a), 4, axis) - (3 if fisher else 0)
