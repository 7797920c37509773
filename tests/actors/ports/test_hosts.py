"""Workers and the project's lock under an application that forks, or whose loop has no pipes."""

import asyncio
import multiprocessing
import os
import subprocess
import sys
import textwrap

import psutil
import pytest

from slackwater import Config, TaskError, open_runtime
from slackwater.storage.lock import ProjectBusyError, owned, owner
from tests.actors.ports.workers.test_processes import ROOT, has_ended, until
from tests.actors.ports.workers.unruly import KINDS
from tests.jobs import lines, squares

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize(
    ("fork", "how"), [("os.fork", "spawn"), ("ctypes.PyDLL(None).fork", "hang")], ids=["os", "C"]
)
async def test_a_forked_child_keeps_no_worker_of_its_killed_parent(tmp_path, fork, how):
    log = str(tmp_path / "log")
    script = f"""
        import anyio, ctypes, os, psutil, slackwater, tests.jobs
        async def main():
            kinds = tests.jobs.KINDS
            async with slackwater.open_runtime({str(tmp_path)!r}, kinds=kinds) as runtime:
                await runtime.submit("troubled", {{"count": 1, "how": {how!r}, "log": {log!r}}})
                while len(tests.jobs.lines({log!r})) < {3 if how == "spawn" else 1}:
                    await anyio.sleep(0.01)
                descendants = psutil.Process().children(recursive=True)
                if not {fork}():
                    os.write(1, " ".join(str(each.pid) for each in descendants).encode() + b"\\n")
                    os.read(0, 1)
                    os._exit(0)
                await anyio.sleep_forever()
        anyio.run(main)
    """
    command, pipe = [sys.executable, "-c", textwrap.dedent(script)], subprocess.PIPE
    with subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe) as parent:
        descendants = [psutil.Process(int(pid)) for pid in parent.stdout.readline().split()]
        parent.kill()
        parent.wait()
        assert descendants
        await until(lambda: all(map(has_ended, descendants)))
        if fork == "os.fork":
            with owned(tmp_path):
                pass


@pytest.mark.anyio
async def test_after_a_fork_leaving_closes_jobs_and_frees_the_project(tmp_path):
    opened, log = str(tmp_path / "opened"), str(tmp_path / "log")
    forking = multiprocessing.get_context("fork")
    child = forking.Process(target=(release := forking.Event()).wait)
    try:
        async with open_runtime(tmp_path, kinds=KINDS, config=Config(cpus=1)) as runtime:
            job = {"count": 1, "how": "hang", "resource_log": opened, "log": log}
            await runtime.submit("opener", job)
            await until(lambda: lines(log))
            child.start()
        assert lines(opened) == ["open", "close"]
        with owned(tmp_path):
            assert child.is_alive()
    finally:
        release.set()
        child.join()


def test_a_forked_child_that_unwinds_leaves_its_parents_lock_alone(tmp_path):
    with (lock := owned(tmp_path)):
        child = multiprocessing.get_context("fork").Process(target=lock.__exit__, args=[None] * 3)
        child.start()
        child.join()
        assert (child.exitcode, owner(tmp_path)) == (0, os.getpid())
        with pytest.raises(ProjectBusyError), owned(tmp_path):
            pass


@pytest.mark.parametrize(
    ("boot_shift_s", "start_shift_s", "is_found"),
    [(0.7, 0, True), (3600, 3600, True), (0, 5, False)],
    ids=["Windows's boot time wavers", "Linux's clock is set", "the process id is reused"],
)
def test_the_owner_is_known_by_its_start(
    tmp_path, monkeypatch, boot_shift_s, start_shift_s, is_found
):
    booted, started = psutil.boot_time(), psutil.Process().create_time()
    with owned(tmp_path):
        monkeypatch.setattr(psutil, "boot_time", lambda: booted + boot_shift_s)
        monkeypatch.setattr(psutil.Process, "create_time", lambda _: started + start_shift_s)
        assert owner(tmp_path) == (os.getpid() if is_found else None)


class SocketsOnlyLoop(asyncio.SelectorEventLoop):
    """Like Windows's selector loop. Its own wake-up socket does not go through `add_reader`."""

    def _unsupported(self, *arguments, **options):
        raise NotImplementedError

    _make_subprocess_transport = _make_read_pipe_transport = _unsupported
    _make_write_pipe_transport = add_reader = add_writer = add_signal_handler = _unsupported


def test_tasks_run_on_a_loop_without_processes_and_pipes(tmp_path):
    log, data = str(tmp_path / "log"), os.urandom(2**20)

    async def main():
        async with open_runtime(tmp_path, kinds=KINDS) as runtime:
            assert await (await runtime.submit("echo", {"data": data})).result() == {"": data}

            with pytest.raises(TaskError, match="killed by signal 9"):
                await (await runtime.submit("troubled", {"count": 1, "how": "die"})).wait()

            stuck = await runtime.submit("troubled", {"count": 1, "how": "spawn", "log": log})
            await until(lambda: len(lines(log)) == 3)
            processes = [psutil.Process(int(pid)) for pid in lines(log)[1:]]
            await stuck.cancel()
            await until(lambda: all(map(has_ended, processes)))

            assert await (await runtime.submit("square", {"count": 50})).result() == squares(50)

    children = set(psutil.Process().children())
    with asyncio.Runner(loop_factory=SocketsOnlyLoop) as runner:
        runner.run(main())
    assert set(psutil.Process().children()) <= children
