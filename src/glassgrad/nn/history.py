"""The record of a training run."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class History:
    """What `fit` did. A list has an entry for each finished epoch, or none if not measured."""

    #: The mean loss over the epoch's batches.
    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    score: list[float] = field(default_factory=list)
    #: The epoch, from 1, whose model was returned. 0 is the model as it was given.
    best_epoch: int = 0
    #: Why training ended: "epochs", "patience", "target", "diverged" or "interrupted".
    stopped: str = "epochs"
    #: The same as a sentence, with the cause if training diverged.
    message: str = ""
