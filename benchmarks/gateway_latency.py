"""What the gateway adds to a call, beside what a direct call to a trivial model takes."""

import statistics
import time
from pathlib import Path

import tritonclient.grpc as triton
from gateway_rig import ANSWER, FRAME, Report, frame_of, serving
from triton_server import TritonServer

SIZES = {"150 KB": 150_000, "1.2 MB": 1_200_000, "6 MB": 6_000_000}
ANSWERS = {"four_bytes": "[:4]", "echo": ""}
CALLS_PER_TURN = 20

_TRIVIAL = """
import triton_python_backend_utils as pb

class TritonPythonModel:
    def execute(self, requests):
        frame = pb.get_input_tensor_by_name(requests[0], "FRAME").as_numpy()
        return [pb.InferenceResponse([pb.Tensor("ANSWER", frame{part})])]
"""


def run(venv: str, folder: Path, calls: int) -> Report:
    server = TritonServer(venv, folder)
    for model, part in ANSWERS.items():
        # Direct calls have a twin of their own, since the gateway must be a model's only caller.
        for name in (model, f"{model}_direct"):
            server.add_model(name, FRAME + ANSWER, _TRIVIAL.format(part=part))
    rows = []
    with (
        server,
        serving(server, folder, {model: {} for model in ANSWERS}) as gateway,
        triton.InferenceServerClient(server.address) as direct,
        triton.InferenceServerClient(gateway.address) as through,
    ):
        for model in ANSWERS:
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
    return Report(rows, method)


def _medians_ms(
    paths: dict[str, triton.InferenceServerClient], size: int, calls: int
) -> list[float]:
    frame = frame_of(size)
    durations: dict[str, list[float]] = {model: [] for model in paths}
    for _ in range(0, CALLS_PER_TURN + calls, CALLS_PER_TURN):
        for model, client in paths.items():
            for _ in range(CALLS_PER_TURN):
                start = time.perf_counter()
                client.infer(model, frame)
                durations[model].append(time.perf_counter() - start)
    return [1000 * statistics.median(d[CALLS_PER_TURN:][:calls]) for d in durations.values()]
