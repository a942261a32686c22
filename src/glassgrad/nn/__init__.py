"""Neural networks in plain NumPy: layers, activations, losses and a training loop."""

from glassgrad.nn.activations import (
    elu,
    gelu,
    leaky_relu,
    log_softmax,
    relu,
    sigmoid,
    silu,
    softmax,
    softplus,
    tanh,
)
from glassgrad.nn.images import Conv2D, avg_pool, max_pool
from glassgrad.nn.layers import GRU, MLP, Linear, dropout
from glassgrad.nn.losses import (
    binary_cross_entropy,
    cross_entropy,
    mean_absolute_error,
    mean_squared_error,
)
from glassgrad.nn.storage import load, save
from glassgrad.nn.training import fit

__all__ = [
    "GRU", "MLP", "Conv2D", "Linear", "avg_pool", "binary_cross_entropy", "cross_entropy",
    "dropout", "elu", "fit", "gelu", "leaky_relu", "load", "log_softmax", "max_pool",
    "mean_absolute_error", "mean_squared_error", "relu", "save", "sigmoid", "silu", "softmax",
    "softplus", "tanh",
]  # fmt: skip
