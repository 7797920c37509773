"""An accelerator's clock frequencies: settings, readings, and speed levels (`DeviceState`)."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from slackwater.actors.terms.settings import Settings
from slackwater.errors import UsageError

MAX_MHZ = 100_000
MAX_CARD_INDEX = 2**32 - 1  # the driver would truncate a larger one, and open another card

DeviceState = Literal["full", "reduced", "low", "unknown"]
Megahertz = Annotated[int, Meta(ge=1, le=MAX_MHZ)]

# The lowest shares of its maximum frequency at which a clock counts as "full" and as "reduced".
FULL_SHARE, REDUCED_SHARE = 0.9, 0.6


class DeviceSettings(Settings, frozen=True, kw_only=True):
    """The `[device]` table: the NVIDIA card whose clocks are read, and optionally locked."""

    index: Annotated[int, Meta(ge=0, le=MAX_CARD_INDEX)] = 0
    """The card's number, as nvidia-smi shows it."""
    lock_sm_mhz: Megahertz | None = None
    """Locks the SM (streaming multiprocessor) clock while the runtime is open. It needs root."""
    floor_mhz: Megahertz | None = None
    """The lowest SM clock at which the variants' `p50_ms` and `p99_ms` are valid.

    A reading below it means that the lock is not in effect, even within `tolerance_mhz`.
    """
    tolerance_mhz: Annotated[int, Meta(ge=0, le=MAX_MHZ)] = 50
    """How far a reading may be from `lock_sm_mhz`, since the driver rounds the clock."""

    def check(self) -> None:
        if self.floor_mhz and self.floor_mhz > (self.lock_sm_mhz or 0):
            raise UsageError("floor_mhz: give a lock_sm_mhz that is at least as high")

    def is_confirmed_by(self, sm_mhz: int) -> bool:
        """Whether a reading shows the lock in effect. The tolerance does not apply to the floor."""
        near = abs(sm_mhz - (self.lock_sm_mhz or 0)) <= self.tolerance_mhz
        return near and sm_mhz >= (self.floor_mhz or 0)


class Clock(msgspec.Struct, frozen=True):
    """The current and the highest frequency of one clock."""

    mhz: int
    max_mhz: int


class Clocks(msgspec.Struct, frozen=True):
    """One reading of a device's SM (streaming multiprocessor) clock and memory clock."""

    sm: Clock
    memory: Clock | None
    """None if the device does not report its memory clock."""


def state_of(clocks: Clocks | None) -> DeviceState:
    """Classifies a reading by the clock that is furthest below its maximum."""
    if clocks is None:
        return "unknown"
    share = min(clock.mhz / max(1, clock.max_mhz) for clock in (clocks.sm, clocks.memory) if clock)
    if share >= FULL_SHARE:
        return "full"
    return "reduced" if share >= REDUCED_SHARE else "low"
