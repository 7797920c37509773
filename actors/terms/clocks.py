"""An accelerator's clocks: the state that they put it in, and what confirms a command to it."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from slackwater.actors.terms.settings import Settings
from slackwater.errors import UsageError

MAX_MHZ = 100_000
MAX_INDEX = 2**32 - 1  # the driver would cut a larger one short, and open another card

DeviceState = Literal["full", "reduced", "low", "unknown"]
Megahertz = Annotated[int, Meta(ge=1, le=MAX_MHZ)]

FULL_SHARE, REDUCED_SHARE = 0.9, 0.6  # of a clock's maximum


class DeviceSettings(Settings, frozen=True, kw_only=True):
    index: Annotated[int, Meta(ge=0, le=MAX_INDEX)] = 0
    lock_sm_mhz: Megahertz | None = None
    """Without it, the device is only watched."""
    floor_mhz: Megahertz | None = None
    """What the streams' profiles were promised."""
    tolerance_mhz: Annotated[int, Meta(ge=0, le=MAX_MHZ)] = 50

    def check(self) -> None:
        if self.floor_mhz and self.floor_mhz > (self.lock_sm_mhz or 0):
            raise UsageError("floor_mhz: give a lock_sm_mhz that is at least as high")

    def is_confirmed_by(self, sm_mhz: int) -> bool:
        """Tolerance absorbs the driver's rounding, and never a promise."""
        near = abs(sm_mhz - (self.lock_sm_mhz or 0)) <= self.tolerance_mhz
        return near and sm_mhz >= (self.floor_mhz or 0)


class Clock(msgspec.Struct, frozen=True):
    mhz: int
    max_mhz: int


class Clocks(msgspec.Struct, frozen=True):
    sm: Clock
    memory: Clock | None
    """Some devices do not tell, which takes nothing from what is known of the other."""


def state_of(clocks: Clocks | None) -> DeviceState:
    """The worse of the two clocks counts."""
    if clocks is None:
        return "unknown"
    share = min(clock.mhz / max(1, clock.max_mhz) for clock in (clocks.sm, clocks.memory) if clock)
    return "full" if share >= FULL_SHARE else "reduced" if share >= REDUCED_SHARE else "low"
