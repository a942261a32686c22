"""Turns a program into machine code and calls it. docs/runtime.md has the map."""

from glassgrad.compiler.runtime.executable import Executable, load

__all__ = ["Executable", "load"]
