from benchmarks.kills import VICTIMS, run_kills
from slackwater.sim.scene import render_photos


def test_a_real_kill_of_parent_worker_or_group_loses_nothing(tmp_path):
    render_photos(tmp_path / "photos", count=4, size=(480, 360))
    assert run_kills(tmp_path / "photos", tmp_path, kills=3, seed=1) == dict.fromkeys(VICTIMS, 1)
