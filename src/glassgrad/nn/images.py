"""Convolution and pooling, on arrays of shape (..., height, width, channels)."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from glassgrad.core.primitive import Array
from glassgrad.nn.activations import as_floats
from glassgrad.nn.layers import STATIC, check_counts, initial_weights, layer_input
from glassgrad.tracing import composite


@dataclass(init=False, eq=False)
class Conv2D:
    """Slides a `size` × `size` window over an image, with channels on the last axis.

    `weight` has shape (size, size, inputs, outputs) and, as in other libraries, is not flipped.
    `padding` is the number of zeros added on each side: `size // 2` keeps the image's size.
    """

    weight: Array
    bias: Array
    stride: int = field(metadata=STATIC)
    padding: int = field(metadata=STATIC)

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int,
        *,
        stride: int = 1,
        padding: int = 0,
        seed: Any = 0,
        dtype: DTypeLike = float,
    ):
        check_counts(inputs=inputs, outputs=outputs, size=size, stride=stride)
        check_counts(least=0, padding=padding)
        self.weight = initial_weights((size, size, inputs, outputs), seed, dtype)
        self.bias = np.zeros(outputs, dtype)
        self.stride, self.padding = int(stride), int(padding)

    def __call__(self, x: Any) -> Array:
        x = layer_input(self, x, self.weight, ["height", "width"])
        return conv2d(x, self.weight, self.stride, self.padding) + self.bias


@composite
def conv2d(x: Array, weight: Array, stride: int, padding: int) -> Array:
    if padding:
        x = np.pad(x, [(0, 0)] * (x.ndim - 3) + [(padding, padding)] * 2 + [(0, 0)])
    # With each window's pixels laid out as one row, the convolution is one matrix product.
    patches = np.concatenate(_windows(x, len(weight), stride), axis=-1)
    rows = patches.reshape(-1, patches.shape[-1]) @ weight.reshape(patches.shape[-1], -1)
    return rows.reshape(*patches.shape[:-1], weight.shape[-1])


@composite
def max_pool(x: Any, size: int = 2, stride: int | None = None) -> Array:
    """The largest value in each `size` × `size` window. By default windows do not overlap."""
    return np.max(np.stack(_windows(as_floats(x), size, stride)), axis=0)


@composite
def avg_pool(x: Any, size: int = 2, stride: int | None = None) -> Array:
    """The mean of each `size` × `size` window. By default windows do not overlap."""
    first, *others = _windows(as_floats(x), size, stride)
    return sum(others, first) / (1 + len(others))


def _windows(x: Array, size: int, stride: int | None) -> list[Array]:
    """For each place in the window, the image of the pixels that come under it."""
    stride = size if stride is None else stride
    check_counts(size=size, stride=stride)
    if x.ndim < 3 or min(x.shape[-3:-1]) < size:
        raise ValueError(
            f"A {size} × {size} window does not fit an array of shape {x.shape}. "
            "Images have the shape (..., height, width, channels)."
        )
    height, width = x.shape[-3] - size + 1, x.shape[-2] - size + 1
    return [
        x[..., top : top + height : stride, left : left + width : stride, :]
        for top in range(size)
        for left in range(size)
    ]
