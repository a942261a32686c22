"""The progress bar."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

#: Takes how much of the total is done, and a line of figures.
Show = Callable[[float, str], None]


@contextlib.contextmanager
def progress_bar(label: str, total: int, is_shown: bool, stays: bool = True) -> Iterator[Show]:
    """`label` is a format for a task of rich's."""
    if not is_shown:
        yield lambda done, figures: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = label, BarColumn(20), TimeElapsedColumn(), "{task.description}"
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=not stays, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, figures: bar.update(task, completed=done, description=figures)
