"""The fault campaign: seeded faults for streams and for tasks, each seed replayable by itself."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Literal, get_args

from slackwater.sim import virtual_time
from slackwater.sim.campaign.invariants import InvariantError, require
from slackwater.sim.campaign.streams import check_streams
from slackwater.sim.campaign.task_faults import MISHAPS
from slackwater.sim.campaign.tasks import check_tasks
from slackwater.sim.scenarios.faults import FaultKind

SEEDS_FOR_EVERY_FAULT = 50  # in so many, a kind of fault that never fires is a broken campaign

Part = Literal["streams", "tasks"]
PARTS: tuple[Part, ...] = get_args(Part)
_CHECKS = {"streams": (check_streams, get_args(FaultKind)), "tasks": (check_tasks, MISHAPS)}


def run_campaign(seeds: Sequence[int], parts: Iterable[Part] = PARTS) -> Counter[str]:
    """How often each fault fired. Raises `InvariantError` for the first seed that fails."""
    fired: Counter[str] = Counter()
    for part in parts:
        check, faults = _CHECKS[part]
        for seed in seeds:
            try:
                with _expecting_warnings():
                    fired.update(virtual_time.run(partial(check, seed), seed=seed))
            except Exception as error:
                replay = f"slackwater campaign --first {seed} --count 1"
                problem = f"{part}, seed {seed}: {_innermost(error)}"
                raise InvariantError(f"{problem}; replay: {replay}") from error
        if len(seeds) >= SEEDS_FOR_EVERY_FAULT:
            idle = [fault for fault in faults if not fired[fault]]
            require(not idle, f"these faults never fired: {', '.join(idle)}")
    return fired


@contextmanager
def _expecting_warnings() -> Iterator[None]:
    logger = logging.getLogger("slackwater")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _innermost(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) if isinstance(error, InvariantError) else repr(error)
