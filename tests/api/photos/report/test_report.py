import base64
import io
import json
import re

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import ExifTags, Image

from slackwater.kinds.builtin.photo import Photo, WorkingCopy
from slackwater.photos.report import view
from slackwater.photos.report.content import (
    PhotoRow,
    ReportContent,
    StageTiming,
    ViewGraphEdge,
    is_up_to_date,
)
from slackwater.photos.report.lenses import lens_groups
from slackwater.photos.report.rendering import write_report
from slackwater.photos.report.thumbnails import thumbnails
from slackwater.sim.scene.camera import looking_at
from slackwater.storage.assets import Asset
from slackwater.vision.cameras.camera import Camera
from slackwater.vision.geo.gps_fix import GpsFix
from tests.api.photos.models import loaded, random_arrays, stored
from tests.vision.images.pictures import digest, quadrants, save


def copy_of(pixels):
    Image.fromarray(pixels).save(jpeg := io.BytesIO(), "JPEG")
    return WorkingCopy(Asset("copy", jpeg.getvalue()), *pixels.shape[1::-1], 1.0, 0)


def report(project, *arrays, name="día {}.jpg", others=(), edges=(), uncertainty_deg=0.05):
    models, photos, read = stored(arrays, name)
    models = [replace(model, uncertainty_deg=uncertainty_deg) for model in models]
    secrets = {
        "working_copy": copy_of(quadrants()),
        "gps": GpsFix(48.8584, 2.2945),
        "camera": "SN77",
    }
    rows = [PhotoRow(p.name, "", replace(p, **secrets), int(p.digest[0])) for p in photos.values()]
    timings = [StageTiming("Matching", 45, 1.5), StageTiming("Mapping", 0, 0.0)]
    content = ReportContent("stamp", models, [*rows, *others], edges, timings)
    write_report(project, content, lambda asset: asset.inline or read(asset))
    return project / "report.html"


def cells(tab, selector):
    return tab.locator(f"{selector} td").all_inner_texts()


def test_the_page_accounts_for_every_photo(tmp_path, visit):
    arrays, lost = random_arrays(), Photo(name="x.jpg", digest="x", width=9, height=9)
    lost = replace(lost, working_copy=copy_of(quadrants()))
    others = [PhotoRow("x.jpg", "no overlap", lost), PhotoRow("y.cr2", "cut short")]
    edges = [
        ViewGraphEdge(0, 1, 900),
        ViewGraphEdge(1, 2, 300),
        ViewGraphEdge(2, 3, 400),
        ViewGraphEdge(1, 4, 20),
    ]
    tab = visit(report(tmp_path, arrays, others=others, edges=edges))

    assert tab.locator("dd").first.inner_text() == "4 of 6"
    errors = arrays["error_px"][arrays["photo_index"] == 1]
    measures = ["3", "1,220", str(len(errors)), f"{errors.mean():.2f}", "900"]
    assert cells(tab, "#photo-1")[1:] == ["día 0-1.jpg", "good", *measures]
    assert cells(tab, "#photo-4")[1:5] == ["x.jpg\nno overlap", "not placed", "1", "20"]
    assert cells(tab, "#photo-5")[1:4] == ["y.cr2\ncut short", "skipped", ""]
    assert "between x.jpg and día 0-1.jpg" in tab.locator("li").first.inner_text()
    assert cells(tab, "#timings")[:7] == ["Matching", "45", "1.50", "", "Mapping", "reused", "0.00"]

    tab.locator("circle").last.click()
    assert tab.locator("tr:target").get_attribute("id") == "photo-4"
    assert tab.locator("tr:target img").evaluate("i => i.decode().then(() => i.naturalWidth)") == 96


@pytest.mark.parametrize(
    ("uncertainty_deg", "verdict"),
    [
        (0.05, "hold together, and their poses are precise, with an uncertainty of 0.05°"),
        (0.3, "is 0.30°: poses may be off by half a degree"),
        (0.5, "is 0.50°: poses may be off by a degree or more; add photos"),
        (None, "is not estimated: give --remap"),
    ],
)
def test_the_verdict_follows_the_uncertainty(tmp_path, uncertainty_deg, verdict):
    page = report(tmp_path, random_arrays(), uncertainty_deg=uncertainty_deg).read_text("utf-8")
    assert verdict in page and ("hold together" in page) == (uncertainty_deg == 0.05)


def test_the_lenses_of_one_camera_are_compared():
    photos = [Photo(name=name, digest=name, width=640, height=480) for name in "abcd"]
    photos[0] = replace(photos[0], camera="another")
    wide, long = (Camera("RADIAL", 640, 480, (*each, 0, 0)) for each in [(9, 1, 1), (9.9, 4, 5)])
    zoomed, single = lens_groups(photos, [wide, wide, long, long])
    assert zoomed.finding() == "2 lenses, which differ in zoom by 10% and in centre by 5 px"
    assert (single.photos, single.finding()) == (photos[:1], "a lens of its own")


def test_the_view_turns_when_it_is_dragged(tmp_path, visit):
    tab = visit(report(tmp_path, random_arrays()))
    drawn = "(canvas) => new Promise(requestAnimationFrame).then(() => canvas.toDataURL())"
    before = tab.eval_on_selector("canvas", drawn)
    tab.drag_and_drop("canvas", "canvas", target_position={"x": 700, "y": 300})
    assert tab.eval_on_selector("canvas", drawn) != before


def test_names_stay_text_and_the_page_gives_nothing_away(tmp_path, visit):
    name = '<b>$view &amp; "</title></script>{}.jpg'
    others, edges = [PhotoRow("<i>{0}.jpg", "<u>")], [ViewGraphEdge(0, 1, 20)]
    path = report(tmp_path, random_arrays(), name=name, others=others, edges=edges)
    tab = visit(path)
    tab.locator("circle").first.hover()
    assert cells(tab, "#photo-0")[1] == tab.inner_text("#preview") == name.format("0-0")
    assert cells(tab, "#photo-4")[1] == "<i>{0}.jpg\n<u>" and not tab.locator("b, i, u").count()
    source = re.sub(r"[\w+/]{100,}", "", path.read_text("utf-8"))
    assert not any(secret in source for secret in (str(tmp_path), "://", "48.85", "SN77"))


def test_a_camera_shows_its_photo_and_leads_to_its_row_in_any_model(tmp_path, visit):
    tab = visit(report(tmp_path, random_arrays(), random_arrays(1)))
    tab.select_option("select", index=1)
    place = tab.evaluate("viewer.projector()(viewer.cameras, 2 * 15)")
    tab.hover("canvas", position={"x": place["x"], "y": place["y"]})
    assert tab.inner_text("#preview") == "día 1-2.jpg"
    tab.mouse.down()
    tab.mouse.up()
    assert cells(tab, "tr:target")[1] == "día 1-2.jpg"


def test_a_run_with_no_model_says_what_to_shoot_once(tmp_path, visit):
    photo = Photo(name="", digest="", width=9, height=9, working_copy=copy_of(quadrants()))
    tab = visit(report(tmp_path, others=[PhotoRow(name, "no overlap", photo) for name in "abcd"]))
    assert tab.locator("dd").all_inner_texts() == ["0 of 4"] and tab.is_hidden("canvas")
    headline, advice = tab.locator("li").all_inner_texts()
    assert "no model" in headline and "No match leads to b and 2 more" in advice


def test_a_thousand_photos_make_a_bounded_page_that_sorts_and_searches(tmp_path, visit):
    edges = [
        ViewGraphEdge(a, (a + b) % 1000, a + 30 - b) for a in range(1000) for b in range(1, 30)
    ]
    path = report(tmp_path, random_arrays(photos=1000, points=20), edges=edges)
    source = path.read_text("utf-8")
    assert source.count("<img") == 1000 and len(re.findall(r"M\d+ \d+Q", source)) <= 6000

    tab = visit(path)
    tab.locator("th button").nth(3).dispatch_event("click")
    column = tab.locator("#photos td:nth-child(5)").all_text_contents()
    matches = [int(cell.replace(",", "")) for cell in column]
    assert len(matches) == 1000 and matches == sorted(matches)
    tab.fill("#search", "DÍA 0-99")
    assert tab.locator("#photos tbody tr:not([hidden])").count() == 11


def test_a_page_knows_what_it_reports(tmp_path):
    assert not is_up_to_date(tmp_path, "stamp")
    report(tmp_path, random_arrays())
    assert is_up_to_date(tmp_path, "stamp") and not is_up_to_date(tmp_path, "other")


def test_thumbnails_are_small_and_upright_and_a_lost_file_has_none(tmp_path):
    upright = quadrants(400, 600)
    path = save(tmp_path / "rejected.png", np.rot90(upright))
    photo = Photo(name="", digest=digest(path), width=600, height=400, orientation=6)
    copied = replace(photo, working_copy=copy_of(np.rot90(upright)))
    rows = [
        PhotoRow("", "", copied),
        *(PhotoRow("", "", photo, path=p) for p in (path, tmp_path / "no")),
    ]
    *jpegs, lost = thumbnails(rows, lambda asset: asset.inline, {})
    assert lost is None
    for image in (Image.open(io.BytesIO(jpeg)) for jpeg in jpegs):
        assert image.size == (85, 128)
        assert image.getpixel((9, 9)) == pytest.approx(upright[0, 0], abs=9)


def test_a_strip_too_thin_to_reduce_does_not_fail_the_report(tmp_path):
    path = save(tmp_path / "strip.jpg", np.zeros((3, 1600), np.uint8))
    photo = Photo(name="", digest="", width=1600, height=3)
    (made,) = thumbnails([PhotoRow("", "", photo, path=path)], None, {})
    # Some releases of Pillow can reduce it, and others raise.
    assert made is None or Image.open(io.BytesIO(made)).size == (128, 1)


@pytest.mark.parametrize("name", ["rejected.jpg", "rejected.tif"])
def test_a_rejected_photos_thumbnail_is_upright_and_has_none_of_its_tags(tmp_path, name):
    (exif := Image.Exif()).update({ExifTags.Base.Orientation: 6, ExifTags.Base.Model: "SN77"})
    Image.fromarray(np.rot90(quadrants(400, 600))).save(tmp_path / name, exif=exif, comment="SN77")
    photo = Photo(name="", digest="", width=600, height=400, orientation=6)
    (jpeg,) = thumbnails([PhotoRow("", "", photo, path=tmp_path / name)], None, {})
    assert Image.open(io.BytesIO(jpeg)).size == (85, 128) and b"SN77" not in jpeg


def drawn(arrays, name):
    (data,) = json.loads(view.encode_views([loaded(arrays)], [[0, 1, 2, 3]]))
    return np.frombuffer(base64.b64decode(data[name]), "<f4").reshape(-1, 3)


@pytest.mark.parametrize("stretch", [(1, 1, 1), (1, 30, 1), (9, 9, 0)])
def test_the_first_view_has_the_cameras_and_most_points_in_sight(tmp_path, visit, stretch):
    arrays = random_arrays(photos=9, points=300)
    tab = visit(report(tmp_path, arrays | {"points": arrays["points"] * stretch}))
    shown = """(name) => {
        const array = viewer[name], project = viewer.projector(), { width, height } = viewer.canvas;
        return Array.from({ length: array.length / 3 }, (_, n) => project(array, 3 * n))
            .map(({ x, y }) => [x / width, y / height]);
    }"""
    points, cameras = (np.array(tab.evaluate(shown, name)) for name in ("points", "cameras"))
    in_sight = (abs(points - 0.5) < 0.5).all(axis=1)
    assert (abs(cameras - 0.5) < 0.5).all() and in_sight.mean() > 0.85
    assert np.ptp([*points[in_sight], *cameras], axis=0).max() > 0.7


def test_the_view_has_a_bounded_number_of_points(monkeypatch):
    monkeypatch.setattr(view, "MAX_POINTS", 20)
    assert 10 <= len(drawn(random_arrays(points=50), "points")) <= 20


def test_the_view_stands_upright_and_unmirrored_behind_the_cameras():
    centres = np.array([(7, -7, 5), (9, -3, 5), (10, 0, 5), (7, 7, 5)], float)
    poses = np.array([looking_at(centre, np.zeros(3), np.pi / 2) for centre in centres])
    x, y, z = drawn(random_arrays() | {"camera_from_world": poses}, "cameras")[::5].T
    assert (y < 0).all() and y == pytest.approx(y[0], rel=0.05)
    assert (z < 0).all() and (np.diff(x) > 0).all()
