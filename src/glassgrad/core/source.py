"""Finds the line of the user's code that is running."""

from __future__ import annotations

import linecache
import sys
import threading
import traceback
import warnings
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType
from typing import NamedTuple

from glassgrad.core.authors import OUR_FOLDER, PYTHON_FOLDER, TOOLS, in_library, installed_package

#: A code object and the offset of an instruction in it. Noting this is cheaper than a line number.
Site = tuple[CodeType, int]


class Location(NamedTuple):
    filename: str
    lineno: int

    @property
    def text(self) -> str:
        if self.filename == "<string>":  # Python 3.13.0 would give any `eval` the lines of `-c`.
            return ""
        return linecache.getline(self.filename, self.lineno).strip()

    def __str__(self) -> str:
        return f"{self.filename}:{self.lineno}"


def user_site(skip: int = 1) -> Site | None:
    """The innermost running instruction outside glassgrad and the large libraries.

    The caller may `skip` frames that it knows to be ours.
    """
    frame: FrameType | None = sys._getframe(skip)
    while frame is not None:
        code = frame.f_code
        if not in_library[code.co_filename]:
            return code, frame.f_lasti
        frame = frame.f_back
    return None


def caller() -> tuple[int, int]:
    """A key for the innermost running instruction outside glassgrad."""
    frame = sys._getframe(3)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(OUR_FOLDER):
        frame = frame.f_back
    return id(frame.f_code), frame.f_lasti


def frames_in_trace() -> Iterator[FrameType]:
    """Those of the function being traced and of what it has called, innermost first."""
    for frame, _ in running():
        if frame.f_code.co_name == "call_traced":
            return
        if not frame.f_code.co_filename.startswith(OUR_FOLDER):
            yield frame


def user_frame() -> FrameType | None:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and in_library[frame.f_code.co_filename]:
        frame = frame.f_back
    return frame


def blame(frames: Iterable[tuple[FrameType, int]]) -> tuple[Site | None, Site | None]:
    """Of frames and their offsets, innermost first: the user's own, and a package's inside it."""
    outermost = in_package = None
    for frame, offset in frames:
        code, filename = frame.f_code, frame.f_code.co_filename
        package = installed_package(filename)
        if package in TOOLS or filename.startswith(OUR_FOLDER):
            continue
        owner = installed_package(str(frame.f_globals.get("__file__")))  # of code from `exec`
        if package is None and owner is None and not filename.startswith(PYTHON_FOLDER):
            return (code, offset), in_package
        if package is not None:
            outermost, in_package = (code, offset), in_package or (code, offset)
    return outermost, None if outermost == in_package else in_package


def running() -> Iterator[tuple[FrameType, int]]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame, frame.f_lasti
        frame = frame.f_back


def others_run_users_code() -> bool:
    """Whether another thread does. A notebook's own threads run only what is installed."""
    frames = [x for thread, x in sys._current_frames().items() if thread != threading.get_ident()]
    files = {x.f_code.co_filename for top in frames for x, _ in traceback.walk_stack(top)}
    return any(
        not (installed_package(file) or file.startswith((PYTHON_FOLDER, OUR_FOLDER, "<frozen")))
        for file in files
    )


def warn(message: str) -> None:
    """On the user's line."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and in_library[frame.f_code.co_filename]:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)


def locate(site: Site | None) -> Location | None:
    if site is None:
        return None
    code, offset = site
    line = next((line for start, end, line in code.co_lines() if start <= offset < end), None)
    return Location(code.co_filename, line or code.co_firstlineno)
