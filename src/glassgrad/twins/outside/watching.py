"""Watches a call into a library for what its arguments do not show: files, the clock, output.

It also notes which of the library's code runs, for `settings`.
"""

from __future__ import annotations

import functools
import gc
import io
import os
import random
import re
import sys
import warnings
from types import FrameType, ModuleType
from typing import Any

from glassgrad.core.authors import PYTHON, installed_package
from glassgrad.tracing.speculation import NotARegion
from glassgrad.twins.blocks.state import Uncompilable, current
from glassgrad.twins.outside import generators
from glassgrad.twins.outside.settings import PASSED_OVER

_SYSTEM = frozenset(
    "time posix nt io _io _socket select sqlite3 _sqlite3 _ssl _posixsubprocess fcntl mmap".split()  # noqa: SIM905
)
NOW = frozenset({"now", "utcnow", "today"})
#: These may be called again, with no harm done.
_READS = NOW | frozenset(
    "open read read1 readinto readline readlines peek seek tell close readable "  # noqa: SIM905
    "seekable writable __enter__ __exit__ stat lstat fstat listdir scandir access readlink getcwd "
    "is_dir localeconv is_file urandom getrandom decode".split()
)
_HARMLESS = {"fspath", "getpid", "cpu_count", "sched_getaffinity", "uname", "text_encoding"}
_HARMLESS |= {"get_terminal_size", "isatty", "fileno"}
# What loads code or quotes it is no part of the function.
_HOUSEKEEPING = ("importlib", "linecache", "glassgrad.compiler", "threadpoolctl", "loky")
_DRAWS = ("random", "getrandbits")
_WRITING_MODE = re.compile(r"[wax][bt+]{0,2}|r[bt]?\+[bt]?")
_ENVIRONMENT = type(os.environ).__getitem__.__code__


class Watch:
    def __init__(self, module: str = "", states: generators.States | None = None) -> None:
        """Of Python's own code, only that in `module` is noted.

        `states` gains that of any other of Python's generators, just before it is drawn from.
        """
        self._states = states if states is not None else []
        self.has_warned = False
        self._module, self._ran = module, current().world.settings.ran
        #: Whether the call has read something that may be different next time.
        self.has_asked = self.has_read_environment = False
        self._is_in_block = current().tape.speculation is not None

    def __enter__(self) -> None:
        """A call that is about to change the world is stopped."""
        self._other, self._collects = sys.getprofile(), gc.isenabled()
        gc.disable()  # Its callbacks and finalisers may read the clock or close files.
        sys.setprofile(self._event)

    def __exit__(self, *_: object) -> None:
        # A profiler that is written in C cannot be put back by `setprofile`.
        resume = getattr(self._other, "enable", None)
        sys.setprofile(None if resume else self._other)
        if resume:
            resume()
        if self._collects:
            gc.enable()

    def _event(self, frame: FrameType, event: str, called: Any) -> None:
        if event == "c_call":
            self.note(called, frame)
            self.has_warned |= called is warnings.warn
            owner = getattr(called, "__self__", None)
            draws = isinstance(owner, random.Random) and called.__name__ in _DRAWS
            if draws and all(x is not owner for x, _ in self._states):
                self._states.append((owner, generators.state_of(owner)))
        elif frame.f_code is _ENVIRONMENT:
            self.has_read_environment = True
        elif event == "call" and id(code := frame.f_code) not in self._ran:
            namespace = frame.f_globals  # whose file is the package's even for code from `exec`
            if _is_noted(namespace.get("__file__")) or namespace.get("__name__") == self._module:
                self._ran[id(code)] = code, namespace

    def note(self, g: Any, frame: FrameType | None = None) -> None:
        module, name = system_call(g)
        if module and not _is_housekeeping(frame):
            # A block may never run, and to open a file may be to empty it.
            is_unsafe = name == "open" and (frame is None or self._is_in_block or _may_write(frame))
            if is_unsafe or (module != "time" and name not in _READS):
                stop = NotARegion if self._is_in_block else Uncompilable
                raise stop(f"it calls `{name}`, which cannot be rehearsed", "Do that outside it.")
            self.has_asked = True


@functools.cache
def _is_noted(file: str | None) -> bool:
    return (installed_package(str(file)) or PYTHON) not in PASSED_OVER


def system_call(g: Any) -> tuple[str | None, str]:
    """For a built-in function that reaches beyond the process, its module; and its name."""
    owner, name = getattr(g, "__self__", None), getattr(g, "__name__", "")
    if type(g) is not type(len) or name in _HARMLESS:
        return None, name
    if (
        g is print
        or g is input
        or name == "localeconv"
        or (name in NOW and isinstance(owner, type))
    ):
        return "builtins", name
    if isinstance(owner, (io.StringIO, io.BytesIO)) and owner not in (sys.stdout, sys.stderr):
        return None, name
    module = owner.__name__ if isinstance(owner, ModuleType) else type(owner).__module__
    return module if module in _SYSTEM else None, name


def _may_write(frame: FrameType) -> bool:
    """A profile hook is not shown the arguments of `open`, but its caller holds the mode."""
    words = [x for x in (*frame.f_locals.values(), *frame.f_code.co_consts) if type(x) is str]
    return any(map(_WRITING_MODE.fullmatch, words))


def _is_housekeeping(frame: FrameType | None) -> bool:
    while frame is not None and frame.f_code.co_name != "watched_call":
        if any(part in str(frame.f_globals.get("__name__")) for part in _HOUSEKEEPING):
            return True
        frame = frame.f_back
    return False
