"""Runs some code of the user's, or finds out whether it compiles, and leaves no sign of that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from glassgrad import ops
from glassgrad.core.source import others_run_users_code
from glassgrad.core.values import Array
from glassgrad.ops.regions import every_node
from glassgrad.tracing import regions, stores, traced, untraced
from glassgrad.tracing.speculation import NotARegion, Speculation, new_era
from glassgrad.twins.blocks.state import HasEffects, Retrace, Staging, Uncompilable
from glassgrad.twins.control import tracing as control
from glassgrad.twins.outside.world import Lessons


def rehearsed(run: Callable[[], Any], f: Any, arguments: Any) -> Any:
    """`run()`, which calls f. It raises ValueError before anything that could not be undone."""
    if others_run_users_code():
        raise ValueError("to undo a rehearsal could undo another thread's work")
    places, stores.thread.places = stores.thread.places, None
    try:
        return control.undone(run, f, arguments)
    except (Uncompilable, NotARegion, Retrace, SystemExit) as error:
        raise ValueError("the function cannot be rehearsed") from error
    finally:
        stores.thread.places = places


def compiles_whole(run: Callable[..., Any], outside: Any, values: Sequence[Array]) -> bool:
    """Whether `run(*values)` has no effect, needs no Python, and holds for any other values.

    `outside` lists the objects that it is given by other ways than its arguments.
    """

    def attempt(staging: Staging) -> bool:
        tape, staging.example = staging.tape, new_era()
        tape.compiling = True
        for each in outside:
            staging.world.reads.mark(each, "rule")
        given = [traced(x, tape) for x in values]
        try:
            with Speculation(tape) as block:
                run(*regions.inputs_like(block, given))
        except (NotARegion, Exception):
            return False
        is_foreign = any(
            isinstance(node.op, ops.Opaque) and not node.op.is_known
            for node in every_node(block.block.nodes)
        )
        return not (is_foreign or staging.has_left_out or staging.world.has_acted)

    places, stores.thread.places = stores.thread.places, None
    try:
        with untraced():
            return control.staged(attempt, False, Lessons())
    except (HasEffects, Uncompilable, Exception):
        return False
    finally:
        stores.thread.places = places
