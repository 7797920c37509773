"""Measures the latency that the gateway adds to a direct call of a trivial model."""

import statistics
import time
from pathlib import Path

import tritonclient.grpc as triton
from gateway_setup import ANSWER, FRAME, BenchmarkResult, random_frame, serving
from triton_server import TritonServer

SIZES = {"150 KB": 150_000, "1.2 MB": 1_200_000, "6 MB": 6_000_000}
ANSWER_SLICES = {"four_bytes": "[:4]", "echo": ""}
CALLS_PER_TURN = 20

_TRIVIAL_MODEL_CODE = """
import triton_python_backend_utils as pb

class TritonPythonModel:
    def execute(self, requests):
        frame = pb.get_input_tensor_by_name(requests[0], "FRAME").as_numpy()
        return [pb.InferenceResponse([pb.Tensor("ANSWER", frame{part})])]
"""


def run(venv: str, folder: Path, calls: int) -> BenchmarkResult:
    server = TritonServer(venv, folder)
    for model, part in ANSWER_SLICES.items():
        # Direct calls go to a copy of the model, because the gateway must be its only caller.
        for name in (model, f"{model}_direct"):
            server.add_model(name, FRAME + ANSWER, _TRIVIAL_MODEL_CODE.format(part=part))
    rows = []
    with (
        server,
        serving(server, folder, {model: {} for model in ANSWER_SLICES}) as gateway,
        triton.InferenceServerClient(server.address) as direct,
        triton.InferenceServerClient(gateway.address) as through,
    ):
        for model in ANSWER_SLICES:
            for label, size in SIZES.items():
                paths = {f"{model}_direct": direct, model: through}
                direct_ms, through_ms = _medians_ms(paths, size, calls)
                rows.append(
                    {
                        "answer": model.replace("_", " "),
                        "request": label,
                        "direct, ms": f"{direct_ms:.2f}",
                        "through the gateway, ms": f"{through_ms:.2f}",
                        "added, ms": f"{through_ms - direct_ms:.2f}",
                        "added / direct": f"{through_ms / direct_ms - 1:.2f}",
                    }
                )
    method = (
        f"Medians of {calls} calls from Triton's Python client over loopback, back to back, "
        f"in turns of {CALLS_PER_TURN} after one turn to warm up."
    )
    return BenchmarkResult(rows, method)


def _medians_ms(
    paths: dict[str, triton.InferenceServerClient], size: int, calls: int
) -> list[float]:
    """Times each model through its client, in turns, so that drift affects all alike."""
    frame = random_frame(size)
    durations: dict[str, list[float]] = {model: [] for model in paths}
    for _ in range(0, CALLS_PER_TURN + calls, CALLS_PER_TURN):
        for model, client in paths.items():
            for _ in range(CALLS_PER_TURN):
                start = time.perf_counter()
                client.infer(model, frame)
                durations[model].append(time.perf_counter() - start)
    return [1000 * statistics.median(d[CALLS_PER_TURN:][:calls]) for d in durations.values()]
