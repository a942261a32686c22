"""Training on several MPI ranks. Each works out the gradient for its share of every batch."""

from __future__ import annotations

import contextlib
import signal
import threading
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from glassgrad.core import tree
from glassgrad.core.primitive import Array
from glassgrad.mpi import ranks_of
from glassgrad.nn.descent import Batches, Descent
from glassgrad.transforms.jit import jit


class Team:
    """Keeps the ranks in step: they take the same steps, and stop at the same one."""

    def __init__(self, comm: Any, descent: Descent, batches: Batches) -> None:
        self.ranks, self.was_interrupted = ranks_of(comm), False
        rank, count, size = self.ranks.rank, self.ranks.size, batches.size
        checksum = zlib.crc32(repr((size, batches.rng.bit_generator.state)).encode())
        for array in (*descent.leaves, *batches.data):
            checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
        self.ranks.agree(checksum, "data, models or seeds, and fit needs the same on each")

        mine = slice(rank * size // count, (rank + 1) * size // count)
        share = (mine.stop - mine.start) / size
        if not share:  # there are more ranks than rows, and a mean of no rows would be NaN
            mine = slice(0, 1)
        gradient, update = descent.gradient, descent.update
        structure = tree.flatten(descent.model)[1]

        def weighted(leaves: list[Array], *batch: Any) -> tuple[Any, list[Array]]:
            value, gradients = gradient(leaves, *tree.map_leaves(lambda x: x[mine], batch))
            return share * np.sum(value), [share * g for g in tree.flatten(gradients)[0]]

        self._gradient = jit(weighted)
        self._update = jit(lambda leaves, sums: update(leaves, tree.unflatten(structure, sums)))

    def step(self, leaves: list[Array], *batch: Any) -> tuple[Any, list[Array]]:
        shares = *self._gradient(leaves, *batch), float(self.was_interrupted)
        value, gradients, interruptions = self.ranks.sum(shares)
        if interruptions:
            raise KeyboardInterrupt
        return value, self._update(leaves, gradients)

    def as_first_rank(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Machines may round differently, and must not disagree about when to stop."""

        def shared(*args: Any) -> Any:
            result = function(*args) if self.ranks.rank == 0 else None
            self.ranks.agree(0, "steps")
            return self.ranks.comm.bcast(result)

        return shared

    @contextlib.contextmanager
    def interrupted_together(self) -> Iterator[None]:
        """Hold Ctrl-C back until the next sum, where every rank hears of it."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        before = signal.signal(signal.SIGINT, lambda *_: setattr(self, "was_interrupted", True))
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, before)
