"""The learning curve."""

from __future__ import annotations

import io
from pathlib import Path

from glassgrad.core.errors import InputError
from glassgrad.core.extras import require
from glassgrad.core.files import write_file
from glassgrad.nn.history import History
from glassgrad.tabular.tasks import Task

_SUFFIXES = (".png", ".svg", ".pdf")


def check_plot(path: Path) -> None:
    """Called before training, so that a long run does not end in an error."""
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"The name for --plot must end in {', '.join(_SUFFIXES)}: {path}")
    require("matplotlib", "draw")


def plot_curve(history: History, task: Task, path: Path) -> None:
    figure = require("matplotlib.figure", "draw").Figure((9, 3.6), dpi=150, layout="constrained")
    losses, scores = figure.subplots(1, 2, sharex=True)
    epochs = range(1, len(history.loss) + 1)
    marker = "o" if len(epochs) < 10 else None
    losses.plot(epochs, history.loss, marker=marker, label="training")
    losses.plot(epochs, history.validation_loss, marker=marker, label="validation")
    scores.plot(epochs, history.score, marker=marker, color="C1")
    values = [*history.loss, *history.validation_loss]
    if values and max(values) > 20 * min(values) > 0:
        losses.set_yscale("log")
    losses.set_ylabel(f"loss ({task.loss_in_words})")
    scores.set_ylabel(f"validation {task.metric_in_words}")
    for axes in (losses, scores):
        axes.axvline(history.best_epoch, color="0.5", linestyle=":", label="best epoch")
        axes.set_xlabel("epoch")
        axes.locator_params("x", integer=True)
        axes.spines[["top", "right"]].set_visible(False)
    losses.legend(frameon=False)
    figure.suptitle(f"Learning {task.target}", parse_math=False)
    picture = io.BytesIO()
    figure.savefig(picture, format=path.suffix[1:].lower())
    write_file(path, picture.getvalue())
