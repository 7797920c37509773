"""Sets up what the gateway's benchmarks share: sleeping models on Triton, and a gateway."""

import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tomlkit
import tritonclient.grpc as triton
from prometheus_client.parser import text_string_to_metric_families
from triton_server import TritonServer, free_address, is_ready, until


class BenchmarkResult(NamedTuple):
    rows: list[dict[str, str]]
    method: str
    failures: Sequence[str] = ()
    """Checks that did not hold. Any of them fails the run."""


TIMED_CALLS = 300
FRAME = 'input { name: "FRAME" data_type: TYPE_UINT8 dims: -1 }\n'
ANSWER = 'output { name: "ANSWER" data_type: TYPE_UINT8 dims: -1 }\n'

_SLEEPING_MODEL_CODE = """
import math, random, time
import numpy as np
import triton_python_backend_utils as pb

SIGMA = math.log({p99_ms} / {p50_ms}) / 2.326

class TritonPythonModel:
    def execute(self, requests):
        time.sleep(max(0, {p50_ms} * random.lognormvariate(0, SIGMA) - {overhead_ms}) / 1000)
        return [pb.InferenceResponse([pb.Tensor("ANSWER", np.zeros(4, np.uint8))])]
"""


class SleepingModel(NamedTuple):
    """A model that sleeps for a log-normal time instead of computing."""

    importance: str
    p50_ms: float
    p99_ms: float
    priority: int
    """The priority in Triton's rate limiter, where 1 is the highest."""


# Three models as measured on a laptop GPU, and published with the Vigilant Inference Governor.
# The figures are those of a whole call, as its client sees it.
MODELS = {
    "detector": SleepingModel("protected", 14.916, 17.470, 1),
    "pose": SleepingModel("high", 3.987, 5.506, 2),
    "depth": SleepingModel("high", 7.908, 9.534, 2),
}


def serial_triton(venv: str, folder: Path, overhead_ms: float = 0.0) -> TritonServer:
    """Builds a Triton that runs one call at a time, as all need the rate limiter's one resource.

    Each model sleeps `overhead_ms` less than its latency, to make up for the call's own overhead.
    """
    server = TritonServer(venv, folder, "--rate-limit=execution_count")
    resource = 'resources { name: "executor" global: true count: 1 }'
    for name, model in MODELS.items():
        limiter = f"rate_limiter {{ {resource} priority: {model.priority} }}"
        code = _SLEEPING_MODEL_CODE.format(**model._asdict(), overhead_ms=overhead_ms)
        server.add_model(name, FRAME + ANSWER, code, instance=limiter)
    return server


def median_call_ms(server: TritonServer, model: str, frame: list[triton.InferInput]) -> float:
    durations = []
    with triton.InferenceServerClient(server.address) as client:
        for _ in range(TIMED_CALLS):
            start = time.perf_counter()
            client.infer(model, frame)
            durations.append(time.perf_counter() - start)
    return 1000 * statistics.median(durations)


def streams_at(load_percent: int) -> dict[str, dict[str, Any]]:
    """Returns the streams at a load, which shortens their periods as in the published ramp."""
    streams = {}
    for name, model in MODELS.items():
        scale = 4600 if name == "depth" else 2300
        streams[name] = {
            "class": model.importance,
            "period_ms": (period_ms := scale // load_percent),
            "deadline_ms": 3 * period_ms // 2,
            "max_age_ms": 2 * scale // load_percent,
            "variants": [{"model": name, "p50_ms": model.p50_ms, "p99_ms": model.p99_ms}],
        }
    return streams


def random_frame(size: int) -> list[triton.InferInput]:
    pixels = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    return [triton.InferInput("FRAME", [size], "UINT8").set_data_from_numpy(pixels)]


class Gateway(NamedTuple):
    address: str
    metrics_address: str

    def metrics(self) -> dict[str, float]:
        """Scrapes the metrics, and sums each one over its labels."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self.metrics_address}/metrics") as response:
            families = text_string_to_metric_families(response.read().decode())
        return {family.name: sum(sample.value for sample in family.samples) for family in families}


@contextmanager
def serving(server: TritonServer, folder: Path, streams: dict[str, Any]) -> Iterator[Gateway]:
    gateway = Gateway(free_address(), free_address())
    listeners = {"listen": gateway.address, "metrics": gateway.metrics_address}
    settings = {"triton": {"address": server.address}, "gateway": listeners, "streams": streams}
    (file := folder / "gateway.toml").write_text(tomlkit.dumps(settings))
    command = [sys.executable, "-m", "slackwater", "serve", file]
    # Linux divides CPU time among sessions, and Triton also runs in a session of its own.
    with (
        (log := folder / "gateway.log").open("wb") as errors,
        subprocess.Popen(command, stderr=errors, start_new_session=True) as process,
    ):
        try:
            until(lambda: process.poll() is not None or is_ready(gateway.address))
            if process.poll() is None:
                yield gateway
        finally:
            process.terminate()
            if process.wait():
                raise SystemExit(f"the gateway failed:\n{log.read_text()}")
