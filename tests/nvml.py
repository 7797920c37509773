"""A stand-in for one card behind nvidia-ml-py, whose calls can fail or hang."""

import functools
import secrets
import threading

import pytest

from slackwater.actors.ports import nvml

SHORT_DEADLINE_S = 0.5
HANG_S = 30  # so that a call without a deadline fails its test, and does not stop the suite


class FakeCard:
    def __init__(self, pynvml, monkeypatch):
        self._pynvml = pynvml
        self._monkeypatch = monkeypatch
        self._hung = set()
        self._recovered = threading.Event()
        self.name, self.driver, self.uuid = "Card", "555.1", f"test-{secrets.token_hex(4)}"
        self.sm_mhz, self.memory_mhz, self.locked_mhz = 1900, 2000, None
        self.too_hot = False
        self.unsupported = set()
        self.calls = []
        self.waited_out = False
        too_hot = pynvml.nvmlClocksEventReasonSwThermalSlowdown
        for name, answer in {
            "Init": lambda: None,
            "Shutdown": lambda: None,
            "SystemGetDriverVersion": lambda: self.driver,
            "DeviceGetCount": lambda: 1,
            "DeviceGetHandleByIndex": lambda index: ["handle"][index],
            "DeviceGetUUID": lambda _: self.uuid,
            "DeviceGetName": lambda _: self.name,
            "DeviceGetPerformanceState": lambda _: 2,
            "DeviceGetEnforcedPowerLimit": lambda _: 250_000,
            "DeviceGetCurrentClocksEventReasons": lambda _: too_hot if self.too_hot else 0,
            "DeviceGetClockInfo": self._clock,
            "DeviceGetMaxClockInfo": lambda _, which: 2000,
            "DeviceSetGpuLockedClocks": lambda _, low, high: setattr(self, "locked_mhz", high),
            "DeviceResetGpuLockedClocks": lambda _: setattr(self, "locked_mhz", None),
        }.items():
            monkeypatch.setattr(pynvml, f"nvml{name}", functools.partial(self._call, name, answer))

    def hang(self, name):
        self._monkeypatch.setattr(nvml, "DEADLINE_S", SHORT_DEADLINE_S)
        self._hung.add(name)

    def recover(self):
        """Unblocks the hung calls, and waits for them and for the calls queued behind them."""
        self._recovered.set()
        for thread in threading.enumerate():
            if thread.name == "NVML call":
                thread.join()

    def _call(self, name, answer, *arguments):
        self.calls.append(name)
        if name in self._hung and not self._recovered.wait(HANG_S):
            self.waited_out = True
            self._recovered.set()
        if name in self.unsupported:
            raise self._pynvml.NVMLError_NotSupported()
        return answer(*arguments)

    def _clock(self, _, which):
        if which == self._pynvml.NVML_CLOCK_SM:
            return self.locked_mhz or self.sm_mhz
        if self.memory_mhz is None:
            raise self._pynvml.NVMLError_NotSupported()
        return self.memory_mhz


def fake_card(monkeypatch):
    """Yields a `FakeCard`. Wrap this function in `pytest.fixture` to use it."""
    card = FakeCard(pytest.importorskip("pynvml"), monkeypatch)
    yield card
    card.recover()
    assert not card.waited_out, "a hung call was waited for"
