"""Progress on standard error: bars on a terminal, and a few plain lines in a log."""

import logging
import sys
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from slackwater.cli.terminal import note

LOG_PERIOD_S = 10.0
PACE_WINDOW_S = 30.0  # long enough to span many commits, and short enough to follow a change


class Step(NamedTuple):
    title: str
    done: int
    total: int | None
    """None until it is known."""
    is_running: bool


Show = Callable[[Iterable[Step]], None]


class _Pace:
    """Of one step. It counts from the first advance, which has start-up and reused items in it."""

    def __init__(self) -> None:
        self._began_at: float | None = None
        self._done: int | None = None
        self._advances: deque[tuple[float, int]] = deque()

    def outlook(self, step: Step, now: float) -> str:
        """The time left, or until that can be told the time so far."""
        if self._done not in (None, step.done):
            self._advances.append((now, step.done))
        self._done = step.done
        while len(self._advances) > 2 and self._advances[1][0] < now - PACE_WINDOW_S:
            self._advances.popleft()
        if self._began_at is None and step.is_running:
            self._began_at = now
        if self._began_at is None or step.done == step.total:
            return ""
        since, done_then = self._advances[0] if self._advances else (now, step.done)
        if step.total is None or step.done <= done_then:
            return f"{_duration(now - self._began_at)} so far"
        left_s = (step.total - step.done) * (now - since) / (step.done - done_then)
        return f"about {_duration(left_s)} left"


class Log:
    """A line for each step that ends, and now and then one for those under way."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._last_line_at = clock()
        self._paces: dict[str, _Pace] = defaultdict(_Pace)
        self._ended: set[str] = set()

    def show(self, steps: Iterable[Step]) -> None:
        now = self._clock()
        overdue = now - self._last_line_at >= LOG_PERIOD_S
        for step in steps:
            outlook = self._paces[step.title].outlook(step, now)
            if step.done == step.total and step.title not in self._ended:
                self._ended.add(step.title)
            elif not (overdue and outlook):
                continue
            note(f"{step.title}: {', '.join(filter(None, [_count(step), outlook]))}")
            self._last_line_at = now


class _Notices(logging.Handler):
    """Each worker announces the same compiling, and once is enough."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._said:
            self._said.add(message)
            note(message)


@contextmanager
def progress() -> Iterator[Show]:
    logger, notices = logging.getLogger("slackwater"), _Notices()
    logger.addHandler(notices)
    logger.setLevel(logging.INFO)
    try:
        if sys.stderr.isatty():
            with _bars() as show:
                yield show
        else:
            yield Log().show
    finally:
        logger.removeHandler(notices)


@contextmanager
def _bars() -> Iterator[Show]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID

    columns = "{task.description}", BarColumn(), "{task.fields[count]}", "{task.fields[outlook]}"
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bars:
        rows: dict[str, TaskID] = {}
        paces: dict[str, _Pace] = defaultdict(_Pace)

        def show(steps: Iterable[Step]) -> None:
            for step in steps:
                if step.title not in rows:
                    rows[step.title] = bars.add_task(step.title, total=1, count="", outlook="")
                bars.update(
                    rows[step.title],
                    total=step.total or 1,  # with none, rich would make the bar pulse
                    completed=step.done,
                    count=_count(step),
                    outlook=paces[step.title].outlook(step, time.monotonic()),
                )

        yield show


def _count(step: Step) -> str:
    if step.total == 1:
        return "done" if step.done else ""
    return "" if step.total is None else f"{step.done:,} of {step.total:,}"


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
