"""A camera feeds two models on one slot. The slow one gets only the time that the other leaves.

python examples/camera_loop.py PROJECT
"""

import sys
from contextlib import suppress

import anyio
import cv2
import numpy as np

import slackwater
from slackwater import Stream

FRAMES, PERIOD_MS = 60, 33

CONFIG = slackwater.Config(
    streams={
        "corners": Stream(importance="protected", period_ms=PERIOD_MS, max_age_ms=2 * PERIOD_MS),
        "edges": Stream(importance="best_effort", period_ms=PERIOD_MS, max_age_ms=500),
    }
)
# Blocking functions run in threads. An ONNX Runtime session would go in the same way.
BACKENDS = {
    "corners": lambda frame: cv2.goodFeaturesToTrack(frame, 100, 0.01, 8),
    "edges": lambda frame: cv2.Canny(cv2.bilateralFilter(frame, 9, 50, 50), 50, 150),
}


async def ask(runtime, stream, frame, captured_at):
    # A frame that is refused has been overtaken by a newer one.
    with suppress(slackwater.RefusedError):
        await runtime.infer(stream, frame, captured_at=captured_at)


async def main(project):
    async with slackwater.open_runtime(project, config=CONFIG, backends=BACKENDS) as runtime:
        frame, started = np.empty((240, 320), np.uint8), anyio.current_time()
        async with anyio.create_task_group() as calls:
            for number in range(FRAMES):
                await anyio.sleep_until(started + number * PERIOD_MS / 1000)
                cv2.randu(frame, 0, 256)
                for stream in CONFIG.streams:
                    calls.start_soon(ask, runtime, stream, frame, runtime.now())
        for stream, told in (await runtime.statistics()).coverage.items():
            missed = told.coverage.consumer_miss_permille
            print(f"{stream}: {sum(told.results.values())} results, {missed} per mille missed")


anyio.run(main, sys.argv[1])
