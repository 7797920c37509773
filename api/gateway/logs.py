"""Structured logging: one JSON object per line, on standard error."""

import json
import logging
import math
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime

from slackwater.gateway.refusals import RpcRefusedError

REFUSAL_LOG_PERIOD_S = 10.0  # in overload, refusals come by the thousand

_log = logging.getLogger("slackwater.gateway")


def log_event(event: str, level: int = logging.INFO, /, **fields: object) -> None:
    _log.log(level, "%s", event, extra={"fields": fields})


def log_as_json() -> None:
    """Configures the root logger, so that libraries log in the same format."""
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
    """Logs refusals, at most once in `REFUSAL_LOG_PERIOD_S` for each stream and reason.

    Each line counts the refusals since the previous line for its stream and reason.
    """

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._counts: Counter[tuple[str, str]] = Counter()
        self._logged_at: dict[tuple[str, str], float] = {}

    def record(self, refusal: RpcRefusedError, peer: Callable[[], str]) -> None:
        """Counts a refusal. `peer` returns the client's address, and is called only to log it."""
        key, now = (refusal.stream, refusal.reason), self._clock()
        self._counts[key] += 1
        if now >= self._logged_at.get(key, -math.inf) + REFUSAL_LOG_PERIOD_S:
            self._logged_at[key] = now
            log_event(
                "refused",
                stream=refusal.stream,
                reason=refusal.reason,
                count=self._counts.pop(key),
                details=str(refusal),
                peer=peer(),
            )
