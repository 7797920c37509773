"""The pipeline from Python, in real workers."""

import functools
import shutil

import anyio
import numpy as np
import pytest
from PIL import Image

import slackwater
from tests.api.photos import harbour
from tests.vision.images.pictures import exif, save, save_dng, save_video, stored_for, texture

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def runtime(tmp_path):
    async with slackwater.open_runtime(tmp_path / "project") as runtime:
        yield runtime


def upright(view):
    with Image.open(harbour.source(view)) as image:
        return np.asarray(image)


def computed(summary):
    return {kind: count for kind, count in summary.computed.items() if count}


async def test_a_project_remembers_its_photos_through_a_shoot(runtime, tmp_path):
    card = harbour.put(tmp_path / "card", range(4))
    first = await slackwater.reconstruct(runtime, card)
    assert (first.photos, first.registered, first.scan_sets) == (4, 4, {"card": 4})

    shutil.rmtree(card)
    unplugged = await slackwater.reconstruct(runtime, card)
    assert (unplugged.digest, computed(unplugged)) == (first.digest, {})

    second = tmp_path / "second"
    harbour.put(second, [4]).joinpath(harbour.name(4)).rename(second / harbour.name(0))
    both = await slackwater.reconstruct(runtime, second)
    assert both.camera_from_world.keys() - first.camera_from_world.keys() == {"second/view_000.jpg"}
    assert both.registered == 5
    assert (both.computed["features.extract.rootsift"], both.computed["matcher.run"]) == (1, 4)

    save(second / harbour.name(0), upright(4), quality=80)
    changed = await slackwater.reconstruct(runtime)
    assert changed.photos == changed.registered == 5 and changed.digest != both.digest

    await slackwater.reconstruct(runtime, forget="second/view_000.jpg")
    without = await slackwater.reconstruct(runtime, second)
    assert without.camera_from_world.keys() == first.camera_from_world.keys()
    assert without.forgotten == ["second/view_000.jpg"]
    back = await slackwater.reconstruct(runtime, second / harbour.name(0))
    assert computed(back).keys() >= {"incremental_reconstruction.run"} and back.registered == 5
    assert not back.computed["sparse_sfm.run"] and not back.computed["matcher.run"]
    for name, pose in first.camera_from_world.items():
        assert np.allclose(back.camera_from_world[name], pose, atol=0.02)

    second.rename(tmp_path / "moved")
    moved = await slackwater.reconstruct(runtime, tmp_path / "moved")
    assert not moved.computed["incremental_reconstruction.run"] + moved.computed["sparse_sfm.run"]
    assert list(moved.camera_from_world.values()) == list(back.camera_from_world.values())


async def test_earlier_options_are_found_again(runtime, tmp_path):
    card = harbour.put(tmp_path / "card", range(4))
    first = await slackwater.reconstruct(runtime, card)
    other = await slackwater.reconstruct(runtime, card, features="orb")
    assert other.registered == 4 and other.digest != first.digest
    assert not other.computed["photo_quality.triage"]
    again = await slackwater.reconstruct(runtime, card, features="rootsift")
    assert (again.digest, computed(again)) == (first.digest, {})


async def test_a_call_that_fails_leaves_the_model(runtime, tmp_path):
    card = harbour.put(tmp_path / "card", range(3))
    first = await slackwater.reconstruct(runtime, card)
    (tmp_path / "empty").mkdir()
    for wrong, words in [
        ({"photos": tmp_path / "crad"}, "no such file"),
        ({"photos": tmp_path / "empty"}, "holds no photos"),
        ({"photos": ""}, "empty name"),
        ({"forget": "view_009.jpg"}, "no such photo"),
        ({"forget": "caf\udce9.jpg"}, "no such photo"),  # as Python holds a Latin-1 argument
        ({"keep": "caf\udce9.jpg"}, "no such photo"),
        ({"scan_set": "a/b"}, "plain folder name"),
        ({"scan_set": "caf\udce9"}, "plain folder name"),
        ({"quality": "best"}, "not one of"),
    ]:
        with pytest.raises(slackwater.UsageError, match=words):
            await slackwater.reconstruct(runtime, **wrong)
    with pytest.raises(slackwater.NoModelError, match=r"forgotten one.*left as it was"):
        await slackwater.reconstruct(runtime, forget=card)
    assert len(harbour.images(runtime.project)[0]) == 3
    assert (await slackwater.reconstruct(runtime, keep=card)).digest == first.digest


@pytest.mark.parametrize("features", ["rootsift", "orb"])
async def test_all_eight_orientations_give_one_right_model(runtime, tmp_path, features):
    for view in range(8):
        pixels = stored_for(upright(view), view + 1)
        save(tmp_path / f"card/{view}.jpg", pixels, quality=95, exif=exif(view + 1))
    await slackwater.reconstruct(runtime, tmp_path / "card", features=features)

    images, model = harbour.images(runtime.project)
    assert model.compute_mean_reprojection_error() < 0.7
    poses = {}
    for view, turns in enumerate([0, None, 2, None, None, 1, None, 3]):
        name = f"developed/{view}.jpg" if turns is None else f"{view}.jpg"
        folder = runtime.project / "images" if turns is None else tmp_path / "card"
        with Image.open(folder / name) as stored:
            assert (images[name].camera.width, images[name].camera.height) == stored.size
        clockwise = np.linalg.matrix_power([[0, -1, 0], [1, 0, 0], [0, 0, 1]], turns or 0)
        poses[view] = clockwise @ images[name].cam_from_world().matrix()
    assert harbour.worst_error_deg(poses) < 1.5
    assert len({camera.focal_length for camera in model.cameras.values()}) == 1


async def test_a_card_of_every_form_gives_one_photo_for_each_shot(runtime, tmp_path):
    card, noon = tmp_path / "carte été", "2020:01:01 12:00:00"
    tags = exif(model="Rendered", DateTimeOriginal=noon)
    save(card / "0.JPG", upright(0), quality=95, exif=tags)
    save_dng(card / "0.DNG", upright(0), taken_at=noon)
    save_dng(card / "1.dng", upright(1))
    save(card / "2.heic", upright(2), quality=80)
    save_video(card / "2.mp4", [upright(3)])
    save(card / "写真/4.webp", upright(4), quality=95)
    save(card / "5.png", np.zeros_like(upright(5)))
    save_dng(card / "6.dng", texture())
    summary = await slackwater.reconstruct(runtime, card)

    developed = {"developed/1.jpg", "developed/2.jpg", "developed/2-2-000000.jpg"}
    assert harbour.images(runtime.project)[0].keys() == developed | {"0.JPG", "写真/4.webp"}
    assert all((runtime.project / "images" / name).is_file() for name in developed)
    assert (summary.photos, [left.photo for left in summary.skipped]) == (7, ["5.png", "6.dng"])


async def test_a_project_among_its_photos_does_not_take_in_its_own_images(runtime):
    for view in range(3):
        save_dng(runtime.project / f"images/{view}.dng", upright(view))
    first = await slackwater.reconstruct(runtime, runtime.project / "images")
    again = await slackwater.reconstruct(runtime, runtime.project / "images")
    assert (again.photos, again.registered, again.digest) == (3, 3, first.digest)


async def test_calls_at_the_same_time_take_turns_and_all_count(runtime, tmp_path):
    add = functools.partial(slackwater.reconstruct, runtime, quality="fast", matcher="cpu")
    await add(harbour.put(tmp_path / "a", range(3)))
    async with anyio.create_task_group() as calls:
        calls.start_soon(add, harbour.put(tmp_path / "b", [3]))
        calls.start_soon(add, harbour.put(tmp_path / "c", [4]).iterdir())
    assert (await add()).scan_sets == {"a": 3, "b": 1, "c": 1}
