"""Builds a 3D model from a folder of photos, and lists the photos that were skipped.

python examples/photos.py PHOTOS PROJECT
"""

import asyncio
import sys

import slackwater


async def main(photos, project):
    async with slackwater.open_runtime(project) as runtime:
        summary = await slackwater.reconstruct(runtime, photos)
    print(f"{summary.registered} of {summary.photos} photos, {summary.points} points")
    for skipped in summary.skipped:
        print(f"{skipped.photo}: {skipped.reason}")


asyncio.run(main(*sys.argv[1:]))
