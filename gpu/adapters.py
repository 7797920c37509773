"""Finds a GPU adapter, without loading wgpu on a machine that clearly has no GPU."""

from __future__ import annotations

import logging
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from slackwater.errors import MachineError

if TYPE_CHECKING:
    from wgpu import GPUAdapter  # type: ignore[import-untyped]

# The adapter types that count as hardware, in order of preference. An unknown type does not count.
HARDWARE_TYPES = ("DiscreteGPU", "IntegratedGPU")
# Software renderers are also recognised by name, because for OpenGL wgpu can only guess the type.
SOFTWARE_NAMES = ("llvmpipe", "lavapipe", "softpipe", "swiftshader", "basic render", "software")

DEVICES = Path("/dev")
# The device files of GPUs on Linux: DRM, NVIDIA, Jetson (two generations), WSL, Mali and Adreno.
GPU_NODES = ("dri/renderD*", "nvidiactl", "nvgpu/*/ctrl", "nvhost-gpu", "dxg", "mali0", "kgsl-3d0")

PROBE_TIMEOUT_S = 20.0  # a card in power saving takes a few seconds to wake
KILL_TIMEOUT_S = 1.0  # limits the wait for a killed probe, which may be stuck in the kernel

_log = logging.getLogger("slackwater.gpu")


def has_hardware_gpu() -> bool:
    """Whether there is a hardware adapter. With a broken driver, logs a warning and says no."""
    try:
        return hardware_gpu_name() is not None
    except MachineError as error:
        _log.warning("Work goes on without a GPU, because %s", error)
        return False


def hardware_gpu_name() -> str | None:
    """Returns the name of the best hardware adapter, or None if there is none.

    The search runs in a child process, the probe, because a driver can crash or hang. Both cases
    raise `MachineError`.
    """
    nodes = (node for pattern in GPU_NODES for node in DEVICES.glob(pattern))
    if sys.platform == "linux" and not any(os.access(node, os.R_OK | os.W_OK) for node in nodes):
        return None
    try:
        status, answer = _run_probe()
    except subprocess.TimeoutExpired:
        problem = f"hung for {PROBE_TIMEOUT_S:g} s"
    except OSError as error:
        problem = f"could not start ({error})"
    else:
        if status == 0:
            return answer or None
        if status < 0:
            problem = f"crashed with signal {-status}"
        elif answer:
            problem = f"failed with {answer}"
        else:
            problem = f"ended with status {status}"
    raise MachineError(
        f"looking for a GPU {problem}: update the graphics driver, or use --matcher cpu"
    )


def _run_probe() -> tuple[int, str]:
    """Runs `probe.py`, and returns its exit status and its output."""
    # Not subprocess.run, which after a timeout waits without limit for the killed process to end.
    probe = subprocess.Popen(
        [sys.executable, "-P", "-m", "slackwater.gpu.probe", str(2 * PROBE_TIMEOUT_S)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
    )
    try:
        answer, _ = probe.communicate(timeout=PROBE_TIMEOUT_S)
    finally:
        probe.kill()
        with suppress(subprocess.TimeoutExpired):
            probe.wait(KILL_TIMEOUT_S)
    return probe.returncode, answer.decode(errors="replace")


def best_adapter() -> GPUAdapter:
    """Returns the best hardware adapter, or failing that a software renderer."""
    found = adapters()
    if not found:
        raise MachineError(
            "no GPU adapter was found: install your card's driver and, on Linux, Vulkan "
            "(Debian and Ubuntu: apt install libvulkan1 mesa-vulkan-drivers), or use the CPU"
        )
    return (hardware_adapters(found) or found)[0]


def hardware_adapters(found: list[GPUAdapter]) -> list[GPUAdapter]:
    """Selects the hardware adapters, discrete ones first."""
    return sorted(
        filter(is_hardware, found),
        key=lambda adapter: HARDWARE_TYPES.index(adapter.info["adapter_type"]),
    )


def is_hardware(adapter: GPUAdapter) -> bool:
    name = adapter.info["device"].lower()
    is_software = any(software in name for software in SOFTWARE_NAMES)
    return adapter.info["adapter_type"] in HARDWARE_TYPES and not is_software


def adapters() -> list[GPUAdapter]:
    """Lists every adapter that wgpu can reach. This loads the drivers into the process."""
    import wgpu

    # Mesa looks for a Wayland display, and complains on standard error if this is not set.
    os.environ.setdefault("XDG_RUNTIME_DIR", os.devnull)
    # wgpu logs each graphics API that it cannot start. Errors that matter arrive as exceptions.
    logging.getLogger("wgpu").setLevel(logging.CRITICAL)
    return list(wgpu.gpu.enumerate_adapters_sync())
