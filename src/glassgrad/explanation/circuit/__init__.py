"""The circuit figure: gates left to right, values above the wires and gradients in red."""

from glassgrad.explanation.circuit.drawing import figure, tag

__all__ = ["figure", "tag"]
