"""Progress bars with the time left. They go to standard error, and only a terminal sees them move."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from rich import progress
from rich.console import Console
from rich.live import Live

from solver.runs.march import March, Row


class Bars:
    def __init__(self, shown: bool) -> None:
        self.shown, self._console = shown, Console(stderr=True, quiet=not shown)

    @contextmanager
    def _task(self, label: str, *columns: progress.ProgressColumn) -> Iterator[Callable[[float], None]]:
        """Yields a function that takes the fraction done."""
        display = progress.Progress(progress.TextColumn("{task.description:<34}", markup=False), *columns)
        task = display.add_task(label, total=1)
        # The finished line is printed apart, so that work which fails leaves only its error.
        with Live(display, console=self._console, refresh_per_second=3, transient=True):
            yield lambda done: display.update(task, completed=done)
        display.update(task, completed=1)
        self._console.print(display.get_renderable())

    def working(self, label: str) -> AbstractContextManager[object]:
        """For work whose length is not known."""
        return self._task(label, progress.SpinnerColumn(finished_text="done in"), progress.TimeElapsedColumn())

    def _bar(self, label: str) -> AbstractContextManager[Callable[[float], None]]:
        left = progress.TimeRemainingColumn(elapsed_when_finished=True)
        return self._task(label, progress.BarColumn(), progress.TaskProgressColumn(), left)

    def count(self, label: str, total: int) -> Iterator[int]:
        with self._bar(label) as report:
            for number in range(total):
                yield number
                report((number + 1) / total)

    def follow(self, label: str, march: March) -> Iterator[Row]:
        with self._bar(label) as report:
            for row in march:
                report(march.fraction_done)
                yield row
