"""Virtual time, stand-ins for the ports, and a rendered scene with known cameras."""

from slackwater.sim.virtual_time import run
from slackwater.sim.world import World

__all__ = ["World", "run"]
