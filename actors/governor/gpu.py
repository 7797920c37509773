"""Tracks whether tasks with the device policy `auto` (GPU if possible, else CPU) can use a GPU."""

from collections import Counter
from collections.abc import Mapping

from slackwater.actors.core.logs import GuardedLogger

# The reason that a job gives for falling back to the CPU when the GPU itself has failed. Despite
# the wording, which is public, it has nothing to do with a stream's backend.
_DEVICE_FAILURE = "backend failure"

_log = GuardedLogger("slackwater.tasks")


class GpuStatus:
    """What the workers have reported about the GPU. An absent or failed GPU is not retried."""

    def __init__(self) -> None:
        self.usable: bool | None = None
        """None until a worker has probed for a GPU."""
        self.fallbacks: Counter[str] = Counter()
        """The number of items that were granted the GPU but ran without it, by reason."""

    def record_probe(self, present: bool) -> None:
        if self.usable is not False:
            self.usable = present

    def record_fallbacks(self, items_by_reason: Mapping[str, int]) -> None:
        self.fallbacks.update(items_by_reason)
        if self.usable and items_by_reason.get(_DEVICE_FAILURE):
            _log.warning("The GPU has failed; tasks that can run on the CPU continue there")
            self.usable = False

    def why_unavailable(self) -> str:
        """Explains why an `auto` task was given the CPU."""
        if self.fallbacks[_DEVICE_FAILURE]:
            return "the GPU has failed"
        if self.usable is None:
            return "no worker has looked for a GPU yet"
        return "the GPU is busy" if self.usable else "there is no hardware GPU"
