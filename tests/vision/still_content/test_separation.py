"""Shoots made of bodies of points, in which a feature's body is known and matching is perfect."""

import itertools

import numpy as np
import pytest

from slackwater.vision.geometry.rotations import rotation_from_vector
from slackwater.vision.still_content.match_graph import MatchGraph
from slackwater.vision.still_content.separation import separate_scene
from slackwater.vision.two_view.pair_thresholds import DEFAULTS
from slackwater.vision.two_view.verification import epipolar_errors, transfer_errors
from slackwater.vision.two_view.verified_matches import (
    PhotoKeypoints,
    positions_of,
    verify_matches,
)

SIZE, FOCAL = (768, 576), 800


def box(seed, count, centre, half_sides):
    return centre + np.random.default_rng(seed).uniform(-1, 1, (count, 3)) * half_sides


ROOM = box(0, 300, [0, 0, 4], [4, 3, 2])
STATUE = box(1, 80, [0, 0, 0], [0.7, 1, 0.7])
CAPTION = box(2, 100, [380, 540, 0], [300, 15, 0])[:, :2]


def seen(points, *, yaw=0.0, pitch=0.0, distance=7.0):
    """Positions in a camera that looks at the origin."""
    turn = rotation_from_vector(np.radians([[pitch + 15, 0, 0], [0, yaw, 0]]))
    in_camera = points @ (turn[0] @ turn[1]).T + [0, 0, distance]
    return FOCAL * in_camera[:, :2] / in_camera[:, 2:] + np.divide(SIZE, 2)


def turned(points, degrees):
    return points @ rotation_from_vector(np.radians([0, degrees, 0])).T


class Shoot:
    """Each photo maps the names of the bodies that it shows to their positions."""

    def __init__(self, photos, noise=0.1, rigs=()):
        rng = np.random.default_rng(0)
        self.bodies = [np.repeat(list(one), [len(xy) for xy in one.values()]) for one in photos]
        ids = [[f"{body}{n}" for body, xy in one.items() for n in range(len(xy))] for one in photos]
        self.photos = []
        for photo in photos:
            xy = np.concatenate(list(photo.values()))
            xy, ones = (xy + rng.normal(0, noise, xy.shape)).astype(np.float32), np.ones(len(xy))
            self.photos.append(PhotoKeypoints(xy, 4 * ones, 0 * ones, 1.0, SIZE))
        pairs = {}
        for first, second in itertools.combinations(range(len(photos)), 2):
            _, *sides = np.intersect1d(ids[first], ids[second], return_indices=True)
            matches = rng.permutation(np.column_stack(sides).astype(np.uint16))
            keypoints = self.photos[first], self.photos[second]
            if verified := verify_matches(keypoints, matches, DEFAULTS, seed=0):
                pairs[first, second] = verified
        self.still, revised = separate_scene(MatchGraph(self.photos, pairs, seed=0), rigs)
        self.pairs = {pair: one for pair, one in (pairs | revised).items() if one}

    def assert_scene_is(self, scene, *, still=()):
        """Every pair keeps nearly all of the scene and nothing else, and its matrix fits that."""
        photos = [photo for photo, bodies in enumerate(self.bodies) if scene in bodies]
        assert sorted(self.pairs) == list(itertools.combinations(photos, 2))
        for (first, second), verified in self.pairs.items():
            bodies = self.bodies[first]
            assert set(bodies[verified.inliers[:, 0]]) == {scene}
            assert len(verified.inliers) > 0.75 * np.count_nonzero(bodies == scene)
            xy = positions_of((self.photos[first], self.photos[second]), verified.inliers)
            errors_of = transfer_errors if verified.flat else epipolar_errors
            assert np.median(errors_of(verified.matrix, xy[:, 0], xy[:, 1])) < 1.5
        for bodies, features in zip(self.bodies, self.still, strict=True):
            assert set(np.flatnonzero(np.isin(bodies, still))) <= set(features)
            # A point on a turntable's axis is still too.
            assert np.isin(bodies[features], still, invert=True).sum() <= (2 if still else 0)


def on_turntable(angle, pitch=0.0):
    return {"statue": seen(turned(STATUE, angle), pitch=pitch), "room": seen(ROOM, pitch=pitch)}


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_turntables_backdrop_is_still_content(noise):
    shoot = Shoot([on_turntable(angle) for angle in range(0, 50, 10)], noise)
    shoot.assert_scene_is("statue", still=["room"])


@pytest.mark.parametrize(("step_deg", "still_views"), [(10, [2, 5]), (0, [])])
def test_what_lies_below_panoramas_is_still_content_only_if_they_have_moved(step_deg, still_views):
    views = [
        {body: seen(points, yaw=0 if body == "below" else yaw)}
        for yaw in (0, step_deg)
        for body, points in [("front", ROOM), ("back", ROOM), ("below", ROOM)]
    ]
    shoot = Shoot(views, rigs="aaabbb")
    assert [view for view, still in enumerate(shoot.still) if len(still) > 200] == still_views
    assert ((2, 5) in shoot.pairs) == (not still_views)


def test_a_photo_of_the_backdrop_alone_pairs_with_none():
    shoot = Shoot([*map(on_turntable, (0, 10, 20)), {"room": seen(ROOM)}])
    shoot.assert_scene_is("statue", still=["room"])


def test_photos_that_share_only_the_backdrop_are_no_pair_although_most_of_it_is_unmarked():
    detail = {"room": seen(ROOM), "detail": seen(box(5, 900, [0, 0, 4], [4, 3, 2]))}
    shoot = Shoot([on_turntable(0), on_turntable(10), detail, detail])
    shoot.assert_scene_is("statue", still=["room"])


def test_a_turntable_that_pauses_keeps_its_repeated_photos():
    shoot = Shoot([on_turntable(angle) for angle in (0, 0, 10, 20, 20)])
    shoot.assert_scene_is("statue", still=["room"])


def test_a_backdrop_is_still_content_although_the_camera_shakes():
    photos = [on_turntable(angle) for angle in range(0, 60, 15)]
    for step, photo in enumerate(photos):
        photo.update({body: xy + np.array([0.5, 2]) * step for body, xy in photo.items()})
    Shoot(photos).assert_scene_is("statue", still=["room"])


def test_rounds_from_two_heights_are_joined_by_the_object_and_not_by_the_backdrop():
    shoot = Shoot([on_turntable(angle, pitch) for pitch in (0, 12) for angle in range(0, 50, 10)])
    shoot.assert_scene_is("statue", still=["room"])


def test_a_caption_is_still_content_even_where_it_outnumbers_the_scene():
    shoot = Shoot([{"room": seen(ROOM[:40], yaw=yaw), "caption": CAPTION} for yaw in (0, 8, 16)])
    shoot.assert_scene_is("room", still=["caption"])


def test_a_caption_and_the_wall_that_a_camera_circles_do_not_feign_a_tripod():
    wall = np.concatenate([box(6, 200, [0, 0, 0], [1.5, 1, 1]), box(7, 60, [0, 0, 0], [1, 1, 0.1])])
    shoot = Shoot([{"wall": seen(wall, yaw=yaw), "caption": CAPTION} for yaw in (0, 3, 6, 20, 30)])
    assert len(shoot.pairs) == 10
    assert min(len(verified.inliers) for verified in shoot.pairs.values()) > 150


def test_a_watermark_that_has_two_places_does_not_become_the_scene():
    places = [CAPTION, CAPTION, CAPTION * 0.7, CAPTION * 0.7]
    photos = [{"room": seen(ROOM[:60], yaw=8 * n), "mark": xy} for n, xy in enumerate(places)]
    Shoot(photos).assert_scene_is("room", still=["mark"])


def test_what_stands_still_before_tripods_is_the_scene():
    Shoot([{"room": seen(ROOM, yaw=yaw)} for yaw in (0, 10, 20) * 3]).assert_scene_is("room")


@pytest.mark.parametrize("passer_by", [STATUE, box(3, 500, [0, 0, 0], [0.4, 0.8, 0.4])], ids=len)
def test_a_solid_that_passes_two_tripods_is_not_the_scene_even_if_it_has_more_features(passer_by):
    photos = [
        {
            "room": seen(ROOM, yaw=yaw),
            "car": seen(passer_by + np.array([x + yaw / 40, 0, 0]), yaw=yaw),
            "caption": CAPTION,
        }
        for yaw in (0, 10)
        for x in np.linspace(-2, 2, 5)
    ]
    Shoot(photos).assert_scene_is("room", still=["caption"])


def test_two_photos_from_one_spot_keep_their_scene_although_something_moves_between_them():
    photos = [on_turntable(0), on_turntable(20), {"room": seen(ROOM, yaw=10)}]
    Shoot(photos).assert_scene_is("room")


def test_a_hovering_camera_has_no_still_content():
    sway = np.random.default_rng(0).normal(0, 0.1, (6, 2))
    photos = [{"room": seen(ROOM, yaw=yaw, pitch=pitch)} for yaw, pitch in sway]
    Shoot([*photos, {"room": seen(ROOM, yaw=10)}]).assert_scene_is("room")


def test_driving_towards_a_far_horizon_keeps_the_near_scene():
    horizon = box(4, 400, [0, -200, 4000], [1500, 200, 100])
    shoot = Shoot(
        [{"room": seen(ROOM, distance=d), "far": seen(horizon, distance=d)} for d in (9, 8, 7, 6)]
    )
    assert len(shoot.pairs) == 6
    for (first, _), verified in shoot.pairs.items():
        assert np.count_nonzero(shoot.bodies[first][verified.inliers[:, 0]] == "room") > 280
