import io
from types import SimpleNamespace

import anyio
import anyio.from_thread
import pytest
from PIL import Image

from slackwater.kinds.builtin.photo import Photo, WorkingCopy
from slackwater.photos.report.updating import prepare_report
from slackwater.storage.assets import Asset


@pytest.mark.anyio
async def test_an_interrupt_does_not_wait_for_every_thumbnail():
    Image.new("RGB", (8, 8)).save(jpeg := io.BytesIO(), "JPEG")
    copy = WorkingCopy(Asset("copy", jpeg.getvalue()), 8, 8, 1.0, 0)
    was_read = []

    async def result(type):
        return {n: Photo(name=n, digest=n, width=8, height=8, working_copy=copy) for n in "abc"}

    def read(asset):
        was_read.append(asset)
        anyio.from_thread.run_sync(scope.cancel)
        return asset.inline

    with anyio.CancelScope() as scope:
        await prepare_report(SimpleNamespace(read=read), SimpleNamespace(result=result))
    assert scope.cancelled_caught and len(was_read) == 1
