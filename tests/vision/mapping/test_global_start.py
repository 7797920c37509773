from dataclasses import replace

import numpy as np
import pytest

from slackwater.vision.geometry.global_positioning import GlobalPositioningOptions, position_cameras
from slackwater.vision.geometry.rotation_averaging import (
    RotationAveragingOptions,
    average_rotations,
)
from slackwater.vision.geometry.rotations import rotation_from_vector
from slackwater.vision.mapping.global_start import global_model
from tests.vision.mapping import synthetic
from tests.vision.mapping.synthetic import OPTIONS, arc, cloud


@pytest.mark.parametrize("seed", range(5))
def test_averaging_finds_the_rotations_although_the_strongest_edges_are_false(seed):
    rng, count = np.random.default_rng(seed), 20
    true = rotation_from_vector(rng.normal(0, 2, (count, 3)))
    edges = np.array([(one, (one + step) % count) for one in range(count) for step in (1, 2, 3)])
    noise, weights = rng.normal(0, 0.003, (len(edges), 3)), np.ones(len(edges))
    false = [0, 22, 41]
    noise[false], weights[false] = (0.3, 0.5, -0.4), 1.5
    relative = rotation_from_vector(noise) @ true[edges[:, 1]] @ true[edges[:, 0]].mT
    found, residuals_deg = average_rotations(edges, relative, weights, RotationAveragingOptions())
    assert found @ found[0].T == pytest.approx(true @ true[0].T, abs=0.02)
    assert np.flatnonzero(residuals_deg > 5).tolist() == false


@pytest.mark.parametrize("seed", range(3))
def test_positioning_needs_no_first_guess_and_bears_false_matches(seed):
    rng = np.random.default_rng(seed)
    centres, points = rng.normal(0, 4, (8, 3)), rng.normal((0, 0, 12), 3, (120, 3))
    camera, point = np.indices((8, 120)).reshape(2, -1)
    offsets = points[point] - centres[camera]
    offsets[::10] = rng.normal(size=offsets[::10].shape)
    directions = offsets / np.linalg.norm(offsets, axis=1, keepdims=True)
    found = position_cameras(camera, point, directions, GlobalPositioningOptions())
    found, centres = (each - each.mean(axis=0) for each in (found, centres))
    assert found / found.std() == pytest.approx(centres / centres.std(), abs=0.02)


def start(views, points):
    pipeline = synthetic.pipeline(views, *synthetic.observe(views, points))
    return global_model(pipeline.empty, pipeline.pairs, OPTIONS)


def test_a_ring_is_placed_at_once():
    views = arc(15, step_deg=24, exif_focal=800)
    model = start(views, cloud(300))
    assert model.registered.all() and synthetic.errors_deg(model, views).max() < 0.5


def test_a_photo_without_a_third_view_is_left_out_of_the_start():
    views = arc(5, exif_focal=800)
    tracks, pairs = synthetic.observe(views, cloud(400))
    track = np.repeat(np.arange(len(tracks.starts) - 1), np.diff(tracks.starts))
    photo = tracks.photo_index
    kept = np.where(track < 100, photo >= 3, photo < 4)
    tracks = synthetic.make_tracks(track[kept], photo[kept], tracks.xy[kept] - synthetic.SIZE / 2)
    pipeline = synthetic.pipeline(views, tracks, pairs)
    options = replace(OPTIONS, tracks=replace(OPTIONS.tracks, two_view_quota=400))
    model = global_model(pipeline.empty, pipeline.pairs, options)
    assert model.registered.tolist() == [True] * 4 + [False]
