"""Fakes a machine with a GPU's device node, and a driver that a test scripts."""

from slackwater.gpu import adapters

CRASH = "os.kill(os.getpid(), signal.SIGSEGV)"
HANG = "threading.Event().wait()"

WGPU = """
import atexit, os, signal, threading
from types import SimpleNamespace as namespace

def enumerate_adapters_sync():
    {listing}

gpu = namespace(enumerate_adapters_sync=enumerate_adapters_sync)
"""


def install_driver(monkeypatch, folder, listing):
    """Installs a fake wgpu. `listing` is the line of Python that runs to list the adapters."""
    (folder / "nvidiactl").touch()
    (folder / "wgpu.py").write_text(WGPU.format(listing=listing))
    monkeypatch.setattr(adapters, "DEVICES", folder)
    monkeypatch.syspath_prepend(folder)
