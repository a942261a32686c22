"""Square Jacobians as constants, dense or sparse, and their inverses."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from glassgrad import ops
from glassgrad.autodiff.sparsity import TooDense
from glassgrad.core.values import Array
from glassgrad.ops import linalg
from glassgrad.ops.scipy_routines import sparse
from glassgrad.ops.scipy_routines.sparse import Pattern, System
from glassgrad.ops.structure import stack
from glassgrad.solvers.control import constant
from glassgrad.surface.scipy.sparse import algebra
from glassgrad.surface.scipy.sparse.algebra import Parts
from glassgrad.transforms import jacobians
from glassgrad.transforms.boundary import trace

#: Takes a vector, or several as columns.
Inverse = Callable[[Array], Array]


class Slopes(NamedTuple):
    """Without a pattern, the entries are the whole matrix. A pattern includes the diagonal."""

    pattern: Any
    entries: Array

    def scaled(self, by_row: Array, by_column: Array) -> Slopes:
        if self.pattern is None:
            return Slopes(None, by_row[:, None] * self.entries * by_column)
        factors = ops.gather(by_row, self.pattern.rows) * ops.gather(
            by_column, self.pattern.columns
        )
        return Slopes(self.pattern, self.entries * factors)

    def sizes(self, axis: int) -> Array:
        """The sums of the entries' sizes along an axis."""
        if self.pattern is None:
            return np.abs(self.entries).sum(axis)
        lines = self.pattern.rows if axis else self.pattern.columns
        return algebra.added_up(np.abs(self.entries), lines, self.pattern.shape[0])

    def diagonal(self) -> Array:
        if self.pattern is None:
            return np.diagonal(self.entries)
        return ops.gather(self.entries, np.flatnonzero(self.pattern.rows == self.pattern.columns))

    def with_unit_rows(self, chosen: Array) -> Slopes:
        if self.pattern is None:
            return Slopes(None, np.where(chosen[:, None], linalg.eye(self.entries), self.entries))
        rows, columns = self.pattern.rows, self.pattern.columns
        return Slopes(
            self.pattern, np.where(ops.gather(chosen, rows), rows == columns, self.entries)
        )

    def dense(self) -> Array:
        return self.entries if self.pattern is None else algebra.dense(Parts(*self))

    def inverse(self) -> Inverse:
        """Of a singular matrix, it gives numbers that are not finite."""
        a = self.entries
        if self.pattern is not None:
            return functools.partial(sparse.solve, a, system=System(self.pattern), transposed=False)
        if len(a) == 1:
            return lambda b: b / a[0, 0]
        is_regular = np.isfinite(linalg.slogdet(a)[1])
        inverse = linalg.inv(np.where(is_regular, a, linalg.eye(a)))
        return functools.partial(np.matmul, np.where(is_regular, inverse, np.nan))


def slopes_of(f: Callable[[Array], Array], x: Array, most_dense: int) -> tuple[Array, Slopes]:
    """f(x) and its Jacobian. That is sparse if it can be, for more unknowns than `most_dense`."""
    call, size = trace(f, (x,), {}, [0], refuses_losses=False), len(x)
    value = constant(call.outputs[0])
    if size > most_dense and not jacobians.has_regions(call):
        with contextlib.suppress(TooDense):
            if len(pattern := jacobians.sparsity(call)) < size**2 / 5:
                found = Parts(pattern, constant(jacobians.entries_at(pattern, call)))
                diagonal = Parts(
                    Pattern(np.arange(size), np.arange(size), pattern.shape), np.zeros(size)
                )
                return value, Slopes(*algebra.in_order(algebra.total(found, diagonal), 1))
    return value, Slopes(None, constant(jacobians.dense_blocks(call)[0][0]))


def stage_inverse(weights: Array, slopes: Sequence[Slopes]) -> Inverse:
    """The inverse of the matrix whose block (i, j) is δᵢⱼ I - weights[i, j] slopes[j]."""
    if any(x.pattern is None for x in slopes):
        blocks = np.transpose(stack([x.dense() for x in slopes]), (1, 0, 2))
        size = len(slopes) * len(blocks)
        matrix = np.eye(size) - (weights[:, None, :, None] * blocks).reshape(size, size)
        return functools.partial(np.matmul, linalg.inv(matrix))
    pattern, positions = _stage_pattern(*[x.pattern for x in slopes])
    terms = [-(weights[:, j, None] * x.entries).reshape(-1) for j, x in enumerate(slopes)]
    entries = np.concatenate([np.ones(pattern.shape[0]), *terms])
    return Slopes(pattern, algebra.added_up(entries, positions, len(pattern))).inverse()


@functools.lru_cache(maxsize=4)
def _stage_pattern(*patterns: Pattern) -> tuple[Pattern, np.ndarray]:
    size = patterns[0].shape[0]
    starts, whole = size * np.arange(len(patterns)), np.arange(size * len(patterns))
    rows = [(starts[:, None] + x.rows).ravel() for x in patterns]
    columns = [np.tile(at + x.columns, len(starts)) for at, x in zip(starts, patterns, strict=True)]
    places = np.concatenate([whole, *rows]), np.concatenate([whole, *columns])
    return Pattern(*places, (len(whole), len(whole))).in_order(1)
