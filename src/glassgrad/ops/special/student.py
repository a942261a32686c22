"""Student's t distribution function and its inverse."""

from __future__ import annotations

import numpy as np
from scipy import special

from glassgrad.core.primitive import Array
from glassgrad.ops.special.incomplete import beta_slope
from glassgrad.ops.special.kind import Special
from glassgrad.ops.special.table import poch


def log_density(df: Array, t: Array) -> Array:
    return np.log(poch(df / 2, 0.5)) - np.log(np.pi * df) / 2 - (df + 1) / 2 * np.log1p(t * t / df)


def _by_freedom(df: Array, t: Array) -> Array:
    """The mass beyond ±t is betainc(df / 2, 1 / 2, df / (df + t²)), and df enters it twice."""
    spread = df + t * t
    by_shape = np.where(
        t * t < df,
        -beta_slope(1)(0.5, df / 2, t * t / spread),
        beta_slope(0)(df / 2, 0.5, df / spread),
    )
    return -np.sign(t) * by_shape / 4 - t / (2 * df) * np.exp(log_density(df, t))


stdtr = Special(
    special.stdtr, lambda x, y: _by_freedom(x, y), lambda x, y: np.exp(log_density(x, y))
)
stdtrit = Special(
    special.stdtrit,
    lambda x, out: -_by_freedom(x, out) * np.exp(-log_density(x, out)),
    lambda x, out: np.exp(-log_density(x, out)),
)
