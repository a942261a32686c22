"""What an unknown name was probably meant to be."""

from __future__ import annotations

import itertools
from collections.abc import Collection

from glassgrad.problems.operations import FUNCTIONS
from glassgrad.problems.text import plainly, suggestion


def advice_on(name: str, is_call: bool, variables: Collection[str]) -> str:
    factors = _as_product(name, {*variables, "π", "e", *(FUNCTIONS if is_call else ())})
    if len(factors) > 1:
        return f"{name} is not defined. For a product, write {'*'.join(factors)}{'(…)' * is_call}."
    if is_call and len(name) > 1:
        hint = suggestion(name, FUNCTIONS) or f" The functions are {', '.join(sorted(FUNCTIONS))}."
        return f"{name} is not a known function.{hint}"
    hint = " For Euler's number, write e^1." if name == "e" else suggestion(name, variables)
    return f"{name} is not defined.{hint or f' Give it a value, such as {name}=1.'}"


def _as_product(name: str, variables: Collection[str]) -> list[str]:
    """Known names that spell `name` when they are run together, as x and y spell xy."""
    known = set(map(plainly, variables))
    spelled: dict[int, list[str]] = {0: []}  # by the length of the prefix
    for start, end in itertools.combinations(range(len(name) + 1), 2):
        if start in spelled and plainly(name[start:end]) in known:
            spelled[end] = [*spelled[start], name[start:end]]
    return spelled.get(len(name), [])
