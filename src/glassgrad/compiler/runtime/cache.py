"""Keeps machine code on disk between processes.

The cache only ever saves time. Whatever goes wrong with it, the code is compiled again.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
import threading

SIZE_LIMIT = 256 * 2**20

# Each folder is held to its share of the limit, so that a write need not list the whole cache.
_FOLDERS = 64
_DIGEST_BYTES = hashlib.sha256().digest_size


def directory() -> str | None:
    """Where the cache is, or None if it is switched off."""
    chosen = os.environ.get("GLASSGRAD_CACHE_DIR")
    if chosen is not None:
        return os.path.expanduser(chosen) or None
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(usual)
    return os.path.join(base, "glassgrad") if os.path.isabs(base) else None


def key_for(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def read(key: str) -> bytes | None:
    path = _path(key)
    if path is None:
        return None
    try:
        with open(path, "rb") as file:
            digest, code = file.read(_DIGEST_BYTES), file.read()
    except OSError:
        return None
    if digest != _digest(key, code):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # Trimming removes what was used longest ago.
    return code


def write(key: str, code: bytes) -> None:
    path = _path(key)
    if path is None:
        return
    folder = os.path.dirname(path)
    unfinished = f"{path}.{os.getpid()}.{threading.get_ident()}"
    with contextlib.suppress(OSError):
        # What lies here gets executed, so nobody else may write to it.
        os.makedirs(folder, mode=0o700, exist_ok=True)
        with open(unfinished, "wb") as file:
            file.write(_digest(key, code) + code)
        os.replace(unfinished, path)
        _trim(folder)


def _path(key: str) -> str | None:
    root = directory()
    return root and os.path.join(root, f"code-{int(key[:2], 16) % _FOLDERS:02}", key)


def _digest(key: str, code: bytes) -> bytes:
    """Covers the key too, so that a sound file under another's name is refused as well."""
    return hashlib.sha256(key.encode() + code).digest()


def _trim(folder: str) -> None:
    with os.scandir(folder) as entries:
        files = [(entry.stat().st_mtime, entry.stat().st_size, entry.path) for entry in entries]
    room = SIZE_LIMIT // _FOLDERS
    for _, size, path in sorted(files, reverse=True):
        room -= size
        if room < 0:
            os.remove(path)
