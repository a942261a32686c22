"""Finds the turns of the user's loops in a trace, which has unrolled them.

Nothing is fused across the border between two steps. So every turn of a loop is cut into the same
kernels, each is compiled once, and compile time follows the program's text, not its trip count.
A wrong border costs some speed but never changes a result.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from glassgrad.core.node import Group, Node

#: Shorter loops, such as one over a network's layers, gain more from fusion than from sharing.
MIN_TURNS = 16
#: Turns of a scalar loop are joined up to this many nodes, so that values stay in registers.
SCALAR_STEP = 64

Visit = tuple[Hashable, list[Node]]


def split_into_steps(nodes: Sequence[Node]) -> Iterator[list[Node]]:
    joined: list[Node] = []
    for turn in _turns(list(_visits(nodes))):
        # Joining turns that branch would give a kernel for every sequence of branches.
        if any(node.shape or node.op.name == "guard" for node in turn):
            yield from (step for step in (joined, turn) if step)
            joined = []
        else:
            joined += turn
            if len(joined) >= SCALAR_STEP:
                yield joined
                joined = []
    yield joined


def _turns(visits: list[Visit]) -> Iterator[list[Node]]:
    """A turn starts whenever the first instruction of the current loop runs again."""
    remaining = Counter(place for place, _ in visits)
    in_loop = {place for place, count in remaining.items() if count >= MIN_TURNS}
    first: Hashable = None
    seen: dict[Hashable, int] = {}
    known: set[Hashable] = set()
    turn: list[Node] = []
    for place, nodes in visits:
        if place in in_loop:
            next_loop = not remaining[first] and place not in known
            inner_loop = seen.get(place, 0) >= MIN_TURNS // 2
            if place == first or next_loop or inner_loop:
                yield turn
                first, turn, seen = place, [], {}
            seen[place] = seen.get(place, 0) + 1
            remaining[place] -= 1
            known.add(place)
        turn += nodes
    yield turn


def _visits(nodes: Sequence[Node]) -> Iterator[Visit]:
    """The nodes of each run of one instruction, or of its derivative."""
    for place, run in itertools.groupby(map(_provenance, nodes), key=lambda found: found[0]):
        found = list(run)
        if len(found) >= MIN_TURNS and len({_name(call) for _, call, _ in found}) == 1:
            # A loop whose whole body is one instruction.
            for _, same_call in itertools.groupby(found, key=lambda found: found[1]):
                yield place, [node for _, _, node in same_call]
        else:
            yield place, [node for _, _, node in found]


def _provenance(node: Node) -> tuple[Hashable, Node | Group, Node]:
    """The place (an instruction and the order of derivative), the user's call, and the node."""
    call: Any = node
    order = 0
    while type(call.origin) is Node:
        call, order = call.origin, order + 1
    site = call.origin
    if type(site) is Group:
        call, site = site, site.site
    # Hashing a code object reads all of it.
    return (site and id(site[0]), site and site[1], order), call, node


def _name(call: Node | Group) -> str:
    return call.name if isinstance(call, Group) else call.op.name
