"""Distributions of vectors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import stats

from glassgrad import ops
from glassgrad.capture.arguments import floats, real, typed, unsupported
from glassgrad.capture.scipy_surface.stats.distribution import Distribution, either
from glassgrad.core.primitive import Array
from glassgrad.ops.scipy_routines.solvers import solve_triangular
from glassgrad.ops.special.common import gammaln
from glassgrad.ops.special.table import xlogy

_LOG_2_PI = math.log(2 * math.pi)
#: SciPy takes an eigenvalue below this share of the largest for zero.
_SINGULAR = 1e6 * np.finfo(float).eps


def _is_singular(cov: np.ndarray) -> np.ndarray:
    values = np.linalg.eigvalsh(np.asarray_chkfinite(cov))
    level = _SINGULAR * np.abs(values).max(axis=-1)
    if np.any(values[..., 0] < -level):
        raise ValueError("The covariance matrix must be symmetric positive semidefinite.")
    return values[..., 0] <= level


_singular = ops.Opaque("is_singular", _is_singular, stacks=True, register=False)


def _mean_and_root(mean: Any, cov: Any, allow_singular: bool) -> tuple[Array, Array]:
    """The mean as a vector, and the Cholesky factor of the covariance's lower triangle."""
    if isinstance(cov, stats.Covariance):
        cov = cov.covariance
    cov = typed(1 if cov is None else cov, float)
    mean = np.zeros(len(cov) if cov.ndim > 1 else 1) if mean is None else typed(mean, float)
    size = mean.size
    if size == 1:
        mean, cov = mean.reshape(1), cov.reshape(1, 1)
    if mean.ndim != 1 or cov.shape not in ((), (size,), (size, size)):
        raise ValueError(f"A mean of shape {mean.shape} cannot have a covariance of {cov.shape}.")
    if cov.ndim < 2:
        cov = np.where(np.eye(size, dtype=bool), cov, 0)
    if _singular(cov):
        if allow_singular:
            fix = "Add a small multiple of the identity to it."
            unsupported("multivariate_normal", "a singular covariance", fix)
        raise np.linalg.LinAlgError("The covariance matrix must be symmetric positive definite.")
    return mean, np.linalg.cholesky(cov)


def _log_normaliser(root: Array) -> Array:
    return len(root) * _LOG_2_PI / 2 + np.log(np.diagonal(root)).sum()


class MultivariateNormal:
    methods = ("logpdf", "pdf", "entropy")

    def parameters_of(self, frozen: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (frozen.mean, frozen.cov), {"allow_singular": frozen.allow_singular}

    def logpdf(self, x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Array:
        mean, root = _mean_and_root(mean, cov, allow_singular)
        x = typed(x, float)
        offsets = (x[:, None] if x.ndim == 1 == len(mean) else x) - mean
        if offsets.shape[-1] != len(mean):
            raise ValueError(f"Points of shape {x.shape} do not fit a mean of shape {mean.shape}.")
        white = solve_triangular(root, offsets.reshape(-1, len(mean)).T, lower=True)
        distances = np.square(white).sum(axis=0).reshape(offsets.shape[:-1])
        return np.squeeze(-distances / 2 - _log_normaliser(root))

    def pdf(self, *args: Any, **kwargs: Any) -> Array:
        return np.exp(self.logpdf(*args, **kwargs))

    def entropy(self, mean: Any = None, cov: Any = 1, *, allow_singular: bool = True) -> Array:
        _, root = _mean_and_root(mean, cov, allow_singular)
        return _log_normaliser(root) + len(root) / 2


class Dirichlet:
    methods = ("logpdf", "pdf")

    def parameters_of(self, frozen: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (frozen.alpha,), {}

    def logpdf(self, x: Any, alpha: Any) -> Array:
        """The components run along the first axis of x, and the last of them may be left out."""
        x, alpha = floats(x, alpha)
        if alpha.ndim != 1 or len(alpha) - x.shape[0] not in (0, 1):
            raise ValueError(f"x of shape {x.shape} does not fit alpha of shape {alpha.shape}.")
        if len(x) < len(alpha):
            x = np.concatenate([x, 1 - x.sum(axis=0, keepdims=True)])
        if np.any(alpha <= 0):
            raise ValueError("All parameters must be greater than 0")
        powers = alpha.reshape(-1, *[1] * (x.ndim - 1)) - 1
        if np.any((x < 0) | (x > 1) | ((x == 0) & (powers < 0))):
            raise ValueError(
                "Each entry of x must be in [0, 1], and above 0 if its alpha is below 1."
            )
        if np.any(np.abs(x.sum(axis=0) - 1) > 1e-9):
            raise ValueError(f"x must sum to 1 along its first axis, not to {x.sum(axis=0)}.")
        log_beta = gammaln(alpha).sum() - gammaln(alpha.sum())
        return np.squeeze(xlogy(powers, x).sum(axis=0) - log_beta)

    def pdf(self, x: Any, alpha: Any) -> Array:
        return np.exp(self.logpdf(x, alpha))


class Multinomial:
    methods = ("logpmf", "pmf")

    def parameters_of(self, frozen: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (frozen.n, frozen.p), {}

    def logpmf(self, x: Any, n: Any, p: Any) -> Array:
        given, n, p = typed(x, float), np.trunc(typed(n, float)), real(p)
        if given.ndim == 0 or given.shape[-1] != p.shape[-1]:
            raise ValueError(f"Counts of shape {given.shape} do not fit p of shape {p.shape}.")
        level, x, p = 10 * np.finfo(p.dtype).eps, np.trunc(given), typed(p, float)
        if np.any(np.abs(1 - p.sum(axis=-1)) > level):  # SciPy's answer then varies by version
            unsupported("multinomial", "chances that do not sum to 1", "Divide p by its sum.")
        log = gammaln(n + 1) + (xlogy(x, p) - gammaln(x + 1)).sum(axis=-1)
        is_impossible = np.any((x != given) | (x < 0), axis=-1) | (x.sum(axis=-1) != n)
        return either(is_impossible, -np.inf, log, np.all(p >= 0, axis=-1) & (n >= 0))

    def pmf(self, x: Any, n: Any, p: Any) -> Array:
        return np.exp(self.logpmf(x, n, p))


DISTRIBUTIONS: dict[str, Distribution] = {
    "multivariate_normal": MultivariateNormal(),
    "dirichlet": Dirichlet(),
    "multinomial": Multinomial(),
}
