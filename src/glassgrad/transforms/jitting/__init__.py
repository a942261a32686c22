"""The parts of `gg.jit`. docs/runtime.md has the map."""
