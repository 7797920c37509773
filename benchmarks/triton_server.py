"""A real Triton server with Python models, on free loopback ports, for tests and benchmarks."""

import contextlib
import os
import secrets
import signal
import socket
import subprocess
import time
from collections.abc import (
    Callable,
    Sequence,
)
from pathlib import Path
from typing import Any, Self

import tritonclient.grpc as triton

START_TIMEOUT_S = 120
# Below the ephemeral ports, so that no outgoing connection takes a restarting server's port.
PORTS = range(12_000, 32_000)

_ports = iter(secrets.SystemRandom().sample(PORTS, len(PORTS)))


def free_address() -> str:
    """Returns a loopback address that is free now, and never the same one twice."""
    for port in _ports:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return f"127.0.0.1:{port}"
    raise RuntimeError("no port is free")


def until(condition: Callable[[], Any], timeout_s: float = 30) -> Any:
    """Polls until the condition holds, because another process offers no event to wait on."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)
    return value


def is_ready(address: str) -> bool:
    """Asks whether a server is ready, on a new channel so that no reconnect backoff applies."""
    options = [("grpc.use_local_subchannel_pool", 1)]
    with (
        contextlib.suppress(triton.InferenceServerException),
        triton.InferenceServerClient(address, channel_args=options) as client,
    ):
        return client.is_server_ready(client_timeout=5)
    return False


class TritonServer:
    """A Triton process. `venv` is the folder in which .ci/install-triton has installed it."""

    def __init__(self, venv: str, folder: Path, *options: str) -> None:
        self._options = options
        self._venv = Path(venv).absolute()
        self._log = Path(folder) / "triton.log"
        self._regions = f"slackwater_{secrets.token_hex(8)}_"
        self._process = None
        self.repository = Path(folder) / "models"
        self.address = free_address()

    def add_model(
        self, name: str, config: str, code: str, versions: Sequence[int] = (1,), instance: str = ""
    ) -> None:
        for version in versions:
            (folder := self.repository / name / str(version)).mkdir(parents=True)
            (folder / "model.py").write_text(code)
        (self.repository / name / "config.pbtxt").write_text(
            f'backend: "python"\ninstance_group {{ kind: KIND_CPU count: 1 {instance} }}\n{config}'
        )

    def start(self) -> None:
        home = self._venv / "lib/python3.11/site-packages/pytriton/tritonserver"
        command = [
            home / "bin/tritonserver",
            f"--model-repository={self.repository}",
            f"--backend-directory={home / 'backends'}",
            f"--backend-config=python,shm-region-prefix-name={self._regions}",
            "--model-control-mode=explicit",
            "--load-model=*",
            "--allow-http=false",
            "--allow-metrics=false",
            "--grpc-address=127.0.0.1",
            f"--grpc-port={self.address.rpartition(':')[2]}",
            *self._options,
        ]
        # Models find numpy through the first Python on the path. Bytecode in a model's folder
        # would count as a change to the model.
        environment = {"PATH": f"{self._venv}/bin:/usr/bin:/bin", "PYTHONDONTWRITEBYTECODE": "1"}
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                command, env=environment, stdout=log, stderr=log, start_new_session=True
            )
        until(lambda: self._process.poll() is not None or is_ready(self.address), START_TIMEOUT_S)
        assert self._process.poll() is None, self._log.read_text()

    def kill(self) -> None:
        """Kills the server and its models' processes at once, and removes their shared memory."""
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None
        for region in Path("/dev/shm").glob(f"{self._regions}*"):
            region.unlink()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
