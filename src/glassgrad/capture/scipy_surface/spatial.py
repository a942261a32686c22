"""`scipy.spatial.distance`. As a norm does, a distance has slope 0 where it is 0."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import spatial
from scipy.spatial import distance

from glassgrad.capture.arguments import array, floats, one_of, typed, unsupported
from glassgrad.capture.norms import vector_norm
from glassgrad.capture.reductions import root_with_flat_corner
from glassgrad.core.dispatch import implements
from glassgrad.core.primitive import Array
from glassgrad.tracing import python_number


def _cosine(u: Array, v: Array) -> Array:
    u, v = [x / np.sqrt(np.square(x).sum(axis=-1, keepdims=True)) for x in (u, v)]
    return 1 - (u * v).sum(axis=-1)


def _minkowski(u: Array, v: Array, p: Any = 2) -> Array:
    if p <= 0:
        raise ValueError("p must be greater than 0")
    return vector_norm(u - v, axis=-1, ord=p)


#: Each measures along the last axis, and broadcasts over the others.
_METRICS: dict[str, Callable[..., Array]] = {
    "euclidean": lambda u, v: _minkowski(u, v),
    "sqeuclidean": lambda u, v: np.square(u - v).sum(axis=-1),
    "cityblock": lambda u, v: _minkowski(u, v, 1),
    "chebyshev": lambda u, v: _minkowski(u, v, np.inf),
    "minkowski": _minkowski,
    "cosine": _cosine,
    "correlation": lambda u, v: _cosine(*[x - x.mean(axis=-1, keepdims=True) for x in (u, v)]),
    "seuclidean": lambda u, v, V: root_with_flat_corner((np.square(u - v) / array(V)).sum(axis=-1)),
    "mahalanobis": lambda u, v, VI: root_with_flat_corner(((u - v) @ array(VI) * (u - v)).sum(-1)),
}


def _between(name: str, u: Array, v: Array, metric: Any, *args: Any, **options: Any) -> Array:
    one_of(name, "metric", metric, tuple(_METRICS))
    try:
        inspect.signature(_METRICS[metric]).bind(u, v, *args, **options)
    except TypeError as error:
        unsupported(name, f"metric={metric!r} with these arguments ({error})")
    return _METRICS[metric](u, v, *args, **options)


def _points(*sets: Any) -> list[Array]:
    found = [typed(points, float) for points in sets]
    if any(x.ndim != 2 or x.shape[1] != found[0].shape[1] for x in found):
        shapes = " and ".join(str(x.shape) for x in found)
        raise ValueError(f"Points must be the rows of 2-D arrays of one width, not {shapes}.")
    return found


@implements(distance.cdist)
def cdist(XA: Any, XB: Any, metric: Any = "euclidean", **options: Any) -> Array:
    a, b = _points(XA, XB)
    return _between("cdist", a[:, None], b, metric, **options)


@implements(spatial.distance_matrix)
def distance_matrix(x: Any, y: Any, p: Any = 2) -> Array:
    return cdist(x, y, "minkowski", p=p)


@implements(distance.pdist)
def pdist(X: Any, metric: Any = "euclidean", **options: Any) -> Array:
    [x] = _points(X)
    first, second = np.triu_indices(len(x), 1)
    return _between("pdist", x[first], x[second], metric, **options)


@implements(distance.squareform)
def squareform(X: Any, *, checks: bool = True) -> Array:
    x = array(X)
    if x.ndim == 2 and len(x) == x.shape[1]:
        if checks and (np.any(x != x.T) or np.any(np.diagonal(x) != 0)):
            raise ValueError("A distance matrix must be symmetric, with zeros on its diagonal.")
        return x[np.triu_indices(len(x), 1)]
    count = math.isqrt(2 * x.size) + 1
    if x.ndim != 1 or math.comb(count, 2) != x.size:
        raise ValueError(f"The shape {x.shape} is not a square's, or that of one entry per pair.")
    places = np.zeros((count, count), int)
    places[np.triu_indices(count, 1)] = np.arange(1, x.size + 1)
    return np.concatenate([np.zeros(1, x.dtype), x])[places + places.T]


def _of_two_vectors(metric: str) -> None:
    @implements(getattr(distance, metric))
    def measure(u: Any, v: Any, *args: Any, **options: Any) -> Array:
        u, v = floats(u, v)
        if u.ndim != 1 or v.ndim != 1:
            raise ValueError("Input vector should be 1-D.")
        result = _between(metric, u, v, metric, *args, **options)
        return python_number(result) if metric in ("euclidean", "minkowski") else result


for _metric in _METRICS:
    _of_two_vectors(_metric)
