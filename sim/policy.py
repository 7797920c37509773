"""The scheduling policies that a simulation can compare.

They have a module of their own, so that `--help` can list them without importing the simulator.
"""

from typing import Literal

Policy = Literal["governor", "fifo", "latest"]
"""The real governor, or a baseline: `fifo` serves in order, `latest` only the newest request."""
