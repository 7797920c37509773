import os
import subprocess
import sys

KERNEL = """
import sys
import numpy as np
from slackwater.kinds.compiling import kernel

@kernel
def roots(values):
    for at in range(len(values)):
        values[at] = at**0.5
    return values[-1]

print(roots(np.empty(5)), sum(roots.stats.cache_hits.values()), "numba.np.arraymath" in sys.modules)
"""


def test_a_cached_kernel_runs_without_the_compiler(tmp_path):
    """It rests on names that are numba's own, so this fails if numba changes them."""
    (script := tmp_path / "roots.py").write_text(KERNEL)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.check_output([sys.executable, script], env=environment, text=True).split()
        for _ in range(2)
    )
    assert first == ["2.0", "0", "True"]
    assert second == ["2.0", "1", "False"]
