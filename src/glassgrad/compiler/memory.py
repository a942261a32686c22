"""Gives every stored term an address. Memory is used again as soon as its last reader is done."""

from __future__ import annotations

from collections import defaultdict

from glassgrad.compiler.fuse import Group
from glassgrad.compiler.program import Address
from glassgrad.compiler.terms import IN_PLACE, Term

ALIGNMENT = 64


def last_readers(groups: list[Group]) -> dict[Term, Group]:
    last: dict[Term, Group] = {}
    for group in groups:
        for term in group.reads:
            last[term] = group
        if group.members[0].op in IN_PLACE:
            last[group.members[0].inputs[0].owner] = group
    return last


def protect_bases(groups: list[Group], outputs: list[Term], stored: set[Term]) -> list[Group]:
    """Where a write in place would destroy values that are still needed, copy them first."""
    last, kept, result = last_readers(groups), set(outputs), []
    for group in groups:
        write = group.members[0]
        if write.op in IN_PLACE:
            base = write.inputs[0].owner
            is_ours = base.op not in ("input", "constant") and base not in kept
            if not is_ours or last[base] is not group or base in group.reads:
                copy = Term("copy", write.inputs[:1], None, write.shape, write.dtype, write.step)
                write.inputs = (copy, *write.inputs[1:])
                stored.add(copy)
                result.append(Group(copy.shape, [copy], {base}))
        result.append(group)
    return result


class Memory:
    """Hands out addresses while the groups are visited in the order in which they run."""

    def __init__(self, inputs: list[Term], outputs: list[Term], groups: list[Group]) -> None:
        self.constants = bytearray()
        self.scratch = 0
        self._constant_buffer = len(inputs) + len(outputs)
        self._scratch_buffer = self._constant_buffer + 1
        self._last = last_readers(groups)
        self._free: dict[int, list[Address]] = defaultdict(list)
        self._temporaries: list[tuple[Address, int]] = []
        self._addresses = {term: Address(i, 0) for i, term in enumerate(inputs + outputs)}
        # A chain of writes that ends in a result lives in the result's array from the start.
        for term in outputs:
            address = self._addresses[term]
            while term.op in IN_PLACE:
                term = term.inputs[0].owner
                self._addresses[term] = address

    def is_needed(self, term: Term) -> bool:
        """Whether anyone outside the term's own group reads it."""
        return term in self._last or term in self._addresses

    def address(self, term: Term) -> Address:
        address = self._addresses.get(term)
        if address is None:
            if term.op == "constant":
                address = self.add_constant(term.detail)
            elif term.op in IN_PLACE:
                address = self.address(term.inputs[0].owner)
            else:
                address = self._take(term.nbytes)
            self._addresses[term] = address
        return address

    def finish(self, group: Group) -> None:
        """Free what nobody reads after `group`. A write in place has taken over its base."""
        for term in group.reads:
            if self._last[term] is group and term in self._addresses:
                self._give_back(self._addresses[term], term.nbytes)
        while self._temporaries:
            self._give_back(*self._temporaries.pop())

    def temporary(self, nbytes: int) -> Address:
        """Memory for the current group alone."""
        self._temporaries.append((self._take(nbytes), nbytes))
        return self._temporaries[-1][0]

    def _take(self, nbytes: int) -> Address:
        size = _rounded(nbytes)
        if self._free[size]:
            return self._free[size].pop()  # the latest is the likeliest to be in the cache
        start = self.scratch + -self.scratch % min(size, ALIGNMENT)
        self.scratch = start + size
        return Address(self._scratch_buffer, start)

    def _give_back(self, address: Address, nbytes: int) -> None:
        if address.buffer == self._scratch_buffer:
            self._free[_rounded(nbytes)].append(address)

    def add_constant(self, data: bytes) -> Address:
        self.constants += bytes(-len(self.constants) % min(_rounded(len(data)), ALIGNMENT))
        address = Address(self._constant_buffer, len(self.constants))
        self.constants += data
        return address


def _rounded(nbytes: int) -> int:
    """Sizes within an eighth of each other share their blocks."""
    if nbytes <= 8:
        return 8
    grain = max(ALIGNMENT, 1 << max(nbytes.bit_length() - 4, 0))
    return nbytes + -nbytes % grain
