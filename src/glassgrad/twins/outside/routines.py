"""Tells the routines whose state nothing can show: a C library's globals, a Fortran module's.

NumPy's, SciPy's and Python's own compiled code is known. Any other may answer differently each
time, or change what it will answer, so it can neither be taken as constant nor be rehearsed.
"""

from __future__ import annotations

import sys
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from glassgrad.core.authors import LIBRARIES, PYTHON, class_member, package_of

FIX = "Make that call outside it, or in a `gg.custom_vjp` function if it changes nothing."
#: Their Python is a thin cover on compiled code with settings, files or other processes.
_ENGINES = {"torch", "jax", "jaxlib", "tensorflow", "h5py", "mpi4py"}
_FIXED = {"Get_rank", "Get_size"}


def has_hidden_state(g: Any) -> bool:
    g = g.__func__ if type(g) is MethodType else g
    kind = type(g)
    if isinstance(g, type):
        return package_of(g) in _ENGINES
    if kind is np.ufunc or not callable(g):
        return kind is np.ufunc and g.__name__.endswith("(vectorized)")  # from `np.frompyfunc`
    if kind.__name__ == "fortran":  # from f2py, which names no module
        name = getattr(g, "__name__", "").rpartition(" ")[2]
        modules = map(sys.modules.get, ("scipy.linalg._fblas", "scipy.linalg._flapack"))
        return not any(getattr(module, name, None) is g for module in modules)
    if any(base.__module__ == "_ctypes" for base in kind.__mro__):
        return True
    if kind is FunctionType or type(call := class_member(kind, "__call__")) is FunctionType:
        return package_of(g if kind is FunctionType else call) in _ENGINES
    if hasattr(g, "__wrapped__") or getattr(g, "__name__", "") in _FIXED:  # a cache, or Numba's
        return False
    package = package_of(_definition(g))
    return package in _ENGINES or not (package == PYTHON or package in LIBRARIES)


def is_shared_library(x: Any) -> bool:
    """It makes its routines only when they are asked for."""
    kind = type(x)
    return kind.__module__ == "_cffi_backend" or any(
        base.__name__ == "CDLL" for base in kind.__mro__
    )


def _definition(g: Any) -> Any:
    """The user's own class may have inherited a built-in method."""
    owner = g.__self__ if type(g) is BuiltinFunctionType else None
    if owner is None or isinstance(owner, ModuleType) or g.__module__:
        return g
    kinds = type(owner).__mro__ + (owner.__mro__ if isinstance(owner, type) else ())
    return next((kind for kind in reversed(kinds) if g.__name__ in vars(kind)), g)
