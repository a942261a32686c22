"""How names are matched, and how names and counts are written in messages."""

from __future__ import annotations

import difflib
import functools
import re
import unicodedata
from collections.abc import Callable, Sequence

#: Takes a line for the user to read.
Say = Callable[[str], None]


@functools.lru_cache(maxsize=2**14)
def loosely(name: str) -> str:
    """The same for "Body mass (g)" and "body_mass_g"."""
    return re.sub(r"[\s_.()-]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def nearest(name: str, names: Sequence[str]) -> str | None:
    known = {loosely(each): each for each in names}
    close = difflib.get_close_matches(loosely(name), known, n=1)
    found = close or [each for each in known if loosely(name) in each]
    return known[found[0]] if found else None


def quoted(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:39] + "…")


def listed(texts: Sequence[str], most: int = 5) -> str:
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quoted, texts[:most])) + more


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
