"""Show messages and progress bars on stderr, which leaves stdout to results."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
LOG_SECONDS = 30  # between progress lines where there is no terminal, as in a cluster's log


def say(message: str) -> None:
    """Print ``message`` on stderr."""
    console.print(message)


def duration(seconds: float) -> str:
    """Write ``seconds`` for a reader, in seconds, minutes or hours."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress(title: str, total: float) -> Iterator[Callable[[float], None]]:
    """Show a bar named ``title`` for ``total`` units of work, and yield the function that advances it."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    bar = Progress(
        *columns, console=console, transient=True, redirect_stdout=False, speed_estimate_period=3600,
        disable=not console.is_terminal,
    )  # fmt: skip
    task = bar.add_task(title, total=total)
    start = logged = time.monotonic()

    def advance(amount: float) -> None:
        nonlocal logged
        bar.advance(task, amount)
        done, now = bar.tasks[0].completed, time.monotonic()
        if bar.disable and now - logged > LOG_SECONDS and 0 < done < total:
            logged = now
            say(f"{title}: {done / total:.0%}, about {duration((now - start) * (total - done) / done)} left")

    if bar.disable:
        yield advance
    else:
        with bar:
            yield advance
