# The public names of `slackwater.sim`. Type checkers and the lazy loader both read this list.

from .ports.backend import Cost as Cost
from .ports.backend import SimulatedBackend as SimulatedBackend
from .scenarios.scenario import Scenario as Scenario
from .scenarios.simulation import simulate as simulate
from .virtual_time import run as run
from .virtual_time import seeded_scheduling as seeded_scheduling
from .world import World as World
