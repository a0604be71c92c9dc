"""Progress bars with the time left. They go to standard error, and only a terminal sees them move."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from solver.runs.march import March, Row


class Bars:
    def __init__(self, shown: bool) -> None:
        self._console = Console(stderr=True, quiet=not shown)

    def _display(self, *columns: progress.ProgressColumn) -> progress.Progress:
        label = progress.TextColumn("{task.description:<34}", markup=False)
        return progress.Progress(label, *columns, console=self._console, refresh_per_second=3)

    @contextmanager
    def working(self, label: str) -> Iterator[None]:
        """For work whose length is not known."""
        with self._display(progress.SpinnerColumn(finished_text="done in"), progress.TimeElapsedColumn()) as display:
            task = display.add_task(label, total=1)
            yield
            display.update(task, completed=1)

    @contextmanager
    def _bar(self, label: str) -> Iterator[tuple[progress.Progress, progress.TaskID]]:
        left = progress.TimeRemainingColumn(elapsed_when_finished=True)
        with self._display(progress.BarColumn(), progress.TaskProgressColumn(), left) as display:
            yield display, display.add_task(label, total=1)

    def count(self, label: str, total: int) -> Iterator[int]:
        with self._bar(label) as (display, task):
            for number in range(total):
                yield number
                display.update(task, completed=(number + 1) / total)

    def follow(self, label: str, march: March) -> Iterator[Row]:
        with self._bar(label) as (display, task):
            for row in march:
                display.update(task, completed=march.fraction_done)
                yield row
