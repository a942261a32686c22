"""Turns a user's error into a short message and exit status 2. Our own faults keep a traceback."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import NoReturn

from glassgrad.core.errors import InputError
from glassgrad.core.extras import MissingExtraError

BAD_INPUT = 2


def fail(message: str, status: int = BAD_INPUT) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    raise SystemExit(status)


@contextlib.contextmanager
def user_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, MissingExtraError) as error:
        fail(str(error))
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
