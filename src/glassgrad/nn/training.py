"""The training loop: take an epoch of steps, judge the model, and decide whether to go on."""

from __future__ import annotations

import contextlib
import math
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from glassgrad.nn.descent import Batch, Batches, Descent, Loss, Noise, is_finite
from glassgrad.nn.history import History
from glassgrad.nn.layers import check_counts
from glassgrad.nn.progress import Show, progress_bar
from glassgrad.optim import Adam
from glassgrad.optim.optimizer import check_range

# A loss this many times the untrained model's has diverged, though it may never overflow.
_RUNAWAY = 1e6
ROWS_AT_ONCE = 2048


class TrainingWarning(RuntimeWarning):
    """Training ended early for a reason that the caller did not ask for."""


def fit(
    model: Any,
    loss: Loss,
    data: Any,
    *,
    optimizer: Any = None,
    batch_size: int | None = 32,
    epochs: int = 100,
    seed: Any = 0,
    validation: Any = None,
    score: Callable[..., float] | None = None,
    target: float | None = None,
    patience: int | None = None,
    average: float = 0.0,
    noise: Noise | None = None,
    progress: bool | None = None,
    comm: Any = None,
) -> tuple[Any, History]:
    """Train a copy of `model`, which is any tree, and return it with a `History`.

    `data` is a tuple of arrays with one row for each example, and `loss(model, *batch)` is a mean
    over rows. The loss, its gradient and the update are compiled as one program.

    optimizer:   by default Adam(1e-3).
    batch_size:  1 for stochastic descent, and None for all the rows at once.
    validation:  a tuple like `data`, on which the model is judged after each epoch.
    score:       `score(model, *validation)`, where higher is better, judges in place of the loss.
    target:      stop once the score is this high or, without `score`, the loss is this low.
    patience:    stop after this many epochs without a better model.
    average:     such as 0.99: judge and return a running mean of the weights, with this decay.
    noise:       `noise(rng, rows)` is drawn for each step and passed to the loss after the batch,
                 for dropout. When the model is judged, the loss gets None.
    progress:    whether to show a bar. By default, only on a terminal.
    comm:        an MPI communicator whose ranks share each batch. All pass the same arguments.

    Given any of `validation`, `score`, `target` and `patience`, it returns the best model (judged
    on `data` if there is no `validation`), and otherwise the last. After divergence or Ctrl-C it
    warns, and returns the best so far.
    """
    _check_settings(loss, epochs, batch_size, patience, average)
    data = _as_arrays(data, "data")
    if validation is not None:
        validation = _as_arrays(validation, "validation", like=data)
    descent = Descent(model, loss, optimizer or Adam(), average)
    batches = Batches(data, batch_size, seed, noise)
    no_noise = () if noise is None else (None,)
    judge = _Judge(loss, score, validation or data, max(batches.size, ROWS_AT_ONCE), no_noise)
    run = _Run(descent, batches, judge, judge.verdict, target, patience, validation is not None)
    with contextlib.ExitStack() as stack:
        if comm is not None:
            from glassgrad.nn.sharing import Team

            team = Team(comm, descent, batches)
            descent.step, run.verdict = team.step, team.as_first_rank(judge.verdict)
            stack.enter_context(team.interrupted_together())
        is_shown = sys.stderr.isatty() if progress is None else progress
        show = stack.enter_context(progress_bar(epochs, is_shown and not (comm and comm.rank)))
        stack.enter_context(np.errstate(all="ignore"))  # divergence is reported once, with a cause
        model = run.train(epochs, show)
    if run.history.stopped in ("diverged", "interrupted"):
        warnings.warn(run.history.message, TrainingWarning, stacklevel=2)
    return model, run.history


def _check_settings(loss: Any, epochs: Any, batch_size: Any, patience: Any, average: Any) -> None:
    if not callable(loss):
        raise TypeError("fit(model, loss, data) needs a function loss(model, x, y) second.")
    check_counts(least=0, epochs=epochs)
    optional = {"batch_size": batch_size, "patience": patience}
    check_counts(1, **{name: value for name, value in optional.items() if value is not None})
    check_range("average", average, below=1)


def _as_arrays(data: Any, name: str, like: Batch | None = None) -> Batch:
    if not isinstance(data, tuple | list) or not data:
        raise TypeError(f"{name} must be a tuple of arrays, such as (x, y) or (x,).")
    arrays = tuple([np.asarray(item, order="C") for item in data])
    for position, array in enumerate(arrays):
        if array.dtype.kind not in "fiub":
            raise TypeError(f"{name}[{position}] must be an array of numbers, not {array.dtype}.")
    shapes = [array.shape for array in arrays]
    if len({shape[:1] for shape in shapes}) > 1 or shapes[0][:1] in ((), (0,)):
        raise ValueError(
            f"The arrays in {name} must have the same number of rows, and at least one. "
            f"Their shapes are {', '.join(map(str, shapes))}."
        )
    if like is not None and len(arrays) != len(like):
        raise ValueError(f"{name} has {len(arrays)} arrays, but data has {len(like)}.")
    return arrays


class _Verdict(NamedTuple):
    loss: float
    score: float = math.nan

    def beats(self, other: _Verdict) -> bool:
        """The higher score wins, and the lower loss settles a tie."""
        if self.score > other.score or self.score < other.score:  # neither holds for a NaN
            return self.score > other.score and math.isfinite(self.loss)
        return self.loss < other.loss or (math.isnan(other.loss) and math.isfinite(self.loss))


@dataclass
class _Judge:
    """Measures a model in plain NumPy. Once an epoch is too seldom to repay compiling."""

    loss: Loss
    score: Callable[..., float] | None
    data: Batch
    rows_at_once: int
    #: What the loss gets in place of its noise, if it takes any.
    no_noise: tuple[None, ...]

    def verdict(self, model: Any) -> _Verdict:
        total, rows = 0.0, len(self.data[0])
        for start in range(0, rows, self.rows_at_once):
            # Copies, so that a loss which writes to its arguments cannot change the data.
            part = [array[start : start + self.rows_at_once].copy() for array in self.data]
            total += float(np.sum(self.loss(model, *part, *self.no_noise))) * len(part[0]) / rows
        return _Verdict(total, float(self.score(model, *self.data)) if self.score else math.nan)


@dataclass
class _Run:
    descent: Descent
    batches: Batches
    judge: _Judge
    verdict: Callable[[Any], _Verdict]
    target: float | None
    patience: int | None
    has_validation: bool
    history: History = field(default_factory=History)

    def __post_init__(self) -> None:
        asked = (self.judge.score, self.target, self.patience)
        self.is_judged = self.has_validation or any(each is not None for each in asked)
        self.start = self.descent.model
        self.best: tuple[Any, int, _Verdict] = self.start, 0, _Verdict(math.inf)
        self.figures = ""

    def train(self, epochs: int, show: Show) -> Any:
        history = self.history
        history.message = f"Ran all {epochs} epochs."
        try:
            self.untrained = self.verdict(self.start)
            self.best = self.start, 0, self.untrained
            for epoch in range(1, epochs + 1):
                if ending := self._epoch(epoch, show):
                    history.stopped, history.message = ending
                    break
        except KeyboardInterrupt:
            epoch = len(history.loss) + 1
            history.stopped, history.message = "interrupted", f"Interrupted in epoch {epoch}."
            if self.descent.recent[1] is not None:  # on a large table, part of an epoch counts
                self._consider(self.descent.model, epoch, self.verdict(self.descent.model))
        if history.stopped == "epochs" and not self.is_judged:
            self.best = self.descent.model, epochs, self.best[2]
        model, history.best_epoch, _ = self.best
        return model

    def _epoch(self, epoch: int, show: Show) -> tuple[str, str] | None:
        """Train and judge. Returns the reason to stop, if there is one."""
        before, total, done = self.descent.model, 0.0, 0
        for run in self.batches.runs():
            total += self.descent.run(run)
            if not math.isfinite(total):
                return self._diverged(epoch, f"the loss became {total}")
            done += len(run)
            show(epoch - 1 + done / self.batches.count, self.figures)
        loss, model = total / done, self.descent.model
        if loss > _RUNAWAY * (1 + abs(self.untrained.loss)):
            return self._diverged(
                epoch, f"the loss rose from {self.untrained.loss:.3g} to {loss:.3g}"
            )
        if not is_finite(model):
            return self._diverged(epoch, "some weights are no longer finite")
        if not self.is_judged:
            # Each loss comes from before its step, so it vouches for the earlier model only.
            self._consider(before, epoch - 1, _Verdict(loss))
            self._record(loss, None)
            return None
        verdict = self.verdict(model)
        if math.isnan(verdict.loss):
            call = model, *self.judge.data, *self.judge.no_noise
            which = "validation loss" if self.has_validation else "loss"
            return self._diverged(epoch, f"the {which} became nan", call)
        self._record(loss, verdict)
        show(epoch, self.figures)
        self._consider(model, epoch, verdict)
        if self._is_on_target(verdict):
            self.best = model, epoch, verdict
            return "target", f"Reached the target in epoch {epoch}."
        if self.patience is not None and epoch - self.best[1] >= self.patience:
            return "patience", f"Stopped after epoch {epoch}: no gain since epoch {self.best[1]}."
        return None

    def _consider(self, model: Any, epoch: int, verdict: _Verdict) -> None:
        if verdict.beats(self.best[2]):
            self.best = model, epoch, verdict

    def _is_on_target(self, verdict: _Verdict) -> bool:
        if self.target is None:
            return False
        return verdict.score >= self.target if self.judge.score else verdict.loss <= self.target

    def _record(self, loss: float, verdict: _Verdict | None) -> None:
        self.history.loss.append(loss)
        self.figures = f"loss {loss:.4g}"
        if verdict and self.has_validation:
            self.history.validation_loss.append(verdict.loss)
            self.figures += f", validation {verdict.loss:.4g}"
        if verdict and self.judge.score:
            self.history.score.append(verdict.score)
            self.figures += f", score {verdict.score:.3f}"

    def _diverged(self, epoch: int, symptom: str, call: Any = None) -> tuple[str, str]:
        from glassgrad.nn.divergence import cause

        where = "on the rows that judge the model" if call else "on the last batch"
        call = call or self.descent.last_finite_call()
        why = cause(self.judge.loss, self.start, self.descent.latest, call, where)
        return "diverged", f"Training diverged in epoch {epoch}: {symptom}.\n{why}"
