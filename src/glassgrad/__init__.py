"""Gradients of plain NumPy code, compiled to native code and explained step by step."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from glassgrad.core.errors import TraceError
from glassgrad.transforms.checkpoint import checkpoint
from glassgrad.transforms.custom_vjp import custom_vjp
from glassgrad.transforms.gradients import grad, hvp, jvp, stop_gradient, value_and_grad, vjp
from glassgrad.transforms.jacobians import hessian, jacobian
from glassgrad.transforms.jit import jit
from glassgrad.transforms.vmap import vmap

if TYPE_CHECKING:
    from glassgrad import mpi, nn, optim

__all__ = [
    "TraceError",
    "checkpoint",
    "custom_vjp",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jit",
    "jvp",
    "mpi",
    "nn",
    "optim",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]


def __getattr__(name: str) -> ModuleType:
    """`gg.nn`, `gg.optim` and `gg.mpi` load on first use, which keeps this import quick."""
    if name in ("mpi", "nn", "optim"):
        return importlib.import_module(f"glassgrad.{name}")
    raise AttributeError(f"module 'glassgrad' has no attribute {name!r}")
