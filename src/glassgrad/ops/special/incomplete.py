"""The incomplete gamma and beta functions, which are most distributions' cdfs, and their inverses.

The slope in x is the density. The slopes in the shapes have no closed form, so we run the
functions' own series and continued fractions on dual numbers.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from scipy import special

from glassgrad.core.primitive import Array
from glassgrad.ops.special.common import gammaln
from glassgrad.ops.special.duals import exp, log_gamma, parts, variables
from glassgrad.ops.special.kind import Special
from glassgrad.ops.special.table import betaln, xlog1py, xlogy

#: Enough for shapes up to about 10⁷. Beyond, the slope in a shape is NaN.
_MAX_TERMS = 30_000


def _limit(estimates: Iterable[Any]) -> Any:
    """Where the estimates and all their derivatives settle, or NaN."""
    before, moving = None, np.True_
    for estimate in itertools.islice(estimates, 0, _MAX_TERMS, 4):
        now = np.array(np.broadcast_arrays(*parts(estimate)))
        if before is not None:
            moving = moving & (np.abs(now - before) > 1e-14 * np.abs(now) + 1e-17 * np.abs(now[0]))
            if not moving.any():
                break
        before = now
    return estimate * np.where(moving.any(axis=0), np.nan, 1)


def _fraction(first: Any, terms: Iterable[tuple[Any, Any]]) -> Iterator[Any]:
    """Estimates of 1 / (first + a₁ / (b₁ + a₂ / (b₂ + ...))), by Steed's method."""
    total = change = ratio = 1 / first
    for a, b in terms:
        yield total
        previous, ratio = ratio, 1 / (b + a * ratio)
        change = -1 * change * a * previous * ratio
        total = total + change


def _gamma_kernel(a: Any, x: Array) -> Any:
    return exp(a * np.log(x) - x - log_gamma(a))


def _beta_kernel(a: Any, b: Any, log_x: Array, log_rest: Array) -> Any:
    return exp(a * log_x + b * log_rest + log_gamma(a + b) - log_gamma(a) - log_gamma(b))


def _gamma_left(a: Any, x: Array) -> Any:
    terms = itertools.accumulate(
        itertools.count(1), lambda t, k: t * x / (a + k), initial=1 + 0 * a
    )
    # The first term's 1 / a goes into Γ(a + 1), where it cannot cancel as a nears 0.
    return _gamma_kernel(a + 1, x) / x * _limit(itertools.accumulate(terms))


def _gamma_right(a: Any, x: Array) -> Any:
    terms = ((k * (a - k), x + (2 * k + 1) - a) for k in itertools.count(1))
    return -1 * _gamma_kernel(a, x) * _limit(_fraction(x + 1 - a, terms))


def _beta_tail(a: Any, b: Any, x: Array, log_x: Array, log_rest: Array) -> Any:
    def terms() -> Iterator[tuple[Any, int]]:
        for k in itertools.count(1):
            middle = a + (2 * k - 1)
            yield (1 - k - a) * (a + b + (k - 1)) * x / ((middle - 1) * middle), 1
            yield k * (b - k) * x / (middle * (middle + 1)), 1

    return _beta_kernel(a, b, log_x, log_rest) / a * _limit(_fraction(1.0, terms()))


def _beta_left(a: Any, b: Any, x: Array) -> Any:
    return _beta_tail(a, b, x, np.log(x), np.log1p(-x))


def _beta_right(a: Any, b: Any, x: Array) -> Any:
    return -1 * _beta_tail(b, a, 1 - x, np.log1p(-x), np.log(x))


@np.errstate(all="ignore")
def _by_shapes(along: tuple[int, ...], *args: np.ndarray) -> np.ndarray:
    """Each side of the middle has an expansion for its own tail. The right one is negated."""
    *shapes, x = np.broadcast_arrays(*[np.asarray(arg, float) for arg in args])
    tails: tuple[Callable[..., Any], ...]
    if len(shapes) == 1:
        tails, middle, end = (_gamma_left, _gamma_right), shapes[0] + 1, np.inf
    else:
        tails, middle, end = (_beta_left, _beta_right), (shapes[0] + 1) / (sum(shapes) + 2), 1
    valid = np.min(shapes, axis=0) > 0
    result = np.where(valid & ((x == 0) | (x == end)), 0, np.nan)
    for tail, side in zip(tails, (x < middle, x >= middle), strict=True):
        if (at := side & valid & (x > 0) & (x < end)).any():
            result[at] = parts(tail(*variables([shape[at] for shape in shapes], along), x[at]))[-1]
    return result.astype(np.result_type(*args))[()]


@functools.cache
def _gamma_slope(order: int) -> Special:
    """gammainc, differentiated `order` times in its shape."""
    along = (0,) * order
    return Special(
        functools.partial(_by_shapes, along),
        lambda x, y: _gamma_slope(order + 1)(x, y),
        lambda x, y: parts(_gamma_kernel(variables([x], along)[0], y))[-1] / y,
        name="gammainc_by_" + "a" * order,
    )


@functools.cache
def beta_slope(*along: int) -> Special:
    """betainc, differentiated in the shapes at these positions."""

    def by_x(x: Array, y: Array, z: Array) -> Array:
        a, b = variables([x, y], along)
        kernel = _beta_kernel(a, b, np.log(z), np.log1p(-z))
        return parts(kernel)[-1] / (z * (1 - z))

    return Special(
        functools.partial(_by_shapes, along),
        lambda x, y, z: beta_slope(*along, 0)(x, y, z),
        lambda x, y, z: beta_slope(*along, 1)(x, y, z),
        by_x,
        name="betainc_by_" + "".join("ab"[at] for at in along),
    )


def log_gamma_density(a: Array, x: Array) -> Array:
    return xlogy(a - 1, x) - x - gammaln(a)


def log_beta_density(a: Array, b: Array, x: Array) -> Array:
    return xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b)


def _gamma_pair(integral: np.ufunc, inverse: np.ufunc, sign: int) -> tuple[Special, Special]:
    return Special(
        integral,
        lambda x, y: sign * _gamma_slope(1)(x, y),
        lambda x, y: sign * np.exp(log_gamma_density(x, y)),
    ), Special(
        inverse,
        lambda x, out: -_gamma_slope(1)(x, out) * np.exp(-log_gamma_density(x, out)),
        lambda x, out: sign * np.exp(-log_gamma_density(x, out)),
    )


def _beta_pair(integral: np.ufunc, inverse: np.ufunc, sign: int) -> tuple[Special, Special]:
    return Special(
        integral,
        lambda x, y, z: sign * beta_slope(0)(x, y, z),
        lambda x, y, z: sign * beta_slope(1)(x, y, z),
        lambda x, y, z: sign * np.exp(log_beta_density(x, y, z)),
    ), Special(
        inverse,
        lambda x, y, out: -beta_slope(0)(x, y, out) * np.exp(-log_beta_density(x, y, out)),
        lambda x, y, out: -beta_slope(1)(x, y, out) * np.exp(-log_beta_density(x, y, out)),
        lambda x, y, out: sign * np.exp(-log_beta_density(x, y, out)),
    )


gammainc, gammaincinv = _gamma_pair(special.gammainc, special.gammaincinv, 1)
gammaincc, gammainccinv = _gamma_pair(special.gammaincc, special.gammainccinv, -1)
betainc, betaincinv = _beta_pair(special.betainc, special.betaincinv, 1)
betaincc, betainccinv = _beta_pair(special.betaincc, special.betainccinv, -1)
