"""Feeds one camera to two models that share a slot.

    python examples/camera_loop.py PROJECT

The corner detector is protected, so the slower edge detector gets only the time that is left.
"""

import sys
from contextlib import suppress

import anyio
import cv2
import numpy as np

import slackwater
from slackwater import Stream

FRAME_COUNT = 60
PERIOD_MS = 33

CONFIG = slackwater.Config(
    streams={
        "corners": Stream(importance="protected", period_ms=PERIOD_MS, max_age_ms=2 * PERIOD_MS),
        "edges": Stream(importance="best_effort", period_ms=PERIOD_MS, max_age_ms=500),
    }
)


# A blocking backend runs in a thread. A call to an ONNX Runtime session would work the same way.
def find_corners(frame):
    return cv2.goodFeaturesToTrack(frame, maxCorners=100, qualityLevel=0.01, minDistance=8)


def find_edges(frame):
    smoothed = cv2.bilateralFilter(frame, d=9, sigmaColor=50, sigmaSpace=50)
    return cv2.Canny(smoothed, threshold1=50, threshold2=150)


async def send_frame(runtime, stream, frame, captured_at):
    # Refusals are normal under load, and the next frame is already on its way.
    with suppress(slackwater.RefusedError):
        await runtime.infer(stream, frame, captured_at=captured_at)


async def run_camera(runtime):
    """Sends a frame of noise to both streams in each period, without waiting for the results."""
    frame = np.empty((240, 320), np.uint8)  # One buffer is enough, because `infer` copies it.
    started = anyio.current_time()
    async with anyio.create_task_group() as requests:
        for number in range(FRAME_COUNT):
            await anyio.sleep_until(started + number * PERIOD_MS / 1000)
            cv2.randu(frame, 0, 256)
            for stream in CONFIG.streams:
                requests.start_soon(send_frame, runtime, stream, frame, runtime.now())


async def main(project):
    backends = {"corners": find_corners, "edges": find_edges}
    async with slackwater.open_runtime(project, config=CONFIG, backends=backends) as runtime:
        await run_camera(runtime)
        statistics = await runtime.statistics()
    for name, stream in statistics.coverage.items():
        results = sum(stream.results.values())
        missed = stream.coverage.consumer_miss_permille
        print(f"{name}: {results} results, {missed} per mille missed")


anyio.run(main, sys.argv[1])
