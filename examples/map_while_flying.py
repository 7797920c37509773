"""Keeps a tracker fresh on a camera's frames, while the camera's key frames extend a 3D model.

    python examples/map_while_flying.py FOLDER

The camera plays back photos of a rendered scene. On a machine with a GPU, feature matching would
run only in the gaps that the tracker leaves.
"""

import shutil
import sys
from contextlib import suppress
from pathlib import Path

import anyio
import cv2

import slackwater
from slackwater.sim.scene import render_photos

PERIOD_MS = 33
FRAMES_PER_PHOTO = 10
KEY_FRAMES_PER_UPDATE = 3

TRACKER = slackwater.Stream(importance="protected", period_ms=PERIOD_MS, max_age_ms=2 * PERIOD_MS)
CONFIG = slackwater.Config(streams={"tracker": TRACKER})


def track(frame):
    return cv2.goodFeaturesToTrack(frame, maxCorners=100, qualityLevel=0.01, minDistance=8)


async def send_frame(runtime, frame, captured_at):
    with suppress(slackwater.RefusedError):  # Refusals are normal under load.
        await runtime.infer("tracker", frame, captured_at=captured_at)


async def fly(runtime, photos, key_frames, map_complete):
    """Shows the tracker each photo for some frames, and the last until the map is complete."""
    started = anyio.current_time()
    frame_number = 0
    async with anyio.create_task_group() as requests:
        while not map_complete.is_set():
            index, repetition = divmod(frame_number, FRAMES_PER_PHOTO)
            if repetition == 0 and index < len(photos):
                frame = cv2.imread(str(photos[index]), cv2.IMREAD_REDUCED_GRAYSCALE_2)
                key_frames.send_nowait(photos[index])
            requests.start_soon(send_frame, runtime, frame, runtime.now())
            frame_number += 1
            await anyio.sleep_until(started + frame_number * PERIOD_MS / 1000)


async def extend_map(runtime, key_frames, count, folder, map_complete):
    """Collects `count` key frames in `folder`, and extends the model after every few."""
    for collected in range(1, count + 1):
        shutil.copy(await key_frames.receive(), folder)
        if collected % KEY_FRAMES_PER_UPDATE == 0:
            summary = await slackwater.reconstruct(runtime, folder)
            print(f"map: {summary.registered} key frames, {summary.points} points")
    map_complete.set()


async def main(project, photos, key_folder):
    sender, receiver = anyio.create_memory_object_stream(len(photos))
    map_complete = anyio.Event()
    async with (
        sender,
        receiver,
        slackwater.open_runtime(project, config=CONFIG, backends={"tracker": track}) as runtime,
    ):
        async with anyio.create_task_group() as group:
            group.start_soon(fly, runtime, photos, sender, map_complete)
            group.start_soon(extend_map, runtime, receiver, len(photos), key_folder, map_complete)
        coverage = (await runtime.statistics()).coverage["tracker"].coverage
        print(f"tracker: {coverage.consumer_miss_permille} per mille missed")


folder = Path(sys.argv[1])
(folder / "keys").mkdir(parents=True, exist_ok=True)
render_photos(folder / "camera", count=6, size=(640, 480))
anyio.run(main, folder / "project", sorted((folder / "camera").iterdir()), folder / "keys")
