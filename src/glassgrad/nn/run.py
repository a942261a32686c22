"""The training loop: take an epoch of steps, judge the model, and decide whether to go on."""

from __future__ import annotations

import contextlib
import math
import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from glassgrad.nn.descent import Batches, Descent, is_finite
from glassgrad.nn.history import History
from glassgrad.nn.judging import Judge, Verdict
from glassgrad.nn.progress import Show, progress_bar

# A loss this many times the untrained model's has diverged, though it may never overflow.
_RUNAWAY = 1e6


@dataclass
class Run:
    descent: Descent
    batches: Batches
    judge: Judge
    target: float | None
    patience: int | None
    has_validation: bool
    history: History = field(default_factory=History)

    def __post_init__(self) -> None:
        asked = (self.judge.score, self.target, self.patience)
        self.is_judged = self.has_validation or any(each is not None for each in asked)
        self.start = self.descent.model
        self.best: tuple[Any, int, Verdict] = self.start, 0, Verdict(math.inf)
        self.verdict, self.figures = self.judge.verdict, ""

    def train(self, epochs: int, progress: bool | None, comm: Any) -> Any:
        """The model to keep. `history` then says how it came about."""
        with contextlib.ExitStack() as stack:
            if comm is not None:
                from glassgrad.nn.sharing import Team

                team = Team(comm, self.descent, self.batches)
                self.descent.step, self.verdict = team.step, team.as_first_rank(self.verdict)
                stack.enter_context(team.interrupted_together())
            is_shown = sys.stderr.isatty() if progress is None else progress
            is_shown = is_shown and not (comm and comm.rank)
            label = "epoch {task.completed:.0f}/{task.total}"
            show = stack.enter_context(progress_bar(label, epochs, is_shown))
            stack.enter_context(np.errstate(all="ignore"))  # divergence is reported once
            return self._epochs(epochs, show)

    def _epochs(self, epochs: int, show: Show) -> Any:
        history = self.history
        missed = "" if self.target is None else " without reaching the target"
        history.message = f"Finished epoch {epochs} of {epochs}{missed}."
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
            self._consider(before, epoch - 1, Verdict(loss))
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

    def _consider(self, model: Any, epoch: int, verdict: Verdict) -> None:
        if verdict.beats(self.best[2]):
            self.best = model, epoch, verdict

    def _is_on_target(self, verdict: Verdict) -> bool:
        if self.target is None:
            return False
        return verdict.score >= self.target if self.judge.score else verdict.loss <= self.target

    def _record(self, loss: float, verdict: Verdict | None) -> None:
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
