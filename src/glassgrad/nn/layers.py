"""Layers. Each is a dataclass of arrays, so `grad`, `jit` and the optimisers see an ordinary tree.

A `seed` is a number, or a NumPy generator to share between the layers of one model.
"""

from __future__ import annotations

import itertools
import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from glassgrad import ops
from glassgrad.core.primitive import Array, shape_of
from glassgrad.nn.activations import BY_NAME, as_floats, sigmoid
from glassgrad.tracing import composite

STATIC = {"static": True}


def check_counts(least: int = 1, **counts: Any) -> None:
    for name, count in counts.items():
        if not isinstance(count, numbers.Integral) or int(count) < least:
            raise ValueError(f"{name} must be a whole number, at least {least}, not {count!r}.")


def initial_weights(shape: tuple[int, ...], seed: Any, dtype: DTypeLike) -> np.ndarray:
    """Glorot's uniform weights, which keep signals at about their size in both directions."""
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}.")
    limit = math.sqrt(6 / (math.prod(shape[:-2]) * (shape[-2] + shape[-1])))
    return np.random.default_rng(seed).uniform(-limit, limit, shape).astype(dtype)


def layer_input(layer: Any, x: Any, weight: Array, axes: Sequence[str] = ()) -> Array:
    """x in the weights' dtype, once it is known to have the shape (..., *axes, inputs)."""
    x, inputs = as_floats(x), weight.shape[-2]
    if x.ndim <= len(axes) or x.shape[-1] != inputs:
        expected = ", ".join(["...", *axes, str(inputs)])
        raise ValueError(
            f"This {type(layer).__name__} layer takes an array of shape ({expected}), but got "
            f"{x.shape}." + (" Add the last axis with x[..., None]." if inputs == 1 else "")
        )
    return ops.cast_to(x, weight.dtype)


@dataclass(init=False, eq=False)
class Linear:
    """`x @ weight + bias`, from shape (..., inputs) to (..., outputs)."""

    weight: Array
    bias: Array

    def __init__(self, inputs: int, outputs: int, *, seed: Any = 0, dtype: DTypeLike = float):
        check_counts(inputs=inputs, outputs=outputs)
        self.weight = initial_weights((inputs, outputs), seed, dtype)
        self.bias = np.zeros(outputs, dtype)

    def __call__(self, x: Any) -> Array:
        return layer_input(self, x, self.weight) @ self.weight + self.bias


@dataclass(init=False, eq=False)
class MLP:
    """Linear layers with an activation between them, and none after the last.

    `sizes` runs from the inputs to the outputs. `activation` is a function, or the name of one in
    gg.nn.
    """

    layers: list[Linear]
    activation: str | Callable[[Array], Array] = field(metadata=STATIC)

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str | Callable[[Array], Array] = "relu",
        *,
        seed: Any = 0,
        dtype: DTypeLike = float,
    ):
        if np.ndim(sizes) != 1 or len(sizes) < 2:
            raise ValueError(f"sizes runs from inputs to outputs, as in [3, 16, 1], not {sizes!r}.")
        if not callable(activation) and activation not in BY_NAME:
            raise ValueError(f"There is no activation {activation!r}. Use {', '.join(BY_NAME)}.")
        rng = np.random.default_rng(seed)
        self.layers = [Linear(*pair, seed=rng, dtype=dtype) for pair in itertools.pairwise(sizes)]
        self.activation = activation

    def __call__(self, x: Any) -> Array:
        activation = self.activation if callable(self.activation) else BY_NAME[self.activation]
        for layer in self.layers[:-1]:
            x = activation(layer(x))
        return self.layers[-1](x)


@dataclass(init=False, eq=False)
class GRU:
    """A gated recurrent unit. Each array holds the reset, update and candidate parts in turn."""

    input_weight: Array
    input_bias: Array
    state_weight: Array
    state_bias: Array

    def __init__(self, inputs: int, hidden: int, *, seed: Any = 0, dtype: DTypeLike = float):
        check_counts(inputs=inputs, hidden=hidden)
        rng = np.random.default_rng(seed)
        self.input_weight = initial_weights((inputs, 3 * hidden), rng, dtype)
        self.input_bias = np.zeros(3 * hidden, dtype)
        self.state_weight = initial_weights((hidden, 3 * hidden), rng, dtype)
        self.state_bias = np.zeros(3 * hidden, dtype)

    def __call__(self, x: Any, state: Any = None) -> Array:
        """The state after each step: from shape (..., steps, inputs) to (..., steps, hidden)."""
        x, n = layer_input(self, x, self.input_weight, ["steps"]), len(self.state_weight)
        if state is None:
            state = np.zeros((*x.shape[:-2], n), x.dtype)
        state, states = layer_input(self, state, self.state_weight), []
        # The inputs' share does not wait on the state, so one product serves all the steps.
        for from_input in np.moveaxis(x, -2, 0) @ self.input_weight + self.input_bias:
            from_state = state @ self.state_weight + self.state_bias
            reset = sigmoid(from_input[..., :n] + from_state[..., :n])
            keep = sigmoid(from_input[..., n : 2 * n] + from_state[..., n : 2 * n])
            candidate = np.tanh(from_input[..., 2 * n :] + reset * from_state[..., 2 * n :])
            state = candidate + keep * (state - candidate)
            states.append(state)
        return np.stack(states, axis=-2)


@composite
def dropout(x: Any, noise: Any, rate: float = 0.5) -> Array:
    """Zero the entries of x whose `noise` is below `rate`, and scale the rest to keep the mean.

    `noise` is uniform on [0, 1), as from `rng.random(x.shape)`. It is an argument because a draw
    inside compiled code would be the same on every call. Pass None when not training.
    """
    x = as_floats(x)
    if not 0 <= rate < 1:
        raise ValueError(f"dropout's rate must be at least 0 and below 1, not {rate}.")
    if noise is None:
        return x
    noise = as_floats(noise)
    if noise.ndim != x.ndim or np.broadcast_shapes(noise.shape, x.shape) != shape_of(x):
        raise ValueError(
            f"dropout(x, noise, rate) needs noise of x's shape {x.shape}, but got {noise.shape}. "
            "Pass rng.random(x.shape), or None when not training."
        )
    return np.where(noise < rate, 0, x * ops.cast_to(1 / (1 - rate), x.dtype))
