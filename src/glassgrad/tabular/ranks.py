"""One process, or the ranks of an MPI job, of which only the first speaks and writes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from glassgrad.core.errors import InputError
from glassgrad.core.extras import MissingExtraError
from glassgrad.mpi import ranks_of
from glassgrad.tabular.words import Say


class Job:
    def __init__(self, uses_mpi: bool) -> None:
        self._ranks = ranks_of() if uses_mpi else None
        self.comm: Any = self._ranks.given if self._ranks else None
        self.is_first = self._ranks is None or self._ranks.rank == 0

    def on_first_rank(self, say: Say) -> Say:
        return say if self.is_first else lambda line: None

    @contextlib.contextmanager
    def failing_together(self) -> Iterator[None]:
        """Bad input on any rank ends them all, with one message."""
        if self._ranks is None:
            yield
            return
        mine: BaseException | None = None
        try:
            yield
        except (InputError, MissingExtraError, OSError, KeyboardInterrupt) as error:
            mine = error
        self._ranks.agree(0, "steps")
        has_failed = self._ranks.comm.allgather(mine is not None)
        if any(has_failed):
            raise mine if mine and has_failed.index(True) == self._ranks.rank else SystemExit(2)
