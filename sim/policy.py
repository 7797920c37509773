"""The scheduling policies that a simulation can compare. `--help` loads this module."""

from typing import Literal

Policy = Literal["governor", "fifo", "latest"]
"""The governor itself, or a baseline that serves requests in order or only the newest one."""
