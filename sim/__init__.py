"""Deterministic simulation: the production actors in virtual time, on seeded simulated ports.

Test an application with `World` and `run`, or play a `Scenario` of streams with `simulate`.
"""

import lazy_loader

# Loaded on first use, so that `sim.policy` and `sim.scene` need neither trio nor the actors.
# The names are listed in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
