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
