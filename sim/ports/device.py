"""A simulated GPU whose clock frequencies can be read and locked."""

import anyio
from msgspec.structs import replace

from slackwater.actors.terms.clocks import Clock, Clocks

COMMAND_S = 0.05  # time to lock or to restore the clocks


class SimulatedDevice:
    def __init__(self) -> None:
        self.clocks = Clocks(Clock(2000, 2000), Clock(7000, 7000))
        """The current and maximum MHz of the SM (compute) and memory clocks, while unlocked."""
        self.locked_mhz: int | None = None
        self.sag_mhz = 0
        """How far the SM clock stays below `locked_mhz`, as on a card that is throttled."""
        self.reading_s = 0.0
        """How long a reading of the clocks takes."""
        self.may_lock = True
        """Whether the process has permission to lock the clocks."""

    async def read(self) -> Clocks:
        clocks = self.clocks
        if self.locked_mhz:
            clocks = replace(clocks, sm=replace(clocks.sm, mhz=self.locked_mhz - self.sag_mhz))
        await anyio.sleep(self.reading_s)
        return clocks

    async def lock_clocks(self, sm_mhz: int) -> None:
        await anyio.sleep(COMMAND_S)
        if not self.may_lock:
            raise PermissionError("insufficient permissions")
        self.locked_mhz = sm_mhz

    async def restore_clocks(self) -> None:
        await anyio.sleep(COMMAND_S)
        self.locked_mhz = None
