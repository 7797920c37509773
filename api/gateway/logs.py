"""Structured logs: one JSON object a line, on standard error."""

import json
import logging
import math
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime

from slackwater.gateway.errors import RefusalError

REFUSAL_PERIOD_S = 10.0  # in overload, refusals come by the thousand

_log = logging.getLogger("slackwater.gateway")


def log_event(event: str, level: int = logging.INFO, /, **fields: object) -> None:
    _log.log(level, "%s", event, extra={"fields": fields})


def log_as_json() -> None:
    """For a whole process, so that the libraries' lines have the same form."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("slackwater").setLevel(logging.INFO)
    logging.captureWarnings(True)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "event": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


class RefusalLog:
    """Logs each stream and reason once in a period, with the count since its last line."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._counts: Counter[tuple[str, str]] = Counter()
        self._logged_at: dict[tuple[str, str], float] = {}

    def record(self, refusal: RefusalError, peer: Callable[[], str]) -> None:
        sort, now = (refusal.stream, refusal.reason), self._clock()
        self._counts[sort] += 1
        if now >= self._logged_at.get(sort, -math.inf) + REFUSAL_PERIOD_S:
            self._logged_at[sort] = now
            log_event(
                "refused",
                stream=refusal.stream,
                reason=refusal.reason,
                count=self._counts.pop(sort),
                details=str(refusal),
                peer=peer(),
            )
