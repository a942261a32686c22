"""Tells the user's code from a library's, by its file or by its function.

The user's code gets twins, and errors name its lines. A library's gets them only if it must.
"""

from __future__ import annotations

import functools
import os
import sys
import types
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

PYTHON = "python"


_HEAP, _CAN_CHANGE = 1 << 9, 1 << 9 | 1 << 8  # A class written in Python is not flagged immutable.


#: These show or test results. Their objects lead to everything, and nothing is computed from them.
TOOLS = frozenset({
    "IPython", "ipykernel", "comm", "zmq", "debugpy", "pytest", "_pytest", "hypothesis", "loguru",
    "structlog", "tqdm", "rich", "matplotlib", "mpl_toolkits", "seaborn", "plotly", "wandb",
})  # fmt: skip


#: Any other installed package may be the user's own model. These are large, and cannot be.
LIBRARIES = TOOLS | {
    "glassgrad", "numpy", "scipy", "pandas", "sklearn", "skimage", "statsmodels", "sympy", "mpmath",
    "astropy", "pint", "unyt", "xarray", "polars", "pyarrow", "h5py", "PIL", "torch", "jax",
    "tensorflow", "autograd", "numba", "llvmlite", "mpi4py", "joblib", "dask",
}  # fmt: skip


OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


PYTHON_FOLDER = os.path.dirname(os.__file__) + os.sep


def installed_package(filename: str) -> str | None:
    _, is_installed, rest = filename.rpartition(f"-packages{os.sep}")
    return rest.partition(os.sep)[0] if is_installed else None


class _LibraryFiles(dict[str, bool]):
    def __missing__(self, filename: str) -> bool:
        is_ours = filename.startswith(OUR_FOLDER)
        self[filename] = answer = is_ours or installed_package(filename) in LIBRARIES - TOOLS
        return answer


in_library = _LibraryFiles()


def is_users_code(code: CodeType) -> bool:
    return not in_library[code.co_filename]


def package_of(g: Any) -> str:
    """The top-level package that a callable's code is from; PYTHON for the standard library."""
    while type(g) is MethodType:
        g = g.__func__
    if type(g) is FunctionType:
        namespace = g.__globals__  # `functools.wraps` makes `__module__` lie
        return _package(str(namespace.get("__name__")), namespace.get("__file__"))
    name = module_of(g)
    return _package(name, getattr(sys.modules.get(name), "__file__", None))


def module_of(g: Any) -> str:
    if isinstance(g, ModuleType):
        return g.__name__
    is_built_in = type(g) is BuiltinFunctionType
    if is_built_in and not (g.__module__ or isinstance(g.__self__, ModuleType | None)):
        g = g.__self__
    owner = getattr(g, "__objclass__", g)
    return str(getattr(owner, "__module__", None) or type(owner).__module__)


@functools.cache
def _package(module: str, file: str | None) -> str:
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names:  # unless the user has a `signal.py` of their own
        is_installed = file is not None and "-packages" in file
        if file is None or (file.startswith(PYTHON_FOLDER) and not is_installed):
            return PYTHON
    return package


def is_users(function: Any) -> bool:
    """Whether this is a Python function that should run as a twin."""
    if type(function) is not FunctionType:
        return False
    package = package_of(function)
    if package == "glassgrad":  # whose loops over a sequence are to compile as loops
        return function.__globals__["__name__"] == "glassgrad.nn.recurrent"
    return _is_own(package) and not package.startswith("namedtuple_")


def _is_own(package: str) -> bool:
    return package != PYTHON and package not in LIBRARIES and package not in TOOLS


def is_users_module(module: Any) -> bool:
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return isinstance(module, ModuleType) and _is_own(_package(module.__name__, file))


def is_users_class(kind: type) -> bool:
    is_generated = kind.__module__ == "types" and not hasattr(types, kind.__name__)
    return is_changeable(kind) and (is_generated or _is_own(package_of(kind)))


def is_changeable(kind: type) -> bool:
    return kind.__flags__ & _CAN_CHANGE == _HEAP


def is_wholly_users(kind: type) -> bool:
    """Whether all its methods are the user's."""
    bases = [x for x in kind.__mro__[:-1] if x.__module__ not in ("typing", "abc")]
    return all(map(is_users_class, bases))


def is_followable(function: Any) -> bool:
    """Whether this is a library's Python function. pandas is served by `tables` instead."""
    if type(function) is not FunctionType:
        return False
    package = package_of(function)
    if package == PYTHON:  # a decorator
        return "__wrapped__" in function.__dict__
    return package in LIBRARIES and package not in TOOLS and package not in ("glassgrad", "pandas")


def is_librarys(x: Any) -> bool:
    return is_librarys_class(type(x))


def is_librarys_class(kind: type) -> bool:
    package = package_of(kind)
    return package in LIBRARIES and package != "glassgrad"


def class_member(kind: type, name: str) -> Any:
    for owner in kind.__mro__:
        if name in (members := owner.__dict__):
            return members[name]
    return None
