"""Notices random numbers drawn during a trace, which compiled code would repeat on every call."""

from __future__ import annotations

import pickle
import random
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from glassgrad.core.errors import TraceError, trace_error

# Code that uses one of these may make a generator of its own, with or without a seed.
_MAKES_GENERATOR = {
    "default_rng", "Generator", "RandomState", "SeedSequence", "PCG64", "MT19937", "Philox",
    "Random", "SystemRandom", "urandom", "secrets", "uuid4",
}  # fmt: skip
# SciPy and pandas draw from NumPy's global generator in methods of these names.
_USES_GLOBAL_GENERATOR = {"rvs", "sample", "resample"}


class Draws:
    """Watches only generators that the function can reach: other threads may be using the rest."""

    def __init__(self) -> None:
        #: No state can show such a draw. Only a second trace that differs from the first does.
        self.may_make_generator = False
        self._watched: dict[int, tuple[Any, str, bytes]] = {}

    def note_names(self, names: Iterable[Any]) -> None:
        names = set(names)
        self.may_make_generator |= bool(names & _MAKES_GENERATOR)
        if names & _USES_GLOBAL_GENERATOR:
            self.note(np.random.mtrand._rand, "np.random")

    def note(self, value: Any, label: str) -> bool:
        """Watch `value` if it is a generator, and say whether it is."""
        self.may_make_generator |= _is_maker(value)
        state = _state(value)
        if state is not None:
            self._watched.setdefault(id(value), (value, label, state))
        return state is not None

    def refuse_any(self) -> None:
        for generator, label, state in self._watched.values():
            if _state(generator) != state:
                raise draw_error(f"drew random numbers from `{label}`")


def draw_error(what: str) -> TraceError:
    return trace_error(
        f"The function {what} inside gg.jit, so every call would reuse the same ones.",
        "Draw them outside and pass them in: `compiled(params, rng.normal(size=n))`.",
    )


def _is_maker(value: Any) -> bool:
    is_named = isinstance(value, type) or type(value).__module__.startswith(("builtins", "_cython"))
    return isinstance(value, random.SystemRandom) or (
        is_named and getattr(value, "__name__", None) in _MAKES_GENERATOR
    )


def _state(value: Any) -> bytes | None:
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        return pickle.dumps(value.getstate())
    if "numpy.random" not in sys.modules:
        return None
    if isinstance(value, np.random.RandomState):
        return pickle.dumps(value.get_state(legacy=False))
    if isinstance(value, np.random.Generator):
        value = value.bit_generator
    if isinstance(value, np.random.BitGenerator):
        return pickle.dumps((value.state, getattr(value.seed_seq, "n_children_spawned", None)))
    return None
