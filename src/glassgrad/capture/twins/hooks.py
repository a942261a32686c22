"""Everything that a twin calls. `rewrite` shows where."""

from glassgrad.capture.twins.access import (
    attribute_target,
    attributes,
    each,
    item,
    item_target,
    pattern_class,
)
from glassgrad.capture.twins.handles import fresh, note_variable
from glassgrad.capture.twins.names import bind, listeners
from glassgrad.capture.twins.operators import OPERATORS
from glassgrad.capture.twins.routing import route

__all__ = [
    "attribute_target", "attributes", "bind", "each", "fresh", "item", "item_target", "listeners",
    "note_variable", "pattern_class", "route",
]  # fmt: skip

globals().update(OPERATORS)
