"""One step of training as one compiled program, and an epoch as a run of such steps."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from glassgrad import ops
from glassgrad.core import tree
from glassgrad.core.primitive import Array, dtype_of, float_dtype_of
from glassgrad.transforms.gradients import value_and_grad
from glassgrad.transforms.jit import jit

Batch = Sequence[Any]
Loss = Callable[..., Any]
Noise = Callable[[np.random.Generator, int], Any]

# Rows are gathered for many batches at once, which spreads NumPy's cost for a call.
_BYTES_AT_ONCE = 2**20
_MOST_BATCHES_AT_ONCE = 256


class Batches:
    """Equal batches in a new order every epoch.

    The last batch is filled up with rows from the first. Then one compiled program serves every
    step, and no step rests on a few leftover rows.
    """

    def __init__(self, data: Batch, size: int | None, seed: Any, noise: Noise | None) -> None:
        self.data, self.noise, self.rng = data, noise, np.random.default_rng(seed)
        self.rows = len(data[0])
        self.size = min(size or self.rows, self.rows)
        self.count = math.ceil(self.rows / self.size)

    def runs(self) -> Iterator[Sequence[Batch]]:
        """An epoch's batches, a few at a time."""
        for run in self._runs():
            if self.noise is not None:
                run = [(*batch, self.noise(self.rng, self.size)) for batch in run]
            yield run

    def _runs(self) -> Iterator[Sequence[Batch]]:
        if self.count == 1:
            yield [self.data]
            return
        order = np.resize(self.rng.permutation(self.rows), (self.count, self.size))
        batch_bytes = sum(array[: self.size].nbytes for array in self.data)
        length = min(1 + _BYTES_AT_ONCE // (batch_bytes + 1), _MOST_BATCHES_AT_ONCE)
        for start in range(0, self.count, length):
            rows = order[start : start + length]
            yield list(zip(*[array.take(rows, axis=0) for array in self.data], strict=True))


class Descent:
    """The model, the optimiser's state and the averaged model, as they move from step to step.

    Between steps they are one flat list of arrays. Rebuilding their dataclasses every time would
    cost as much as a small network's whole step.
    """

    def __init__(self, model: Any, loss: Loss, optimizer: Any, average: float) -> None:
        model = tree.map_leaves(_as_parameter, model)
        parts = model, optimizer.init(model), (model, np.float64(0)) if average else None
        self.leaves, structure = tree.flatten(parts)
        self.structure = structure

        def gradient(leaves: list[Array], *batch: Any) -> Any:
            return value_and_grad(loss)(tree.unflatten(structure, leaves)[0], *batch)

        def update(leaves: list[Array], gradients: Any) -> list[Array]:
            model, state, averaged = tree.unflatten(structure, leaves)
            model, state = optimizer.step(model, gradients, state)
            if averaged is not None:
                averaged = _moved_towards(model, averaged[0], averaged[1], average)
            return tree.flatten((model, state, averaged))[0]

        def step(leaves: list[Array], *batch: Any) -> tuple[Any, list[Array]]:
            value, gradients = gradient(leaves, *batch)
            return np.sum(value), update(leaves, gradients)

        self.gradient, self.update = gradient, update
        self.step: Callable[..., tuple[Any, list[Array]]] = jit(step)
        #: The leaves that the latest steps started from, with their batches.
        self.recent: tuple[Any, Any] = None, None

    def run(self, batches: Sequence[Batch]) -> float:
        """Take a step on each batch and sum the losses, or stop at one that is not finite."""
        total, step = 0.0, self.step
        for batch in batches:
            self.recent = self.recent[1], (self.leaves, batch)
            value, leaves = step(self.leaves, *batch)
            if not math.isfinite(value):
                return float(value)
            self.leaves = leaves
            total += float(value)
        return total

    @property
    def model(self) -> Any:
        """The model to judge and to keep: the average, if there is one."""
        model, _, averaged = tree.unflatten(self.structure, self.leaves)
        return model if averaged is None else averaged[0]

    @property
    def latest(self) -> Any:
        """The model as the last step left it, without averaging."""
        return tree.unflatten(self.structure, self.leaves)[0]

    def last_finite_call(self) -> tuple[Any, ...]:
        """The loss's arguments on the latest step whose parameters were still finite."""
        calls = [(tree.unflatten(self.structure, at[0])[0], *at[1]) for at in self.recent if at]
        return calls[-1] if is_finite(calls[-1][0]) else calls[0]


def is_finite(values: Any) -> bool:
    return all(np.isfinite(leaf).all() for leaf in tree.flatten(values)[0])


def _as_parameter(leaf: Any) -> Any:
    """A copy in the form that a step returns, so that the second step does not compile again."""
    dtype = bool if dtype_of(leaf).kind == "b" else float_dtype_of(leaf)
    return np.array(leaf, dtype, order="C")[()]


def _moved_towards(model: Any, averaged: Any, weight: Array, decay: float) -> tuple[Any, Array]:
    """A mean in which each earlier model counts `decay` times as much as the next."""
    weight = decay * weight + 1

    def move(old: Array, new: Array) -> Array:
        return new if new.dtype == bool else old + ops.cast_to(1 / weight, new.dtype) * (new - old)

    return tree.map_leaves(move, averaged, model), weight
