"""The backward sweep as the learner did it: from their own answers, and with their slips."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from glassgrad.explanation.model import Step, Variable, Work


class Branch(NamedTuple):
    """One use of a variable, on the way back."""

    step: Step
    position: int
    arriving: np.ndarray
    sent: np.ndarray


class Slip(NamedTuple):
    """A wrong way to work out one variable's gradient from its branches."""

    kind: str
    variable: Variable
    #: The step that it is made on.
    step: Step
    total: Callable[[Sequence[Branch]], np.ndarray]
    cause: str
    fix: str


class Replay:
    def __init__(self, work: Work) -> None:
        self._output = work.output
        self._order = {step.result: at for at, step in enumerate(work.steps)}
        self.uses: dict[Variable, list[tuple[Step, int]]] = defaultdict(list)
        for step in work.steps:
            for at in step.varied if step.result.is_reached else ():
                self.uses[step.operands[at]].append((step, at))
        self._pulled: dict[tuple[Step, int], list[np.ndarray | None]] = {}

    def turn(self, variable: Variable) -> tuple[int, bool]:
        """Sorts variables in the order that the sweep finishes them, a layer's weights first."""
        if uses := self.uses[variable]:
            return -self._order[uses[0][0].result], variable.step is not None
        return (-len(self._order) if variable is self._output else 1), False

    def region(self, variable: Variable, known: Mapping[Variable, np.ndarray]) -> list[Variable]:
        """The variable, and those between it and the nearest known ones, in the order they ran."""
        found, waiting = {variable}, [variable]
        while waiting:
            for step, _ in self.uses[waiting.pop()]:
                if step.result not in known and step.result not in found:
                    found.add(step.result)
                    waiting.append(step.result)
        return sorted(found, key=lambda each: self._order.get(each, -1))

    def branches(
        self, variable: Variable, known: Mapping[Variable, np.ndarray], slips: Sequence[Slip]
    ) -> list[Branch]:
        gradients = dict(known)
        for later in reversed(self.region(variable, known)[1:]):
            gradients[later] = self._total(later, self._branches(later, gradients), slips)
        return self._branches(variable, gradients)

    def follow(
        self, variable: Variable, known: Mapping[Variable, np.ndarray], slips: Sequence[Slip]
    ) -> np.ndarray:
        """The gradient that follows from the `known` ones after it, if these slips are made."""
        return self._total(variable, self.branches(variable, known, slips), slips)

    def _total(
        self, variable: Variable, branches: Sequence[Branch], slips: Sequence[Slip]
    ) -> np.ndarray:
        for slip in reversed(slips):
            if slip.variable is variable:
                return np.broadcast_to(slip.total(branches), variable.shape)
        return total(branches) + np.full(variable.shape, float(variable is self._output))

    def _branches(
        self, variable: Variable, gradients: Mapping[Variable, np.ndarray]
    ) -> list[Branch]:
        branches = []
        for step, at in self.uses[variable]:
            arriving = gradients[step.result]
            key = step, hash(arriving.tobytes())
            if key not in self._pulled:
                self._pulled[key] = step.pull(arriving)
            sent = self._pulled[key][at]
            branches.append(Branch(step, at, arriving, np.asarray(0.0 if sent is None else sent)))
        return branches


def total(branches: Sequence[Branch]) -> np.ndarray:
    return np.asarray(sum(branch.sent for branch in branches))
