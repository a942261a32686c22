"""Gradients of plain NumPy code, compiled to native code and explained step by step."""

from glassgrad.core.errors import TraceError
from glassgrad.transforms.checkpoint import checkpoint
from glassgrad.transforms.gradients import grad, hvp, jvp, stop_gradient, value_and_grad, vjp
from glassgrad.transforms.jacobians import hessian, jacobian
from glassgrad.transforms.vmap import vmap

__all__ = [
    "TraceError",
    "checkpoint",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]
