"""Finding a GPU, without loading wgpu on a machine that plainly has none."""

from __future__ import annotations

import logging
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from slackwater.storage.errors import MachineError

if TYPE_CHECKING:
    from wgpu import GPUAdapter  # type: ignore[import-untyped]

# Best first. A driver may leave the type unknown, so only these two prove that it is hardware.
HARDWARE_TYPES = ("DiscreteGPU", "IntegratedGPU")
# OpenGL drivers do not state a type, and wgpu guesses one from the name.
SOFTWARE_NAMES = ("llvmpipe", "lavapipe", "softpipe", "swiftshader", "basic render", "software")

DEVICES = Path("/dev")
# How Linux exposes GPUs: DRM, NVIDIA, Jetson (two generations), WSL, Mali and Adreno.
GPU_NODES = ("dri/renderD*", "nvidiactl", "nvgpu/*/ctrl", "nvhost-gpu", "dxg", "mali0", "kgsl-3d0")


def has_hardware_gpu() -> bool:
    """Whether there is an adapter that is no software renderer. Call it only in a worker."""
    nodes = (node for pattern in GPU_NODES for node in DEVICES.glob(pattern))
    if sys.platform == "linux" and not any(os.access(node, os.R_OK | os.W_OK) for node in nodes):
        return False
    return any(map(is_hardware, adapters()))


def best_adapter() -> GPUAdapter:
    """Prefers hardware, and accepts a software renderer."""
    found = adapters()
    if not found:
        raise MachineError(
            "no GPU adapter was found: install your card's driver and, on Linux, Vulkan "
            "(Debian and Ubuntu: apt install libvulkan1 mesa-vulkan-drivers), or use the CPU"
        )
    hardware = sorted(
        filter(is_hardware, found), key=lambda one: HARDWARE_TYPES.index(one.info["adapter_type"])
    )
    return (hardware or found)[0]


def is_hardware(adapter: GPUAdapter) -> bool:
    name = adapter.info["device"].lower()
    is_software = any(software in name for software in SOFTWARE_NAMES)
    return adapter.info["adapter_type"] in HARDWARE_TYPES and not is_software


def adapters() -> list[GPUAdapter]:
    """Every adapter that wgpu can reach, found in silence."""
    import wgpu

    # Mesa looks for a Wayland display, and complains on standard error if this is not set.
    os.environ.setdefault("XDG_RUNTIME_DIR", os.devnull)
    # wgpu logs each backend that it cannot start. Faults that matter arrive as exceptions.
    logging.getLogger("wgpu").setLevel(logging.CRITICAL)
    return list(wgpu.gpu.enumerate_adapters_sync())
