"""Tells whose code something is, which decides how far `captured` looks into it."""

from __future__ import annotations

import enum
import functools
import os
import sys
import types
from typing import Any


class Author(enum.Enum):
    USER = enum.auto()
    INSTALLED = enum.auto()  # any other package, which may be the user's own
    NUMERICAL = enum.auto()  # NumPy, SciPy and pandas
    GLASSGRAD = enum.auto()
    PYTHON = enum.auto()  # the standard library, and the tools below


_PYTHON_FOLDER = os.path.dirname(os.__file__) + os.sep

# These show or test results. Their objects lead to everything in the process, and change all the
# time, yet nothing is computed from them except what a function reads by name.
_TOOLS = frozenset({
    "IPython", "ipykernel", "comm", "zmq", "debugpy", "pytest", "_pytest", "hypothesis", "loguru",
    "structlog", "tqdm", "rich", "matplotlib", "mpl_toolkits", "seaborn", "plotly", "wandb",
})  # fmt: skip


def author_of(thing: Any) -> tuple[Author, str]:
    """The author and top-level package of a function, module or class, or of an object's class."""
    if isinstance(thing, types.FunctionType):
        namespace = thing.__globals__  # `functools.wraps` makes `__module__` lie.
    elif isinstance(thing, types.ModuleType):
        namespace = vars(thing)
    else:
        kind = thing if isinstance(thing, type) else type(thing)
        name = kind.__module__
        if name == "types" and not hasattr(types, kind.__name__):
            return Author.USER, name  # as from `dataclasses.make_dataclass`
        namespace = getattr(sys.modules.get(name), "__dict__", {"__name__": name})
    return _author(str(namespace.get("__name__")), namespace.get("__file__"))


@functools.cache
def _author(module: str, file: str | None) -> tuple[Author, str]:
    package = module.partition(".")[0]
    if package == "glassgrad":
        return Author.GLASSGRAD, package
    if package in ("numpy", "scipy", "pandas"):
        return Author.NUMERICAL, package
    if file and ("site-packages" in file or "dist-packages" in file):
        return Author.PYTHON if package in _TOOLS else Author.INSTALLED, package
    if package in sys.stdlib_module_names and (not file or file.startswith(_PYTHON_FOLDER)):
        return Author.PYTHON, package
    return Author.USER, package
