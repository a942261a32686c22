"""The state of a random number generator, so that a draw can be noticed and taken back."""

from __future__ import annotations

import random
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

#: Generators, each with a state.
States = list[tuple[Any, Any]]


def is_generator(x: Any) -> bool:
    if isinstance(x, random.Random):
        return True
    kinds = ("Generator", "RandomState", "BitGenerator")
    module = sys.modules.get("numpy.random")
    return module is not None and isinstance(x, tuple([getattr(module, kind) for kind in kinds]))


def global_ones() -> list[Any]:
    return [random.random.__self__, np.random.random.__self__]  # type: ignore[attr-defined]


def _bits(generator: Any) -> Any:
    return getattr(generator, "bit_generator", generator)


def state_of(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return None if isinstance(generator, random.SystemRandom) else generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    bits = _bits(generator)
    return {"bits": bits.state, "spawned": getattr(bits.seed_seq, "n_children_spawned", None)}


def states_of(generators: Iterable[Any]) -> States:
    return [(each, state_of(each)) for each in generators]


def changed(states: States) -> States:
    return [(each, state) for each, state in states if not _are_equal(state_of(each), state)]


def _are_equal(a: Any, b: Any) -> bool:
    if isinstance(a, dict):
        return all(_are_equal(a[key], b[key]) for key in a)
    return np.array_equal(a, b) if isinstance(a, np.ndarray) else a == b


def restore(states: States) -> None:
    for generator, state in reversed(states):
        if isinstance(generator, np.random.RandomState):
            generator.set_state(state)
        elif not isinstance(generator, random.Random):
            bits = _bits(generator)
            bits.state, seeds = state["bits"], bits.seed_seq
            if state["spawned"] != getattr(seeds, "n_children_spawned", None):  # which is read-only
                seeds.__init__(**seeds.state | {"n_children_spawned": state["spawned"]})
        elif state is not None:
            generator.setstate(state)
