"""Compares arrays by their bits, so that a NaN equals itself and 0 differs from -0."""

from __future__ import annotations

import numpy as np


def same_bits(a: np.ndarray, b: np.ndarray) -> bool:
    """The shapes broadcast. Equal long doubles may still differ, in their padding."""
    bits = f"u{a.itemsize}" if a.itemsize <= 8 else f"V{a.itemsize}"
    return a.dtype == b.dtype and bool((a.view(bits) == b.view(bits)).all())
