import base64
import json
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from slackwater.outputs import view
from slackwater.sim.scene_camera import looking_at
from tests.api.outputs.models import random_arrays, write


class Page(HTMLParser):
    def __init__(self, project):
        super().__init__()
        self.source = (project / "report.html").read_text(encoding="utf-8")
        self.tags, self.texts = [], []
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, text):
        self.texts.append(text)

    def after(self, text, count=1):
        return self.texts[self.texts.index(text) + 1 :][:count]

    def drawn(self, name):
        data = json.loads(re.search(r'application/json">(.*?)</script>', self.source)[1])
        return np.frombuffer(base64.b64decode(data[name]), "<f4").reshape(-1, 3)


def test_the_page_accounts_for_every_photo(tmp_path):
    arrays = random_arrays()
    write(tmp_path, arrays, left_out={"x.jpg": "no overlap", "b.cr2": "RAW"})
    page = Page(tmp_path)
    assert page.after("Photos registered") == ["4 of 6"]
    errors = arrays["error_px"][arrays["photo_index"] == 1]
    assert page.after("día 0-1.jpg", 4) == ["2", "900.0", str(len(errors)), f"{errors.mean():.2f}"]
    assert page.after("x.jpg") == ["no overlap"]
    assert page.after("b.cr2") == ["RAW"]


def test_names_stay_text_and_the_page_points_nowhere(tmp_path):
    name = "<b>$view &amp; </script>{}.jpg"
    write(tmp_path, random_arrays(), name=name, left_out={"<i>.jpg": "<u>"})
    page = Page(tmp_path)
    assert {name.format("0-0"), "<i>.jpg", "<u>"} <= set(page.texts)
    assert not {"b", "i", "u", "link", "img"} & set(page.tags)
    assert str(tmp_path) not in page.source and "://" not in page.source


def test_the_view_has_a_bounded_number_of_points(tmp_path, monkeypatch):
    monkeypatch.setattr(view, "MAX_POINTS", 20)
    write(tmp_path, random_arrays(points=50))
    assert 10 <= len(Page(tmp_path).drawn("points")) <= 20


def test_the_view_stands_upright_and_unmirrored_in_any_frame(tmp_path):
    centres = np.array([(-7, -7, 5), (-3, -9, 5), (0, -10, 5), (7, -7, 5)], float)
    poses = np.array([looking_at(centre, np.zeros(3), 0) for centre in centres])
    poses[:, :, :3] @= Rotation.random(None, 1).as_matrix()
    write(tmp_path, random_arrays() | {"camera_from_world": poses})
    x, y, z = Page(tmp_path).drawn("cameras")[::5].T
    assert (y < 0).all() and y == pytest.approx(y[0], rel=0.05)
    assert (z < 0).all() and (np.diff(x) > 0).all()
