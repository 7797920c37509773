"""Deterministic simulation: the production actors in virtual time, on seeded simulated ports.

Test an application with `World` and `run`, or play a `Scenario` of streams with `simulate`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from slackwater.sim.ports.backend import Cost, SimulatedBackend
    from slackwater.sim.scenarios.scenario import Scenario
    from slackwater.sim.scenarios.simulation import simulate
    from slackwater.sim.virtual_time import run, seeded_scheduling
    from slackwater.sim.world import World

__all__ = ["Cost", "Scenario", "SimulatedBackend", "World", "run", "seeded_scheduling", "simulate"]

# Imported on first use, so that `sim.policy` and `sim.scene` load neither trio nor the actors.
_MODULE_BY_NAME = {
    "Cost": "ports.backend",
    "Scenario": "scenarios.scenario",
    "SimulatedBackend": "ports.backend",
    "World": "world",
    "run": "virtual_time",
    "seeded_scheduling": "virtual_time",
    "simulate": "scenarios.simulation",
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
