import os
import runpy
import stat
import subprocess
import sys
import tempfile
import types

import numba
import numpy as np
import pytest

from slackwater.vision.jit import cache

KERNEL = """
import numpy as np
from slackwater.vision.jit.kernels import kernel

@kernel
def roots(values):
    for at in range(len(values)):
        values[at] = at**0.5
    return values[-1]

if __name__ == "__main__":
    import sys
    print(roots(np.empty(5)), len(roots.stats.cache_hits), "numba.np.arraymath" in sys.modules)
"""

on_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX's owners and limits")


class Install:
    """A module with a kernel, on a machine with a home and a temporary folder of its own."""

    def __init__(self, root, monkeypatch):
        self.root, self.script = root, root / "roots.py"
        self.script.write_text(KERNEL)
        self.beside, self.home, self.temporary = root / "__pycache__", root / "home", root / "tmp"
        self.temporary.mkdir(0o700)
        monkeypatch.setenv("HOME", str(self.home))
        monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
        monkeypatch.setattr(tempfile, "tempdir", str(self.temporary))
        monkeypatch.setattr(numba.config, "CACHE_DIR", "")
        cache._warn_of_no_folder.cache_clear()

    def block(self, *folders):
        """A file in a folder's place stops root too, which permissions do not."""
        for folder in folders:
            folder.touch()

    def run(self, dtype=float):
        """Imports the module anew, calls its kernel, and says where the code came from."""
        roots = runpy.run_path(self.script, run_name=__name__)["roots"]
        assert roots(np.empty(5, dtype)) == 2
        return "loaded" if roots.stats.cache_hits else "compiled"

    def files(self):
        return list(self.root.rglob("roots.roots-*"))


@pytest.fixture
def install(tmp_path, monkeypatch):
    return Install(tmp_path, monkeypatch)


def test_a_cached_kernel_runs_without_the_compiler(install):
    """The cache uses numba's private names, so this fails if numba changes them."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(install.root / "chosen")}
    first, second = (
        subprocess.check_output([sys.executable, install.script], env=environment, text=True)
        for _ in range(2)
    )
    assert first.split() == ["2.0", "0", "True"]
    assert second.split() == ["2.0", "1", "False"]
    assert [file.parent.name for file in install.files()] == ["chosen"]


def test_other_types_and_other_source_are_compiled_anew(install):
    assert [install.run(dtype) for dtype in ("f8", "f4", "f8", "f4")] == [
        *["compiled"] * 2,
        *["loaded"] * 2,
    ]
    install.script.write_text(KERNEL.replace("at**0.5", "at * 0.5"))
    assert install.run() == "compiled"


CALLER = """
import callee
from slackwater.vision.jit.kernels import kernel

@kernel
def roots(values):
    return callee.outer(4.0)
"""
CALLEE = """
from slackwater.vision.jit.kernels import subroutine_with_callees

POWER = 0.5

def inner(value):
    return value**POWER

@subroutine_with_callees
def outer(value):
    return inner(value)
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [("inner(value)\n", "inner(value) + 2\n"), ("value**POWER", "value"), ("0.5", "1.0")],
    ids=["subroutine", "its callee", "constant"],
)
def test_a_change_in_another_file_that_a_kernel_calls_is_compiled(install, monkeypatch, old, new):
    def run(source):
        monkeypatch.setitem(sys.modules, "callee", callee := types.ModuleType("callee"))
        exec(source, vars(callee))
        roots = runpy.run_path(install.script, run_name=__name__)["roots"]
        return roots(np.empty(5)), "loaded" if roots.stats.cache_hits else "compiled"

    install.script.write_text(CALLER)
    assert [run(CALLEE), run(CALLEE)] == [(2, "compiled"), (2, "loaded")]
    assert run(CALLEE.replace(old, new)) == (4, "compiled")


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


DAMAGE = {
    "empty": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "zeros": lambda content: bytes(len(content)),
    "garbage": lambda content: np.random.default_rng(0).bytes(len(content)),
    "first bit": lambda content: flipped(content, 0),
    "a bit of the code": lambda content: flipped(content, len(content) // 10),
    "last bit": lambda content: flipped(content, len(content) - 1),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_compiled_again_and_replaced(install, damage):
    install.run()
    (file,) = install.files()
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert [install.run(), install.run()] == ["compiled", "loaded"]


def test_the_code_of_another_signature_is_not_run_under_this_ones_name(install):
    install.run("f4")
    (other,) = install.files()
    install.run()
    (own,) = set(install.files()) - {other}
    other.replace(own)
    assert install.run() == "compiled"


def test_a_file_that_can_be_neither_read_nor_replaced_is_kept_elsewhere(install):
    install.run()
    (file,) = install.files()
    file.unlink()
    file.mkdir()
    assert [install.run(), install.run()] == ["compiled", "loaded"]


@on_posix
@pytest.mark.parametrize("has_home", [True, False])
def test_a_read_only_install_keeps_its_code_in_a_private_folder(install, has_home):
    install.block(install.beside, *([] if has_home else [install.home]))
    assert [install.run(), install.run()] == ["compiled", "loaded"]
    (file,) = install.files()
    assert file.is_relative_to(install.home if has_home else install.temporary)
    assert stat.S_IMODE(file.parent.stat().st_mode) == 0o700


@on_posix
def test_with_no_folder_at_all_every_run_compiles_and_one_warning_says_so(install, caplog):
    install.temporary.rmdir()
    install.block(install.beside, install.home, install.temporary)
    assert [install.run(), install.run()] == ["compiled", "compiled"]
    assert caplog.text.count("set NUMBA_CACHE_DIR") == 1


@on_posix
def test_a_full_disk_costs_only_compile_time_and_leaves_no_file(install):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    install.script.write_text(limit + KERNEL)
    folders = {"NUMBA_CACHE_DIR": str(install.root / "chosen"), "TMPDIR": str(install.temporary)}
    command = [sys.executable, "-B", install.script]
    done = subprocess.run(command, env=os.environ | folders, capture_output=True, text=True)
    assert done.stdout.split()[:2] == ["2.0", "0"], done.stderr
    assert "set NUMBA_CACHE_DIR" in done.stderr
    assert not install.files()


def give_away(folder):
    if os.geteuid():
        pytest.skip("only root can give a folder to another user")
    os.chown(folder, 12345, -1)


def replace_by_link(folder):
    folder.symlink_to(folder.rename(folder.with_name("elsewhere")))


EXPOSURES = {
    "writable by all": lambda folder: folder.chmod(0o1777),
    "writable by its group": lambda folder: folder.chmod(0o770),
    "another user's": give_away,
    "a link": replace_by_link,
    "in a folder where all can rename it": lambda folder: folder.parent.chmod(0o777),
    "in another user's folder": lambda folder: give_away(folder.parent),
}


@on_posix
@pytest.mark.parametrize("exposure", EXPOSURES)
def test_a_fallback_that_another_user_could_fill_is_neither_read_nor_written(install, exposure):
    install.block(install.beside, install.home)
    install.temporary.chmod(0o1777)
    assert [install.run(), install.run()] == ["compiled", "loaded"]
    (file,) = install.files()
    EXPOSURES[exposure](file.parent)
    assert install.run() == "compiled"
    file.unlink()
    install.run()
    assert not file.exists()
