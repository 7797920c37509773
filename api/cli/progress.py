"""Progress on standard error: bars on a terminal, and a few plain lines in a log."""

import logging
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from slackwater.actors.terms.tasks import TaskInfo
from slackwater.cli.terminal import note
from slackwater.pipeline import TITLES
from slackwater.reconstruction import OnProgress

LOG_PERIOD_S = 10.0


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
def progress() -> Iterator[OnProgress]:
    logger, notices = logging.getLogger("slackwater"), _Notices()
    logger.addHandler(notices)
    logger.setLevel(logging.INFO)
    try:
        with _bars() if sys.stderr.isatty() else _lines() as show:
            yield show
    finally:
        logger.removeHandler(notices)


def _shown(stages: Mapping[str, TaskInfo]) -> list[tuple[str, TaskInfo]]:
    return [(name, stages[name]) for name in TITLES if name in stages]


@contextmanager
def _bars() -> Iterator[OnProgress]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeRemainingColumn

    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(elapsed_when_finished=True)
    console = Console(stderr=True)
    with Progress("{task.description}", *columns, console=console, redirect_stdout=False) as bars:
        rows: dict[str, TaskID] = {}

        def show(stages: Mapping[str, TaskInfo]) -> None:
            for name, stage in _shown(stages):
                if name not in rows:
                    rows[name] = bars.add_task(TITLES[name], total=None, start=False)
                if stage.items_done or stage.state == "running":
                    bars.start_task(rows[name])
                bars.update(rows[name], total=stage.item_count, completed=stage.items_done)

        yield show


@contextmanager
def _lines() -> Iterator[OnProgress]:
    done: set[str] = set()
    last_line_at = time.monotonic()

    def show(stages: Mapping[str, TaskInfo]) -> None:
        nonlocal last_line_at
        overdue = time.monotonic() - last_line_at >= LOG_PERIOD_S
        for name, stage in _shown(stages):
            if name not in done and (
                stage.state == "done" or (overdue and stage.state == "running")
            ):
                note(f"{TITLES[name]}: {stage.items_done} of {stage.item_count or 0}")
                last_line_at = time.monotonic()
                if stage.state == "done":
                    done.add(name)

    yield show
