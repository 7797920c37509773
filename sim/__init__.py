"""The production actors in virtual time, with seeded stand-ins for all that is around them."""

from slackwater.sim.ports.backend import Cost, SimulatedBackend
from slackwater.sim.scenarios.scenario import Scenario
from slackwater.sim.scenarios.simulation import simulate
from slackwater.sim.virtual_time import run, seeded_scheduling
from slackwater.sim.world import World

__all__ = ["Cost", "Scenario", "SimulatedBackend", "World", "run", "seeded_scheduling", "simulate"]
