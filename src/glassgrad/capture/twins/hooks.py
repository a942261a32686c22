"""Everything that a twin calls. `rewrite` shows where."""

from glassgrad.capture.twins.names import bind, listeners
from glassgrad.capture.twins.routing import route

__all__ = ["bind", "listeners", "route"]
