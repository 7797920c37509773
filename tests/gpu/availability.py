"""Finds an adapter for the shader tests, or runs a process that can find none."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from slackwater.errors import MachineError
from slackwater.gpu.adapters import best_adapter

REPOSITORY = Path(__file__).parents[2]


def adapter_or_skip():
    try:
        return best_adapter()
    except MachineError as error:
        if os.environ.get("SLACKWATER_REQUIRE_GPU") == "1":
            pytest.fail(f"SLACKWATER_REQUIRE_GPU is set, and {error}")
        pytest.skip(str(error))


def run_without_drivers(code, *arguments):
    """Runs Python with no Vulkan or EGL driver, and gives what it printed to each stream."""
    if sys.platform != "linux":
        pytest.skip("only Linux can hide its drivers from a process")
    drivers = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES", "__EGL_VENDOR_LIBRARY_FILENAMES")
    environment = os.environ | dict.fromkeys(drivers, str(REPOSITORY / "no-such-driver.json"))
    command = [sys.executable, "-c", code, *arguments]
    ended = subprocess.run(command, env=environment, cwd=REPOSITORY, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout, ended.stderr
