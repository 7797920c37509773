import subprocess
import sys
from pathlib import Path

from slackwater.kinds import builtin
from slackwater.kinds.builtin.catalogue import KIND_OF_JOB


def test_every_folder_with_a_job_is_listed():
    folders = {path.parent.name for path in Path(builtin.__file__).parent.glob("*/job.py")}
    assert {job.__module__.split(".")[-2] for job in KIND_OF_JOB} == folders


def test_loading_every_job_loads_no_heavy_library():
    code = "import sys, slackwater.kinds.builtin.catalogue; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "cv2", "numba", "PIL", "wgpu"} & set(loaded)
