"""Measures a model between epochs."""

from __future__ import annotations

import contextlib
import functools
import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from glassgrad.nn.descent import Batch, Loss
from glassgrad.transforms.jit import jit

ROWS_AT_ONCE = 2048
# The limit on BLAS is the whole process's, so two threads could each restore the other's.
_LIMITING = threading.RLock()


class Verdict(NamedTuple):
    loss: float
    score: float = math.nan

    def beats(self, other: Verdict) -> bool:
        """The higher score wins, and the lower loss settles a tie."""
        if self.score > other.score or self.score < other.score:  # neither holds for a NaN
            return self.score > other.score and math.isfinite(self.loss)
        return self.loss < other.loss or (math.isnan(other.loss) and math.isfinite(self.loss))


@functools.cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS's threads go on spinning after a product, and take the cores from compiled steps."""
    with _LIMITING, _libraries().limit(limits=1, user_api="blas"):
        yield


@dataclass
class Judge:
    loss: Loss
    score: Callable[..., float] | None
    data: Batch
    rows_at_once: int = ROWS_AT_ONCE
    #: What the loss gets in place of its noise, if it takes any.
    no_noise: tuple[None, ...] = ()

    def __post_init__(self) -> None:
        # The score is not compiled, since it may call any library, or print and log.
        self._compiled, self._is_first = jit(self.loss), True

    @one_blas_thread()
    def verdict(self, model: Any) -> Verdict:
        # Most runs without validation rows ask only once, which would not repay compiling.
        loss, self._is_first = self.loss if self._is_first else self._compiled, False
        total, rows = 0.0, len(self.data[0])
        for start in range(0, rows, self.rows_at_once):
            # Copies, so that a loss which writes to its arguments cannot change the data.
            part = [array[start : start + self.rows_at_once].copy() for array in self.data]
            total += float(np.sum(loss(model, *part, *self.no_noise))) * len(part[0]) / rows
        return Verdict(total, float(self.score(model, *self.data)) if self.score else math.nan)
