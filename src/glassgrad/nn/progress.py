"""The progress bar."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

#: Takes the epochs done, with a fraction for the one under way, and a line of figures.
Show = Callable[[float, str], None]


@contextlib.contextmanager
def progress_bar(epochs: int, is_shown: bool) -> Iterator[Show]:
    if not is_shown:
        yield lambda done, figures: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = "epoch {task.completed:.0f}/{task.total}", BarColumn(20), TimeElapsedColumn()
    with Progress(
        *columns, "{task.description}", console=Console(stderr=True), redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=epochs)
        yield lambda done, figures: bar.update(task, completed=done, description=figures)
