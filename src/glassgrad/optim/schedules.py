"""Learning rates that change with the step. They have no `if`, so one compiled step serves all."""

from __future__ import annotations

from typing import Any

import numpy as np

from glassgrad.optim.optimizer import Schedule, check_range


def cosine_decay(rate: float, steps: int, *, warmup: int = 0, final: float = 0.0) -> Schedule:
    """Rise in a line to `rate` over `warmup` steps, then fall along half a cosine.

    The rate reaches `final` at step `steps`, and stays there.
    """
    check_range("rate", rate)
    check_range("final", final)
    check_range("steps", steps, positive=True)
    check_range("warmup", warmup, below=steps)

    def schedule(step: Any) -> Any:
        done = np.clip((step - warmup) / (steps - warmup), 0, 1)
        falling = final + (rate - final) * (1 + np.cos(np.pi * done)) / 2
        return falling * np.minimum((step + 1) / (warmup + 1), 1)

    return schedule


def exponential_decay(
    rate: float, factor: float, every: int = 1, *, staircase: bool = False
) -> Schedule:
    """Multiply `rate` by `factor` once in `every` steps: smoothly, or in jumps with `staircase`."""
    check_range("rate", rate)
    check_range("factor", factor, positive=True)
    check_range("every", every, positive=True)

    def schedule(step: Any) -> Any:
        periods = step / every
        return rate * factor ** (np.floor(periods) if staircase else periods)

    return schedule
