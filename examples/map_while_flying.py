"""A camera keeps a protected model fresh, while its key frames extend a 3D model.

    python examples/map_while_flying.py FOLDER

The camera is played from a rendered scene. Matching on a GPU would run only in the model's gaps.
"""

import itertools
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import anyio
import cv2

import slackwater
from slackwater.sim.scene import render_photos

PERIOD_MS, FRAMES_PER_VIEW, KEY_FRAMES_PER_UPDATE = 33, 10, 3

TRACKER = slackwater.Stream(importance="protected", period_ms=PERIOD_MS, max_age_ms=2 * PERIOD_MS)


async def fly(runtime, views, key_frames, mapped):
    """Hovers at the last view until the map has caught up."""

    async def track(frame, captured_at):
        with suppress(slackwater.RefusedError):
            await runtime.infer("tracker", frame, captured_at=captured_at)

    async with anyio.create_task_group() as calls:
        started = anyio.current_time()
        for number in itertools.takewhile(lambda _: not mapped.is_set(), itertools.count()):
            await anyio.sleep_until(started + number * PERIOD_MS / 1000)
            view, step = divmod(number, FRAMES_PER_VIEW)
            if step == 0 and view < len(views):
                frame = cv2.imread(str(views[view]), cv2.IMREAD_REDUCED_GRAYSCALE_2)
                key_frames.send_nowait(views[view])
            calls.start_soon(track, frame, runtime.now())


async def extend_map(runtime, key_frames, count, folder, mapped):
    for taken in range(1, count + 1):
        shutil.copy(await key_frames.receive(), folder)
        if taken % KEY_FRAMES_PER_UPDATE == 0:
            summary = await slackwater.reconstruct(runtime, folder)
            print(f"map: {summary.registered} key frames, {summary.points} points")
    mapped.set()


async def main(folder, views):
    config = slackwater.Config(streams={"tracker": TRACKER})
    backends = {"tracker": lambda frame: cv2.goodFeaturesToTrack(frame, 100, 0.01, 8)}
    sender, receiver = anyio.create_memory_object_stream(len(views))
    async with (
        sender,
        receiver,
        slackwater.open_runtime(folder / "project", config=config, backends=backends) as runtime,
    ):
        async with anyio.create_task_group() as tasks:
            mapped = anyio.Event()
            tasks.start_soon(fly, runtime, views, sender, mapped)
            tasks.start_soon(extend_map, runtime, receiver, len(views), folder / "keys", mapped)
        told = (await runtime.statistics()).coverage["tracker"].coverage
        print(f"tracker: {told.consumer_miss_permille} per mille missed")


folder = Path(sys.argv[1])
(folder / "keys").mkdir(parents=True, exist_ok=True)
render_photos(folder / "camera", count=6, size=(640, 480))
anyio.run(main, folder, sorted((folder / "camera").iterdir()))
