"""The tracer and its tape: operators, views, writes and guards."""

# The tracer's module comes first, because it loads the others in the order they need.
from glassgrad.tracing.tracer import (  # isort: skip
    Tracer,
    apply,
    handle,
    is_active,
    is_traced,
    node_of,
    traced,
    value_of,
)
from glassgrad.tracing import operators
from glassgrad.tracing.conversions import concrete, python_number
from glassgrad.tracing.operands import as_array, holds_tracer, operand, promoted
from glassgrad.tracing.protocols import composite
from glassgrad.tracing.tape import Segment, Tape, current_tape, open_tape, untraced
from glassgrad.tracing.views import detached, reshaped, view

__all__ = [
    "Segment", "Tape", "Tracer", "apply", "as_array", "composite", "concrete", "current_tape",
    "detached", "handle", "holds_tracer", "is_active", "is_traced", "node_of", "open_tape",
    "operand", "operators", "promoted", "python_number", "reshaped", "traced", "untraced",
    "value_of", "view",
]  # fmt: skip
