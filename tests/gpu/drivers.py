"""A machine with a GPU's device node, whose driver does what a test says."""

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
    """`listing` is the line of Python that a probe runs when it lists the adapters."""
    (folder / "nvidiactl").touch()
    (folder / "wgpu.py").write_text(WGPU.format(listing=listing))
    monkeypatch.setattr(adapters, "DEVICES", folder)
    monkeypatch.syspath_prepend(folder)
