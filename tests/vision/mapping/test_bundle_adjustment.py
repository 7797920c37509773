import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slackwater.vision.cameras.lenses import Lenses
from slackwater.vision.geometry.rotations import rotation_of
from slackwater.vision.mapping import block_solver
from slackwater.vision.mapping.bundle_adjustment import Adjustment, Freedom
from slackwater.vision.mapping.normal_equations import RESIDUAL, Cameras, Sightings, _project
from slackwater.vision.mapping.triangulation import triangulate
from tests.vision.mapping import synthetic

LENS = np.array([500, 4, -3, -0.08, 0.01])


def projected(unknowns, rotation, fisheye):
    """The Jacobians and the residual, at a turn, a centre, a lens, a spare and a point."""
    turn, centre, lens, _, point = np.split(unknowns, [3, 6, 11, 12])
    cameras = Cameras((rotation_of(turn) @ rotation)[None], centre[None], lens[None], [fisheye])
    out = np.zeros((2, 16))
    assert _project(Sightings([0, 1], [0], [0], np.zeros((1, 2)), [1]), cameras, 0, point, out) >= 0
    return out


@given(seed=st.integers(0, 999), fisheye=st.booleans())
def test_jacobians_are_the_numeric_ones_and_rays_undo_the_projection(seed, fisheye):
    rng = np.random.default_rng(seed)
    rotation, centre, ray = (
        rotation_of(rng.normal(size=3)),
        rng.normal(size=3),
        rng.uniform(-1, 1, 2),
    )
    at = np.concatenate([np.zeros(3), centre, LENS, [0], centre + 4 * np.append(ray, 1) @ rotation])
    ahead, behind = (
        np.array([projected(at + step, rotation, fisheye)[:, RESIDUAL] for step in steps])
        for steps in (1e-6 * np.eye(15), -1e-6 * np.eye(15))
    )
    out = projected(at, rotation, fisheye)
    assert out[:, :RESIDUAL] == pytest.approx((ahead - behind).T / 2e-6, abs=1e-4)

    one = np.ones(1)
    lenses = Lenses(np.zeros(1, np.intp), LENS[None], one, one > 0, one, np.array([fisheye]))
    assert lenses.rays(0, out[None, :, RESIDUAL])[0] == pytest.approx(ray, abs=1e-5)


def disturbed():
    views = synthetic.arc(6, exif_focal=800)
    _, bundle = synthetic.blank(views, synthetic.observe(views, synthetic.cloud(150), reach=0)[0])
    rng = np.random.default_rng(0)
    for index, centre in enumerate(synthetic.centres(views)):
        bundle.place(index, views[index].pose[:, :3], centre + rng.normal(0, 0.01, 3))
    triangulate(bundle)
    return views, bundle


def adjusted(bundle, **options):
    adjustment = Adjustment(bundle, np.flatnonzero(bundle.length), 1.0, **options)
    adjustment.run(20)
    return adjustment


def test_adjusting_reaches_the_noise_despite_outliers():
    views, bundle = disturbed()
    bundle.xy[::25] += 30
    errors = adjusted(bundle, freedom=Freedom(focal=0.05)).errors
    assert np.median(errors) < 1.3 * synthetic.NOISE_PX
    assert synthetic.errors_deg(bundle, views).max() < 0.3


def test_only_the_moving_photos_move():
    _, bundle = disturbed()
    before, moving = bundle.centres.copy(), np.arange(6) > 3
    adjusted(bundle, moving=moving)
    assert ((bundle.centres != before).any(axis=1) == moving).all()


def test_fixes_draw_the_model_to_them():
    views, bundle = disturbed()
    bundle.fixes[:], bundle.fix_deviations[:] = 1.1 * synthetic.centres(views) + 1, 0.1
    adjusted(bundle)
    assert np.abs(bundle.centres - bundle.fixes).max() < 0.03


def test_the_sparse_solver_agrees_with_the_dense_one(monkeypatch):
    (_, dense), (_, sparse) = disturbed(), disturbed()
    adjusted(dense, freedom=Freedom(focal=0.05, k1=0.1))
    monkeypatch.setattr(block_solver, "MAX_DENSE_NODES", 0)
    adjusted(sparse, freedom=Freedom(focal=0.05, k1=0.1))
    assert sparse.centres == pytest.approx(dense.centres, abs=1e-6)
    assert sparse.lenses.values == pytest.approx(dense.lenses.values, abs=1e-5)
