"""Workers as processes on this machine."""

import os
import signal
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from slackwater.actors.logs import GuardedLogger
from slackwater.actors.ports import frames, linux
from slackwater.actors.ports.lifeline import Lifeline
from slackwater.actors.ports.threaded_process import ThreadedProcess
from slackwater.actors.ports.workers import WorkerLostError
from slackwater.kinds.orders import DropJob, Order, Outcome
from slackwater.kinds.wire import Wire
from slackwater.storage.errors import MachineError, UsageError

EXIT_GRACE_S = 1.0  # for closing what jobs opened; then the worker is killed

# The governor grants cores. Libraries that helped themselves would also sum in a varying order.
_ONE_THREAD = dict.fromkeys(
    (
        "MKL_NUM_THREADS",
        "NUMBA_NUM_THREADS",
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "OPENCV_FOR_THREADS_NUM",
        "VECLIB_MAXIMUM_THREADS",
    ),
    "1",
)
_BROKEN_PIPE = (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.IncompleteRead, OSError)


class WorkerProcess:
    def __init__(self, process: Process, lifeline: Lifeline) -> None:
        assert process.stdin and process.stdout
        self._process = process
        self._lifeline = lifeline
        self._orders = process.stdin
        self._answers = BufferedByteReceiveStream(process.stdout)

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    async def ready(self) -> None:
        await self.ask(frames.CheckKinds(), frames.KindsChecked)

    async def execute(self, orders: Sequence[Order]) -> list[Outcome]:
        return (await self.ask(frames.Execute(list(orders)), frames.Executed)).outcomes

    async def drop(self, job: DropJob) -> None:
        await self.tell(job)

    async def tell(self, value: Wire) -> None:
        # A dead worker shows when it is next asked something.
        with suppress(*_BROKEN_PIPE):
            await self._orders.send(frames.framed(value))

    async def ask(self, value: Wire, expected: type[frames.W]) -> frames.W:
        await self.tell(value)
        try:
            while isinstance(answer := await self._receive(expected), frames.LogLine):
                GuardedLogger(answer.logger).log(answer.level, "%s", answer.text)
        except _BROKEN_PIPE:
            await self.stop()
            status = self._process.returncode or 0
            how = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
            raise WorkerLostError(f"its worker process {how}") from None
        return answer

    async def stop(self) -> None:
        if not self._lifeline.is_held:  # it is stopped, or we are a forked child of its parent
            return
        try:
            with anyio.move_on_after(EXIT_GRACE_S, shield=True):
                with suppress(*_BROKEN_PIPE):
                    await self._orders.send(frames.GOODBYE)
                    await self._orders.aclose()
                await self._process.wait()
        finally:  # no shield stops asyncio's own cancellation
            self._kill()
            with anyio.CancelScope(shield=True):
                await self._process.aclose()

    def _kill(self) -> None:
        if sys.platform != "win32" and self._lifeline.is_held:
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)
        self._lifeline.close()
        if self.alive:
            with suppress(ProcessLookupError):
                self._process.kill()

    async def _receive(self, expected: type[frames.W]) -> frames.W | frames.LogLine:
        length = int.from_bytes(await self._answers.receive_exactly(frames.LENGTH_BYTES))
        if length > frames.MAX_LENGTH:
            raise frames.unreadable("stray bytes are in its pipe")
        return frames.from_worker(await self._answers.receive_exactly(length), expected)


class Processes:
    def __init__(self, hello: frames.Hello) -> None:
        self._hello = hello
        search_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
        self._environment = (
            os.environ | _ONE_THREAD | linux.heap_environment() | {"PYTHONPATH": search_path}
        )

    @asynccontextmanager
    async def start(self) -> AsyncIterator[WorkerProcess]:
        worker = await self.spawn()
        try:
            yield worker
        finally:
            await worker.stop()

    async def spawn(self) -> WorkerProcess:
        """The caller must stop it."""
        with anyio.CancelScope(shield=True):
            try:
                worker = await self._open()
            except OSError as error:
                raise WorkerLostError(f"no worker process could be started: {error}") from error
            await worker.tell(self._hello)
        return worker

    async def check_kinds(self) -> None:
        """Only another process can tell whether a module is importable, and not merely imported."""
        try:
            async with self.start() as worker:
                checked = await worker.ask(frames.CheckKinds(), frames.KindsChecked)
        except WorkerLostError as error:
            raise MachineError(f"the kinds could not be imported: {error}") from error
        if checked.failure:
            raise UsageError(checked.failure.message)

    async def _open(self) -> WorkerProcess:
        lifeline = Lifeline()
        theirs = lifeline.worker_end
        command = [sys.executable, "-P", "-m", "slackwater.actors.ports.worker_main"]
        command += [str(theirs), str(os.getpid())]
        env, passed = self._environment, [] if sys.platform == "win32" else [theirs]
        try:
            try:
                process = await anyio.open_process(command, stderr=None, env=env, pass_fds=passed)
            except NotImplementedError:
                process = ThreadedProcess(command, env=env, pass_fds=passed)
        except BaseException:
            lifeline.close()
            raise
        finally:
            os.close(theirs)
        return WorkerProcess(process, lifeline)
