"""Sets the memory managers for a burst of short-lived objects and arrays."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator

import numpy as np


@contextlib.contextmanager
def set_for_tracing() -> Iterator[None]:
    # glibc keeps up to twice the largest block that it has seen freed, for blocks under 32 MB.
    # Showing it one, untouched, spares this trace and every call the faults of returned memory.
    np.empty(31 * 2**20, np.uint8)
    # A trace is over too soon to repay huge pages, which can take milliseconds each to find.
    set_huge_pages = np._core.multiarray._set_madvise_hugepage  # type: ignore[attr-defined]
    had_huge_pages = set_huge_pages(False)
    # A long trace makes millions of objects, which would set off many futile collections.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if had_huge_pages:
            set_huge_pages(True)
        if was_collecting:
            gc.enable()
