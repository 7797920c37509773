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

from slackwater.actors.core.logs import GuardedLogger
from slackwater.actors.ports import linux
from slackwater.actors.ports.workers import pipes
from slackwater.actors.ports.workers.lifeline import Lifeline
from slackwater.actors.ports.workers.protocols import WorkerLostError
from slackwater.actors.ports.workers.threaded_process import ThreadedProcess
from slackwater.errors import MachineError, UsageError
from slackwater.kinds.worker.orders import DropJob, Order, Outcome
from slackwater.kinds.worker.wire import Wire

EXIT_GRACE_S = 1.0  # for closing what jobs opened; then the worker is killed

# Numeric libraries get one thread each, since only the governor allocates cores. Their threads
# would also add floats in a varying order, and so make results vary.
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
    """The parent's handle on one worker process. It implements `Worker`."""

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
        await self.ask(pipes.CheckKinds(), pipes.KindsChecked)

    async def execute(self, orders: Sequence[Order]) -> list[Outcome]:
        return (await self.ask(pipes.Execute(list(orders)), pipes.Executed)).outcomes

    async def drop(self, job: DropJob) -> None:
        await self.tell(job)

    async def tell(self, value: Wire) -> None:
        """Sends a message without waiting for an answer."""
        # A dead worker is noticed by the next `ask`.
        with suppress(*_BROKEN_PIPE):
            await self._orders.send(pipes.length_prefixed(value))

    async def ask(self, value: Wire, expected: type[pipes.W]) -> pipes.W:
        """Sends a message and returns its answer, logging the worker's records meanwhile."""
        await self.tell(value)
        try:
            while isinstance(answer := await self._receive(expected), pipes.LogLine):
                GuardedLogger(answer.logger).log(answer.level, "%s", answer.text)
        except _BROKEN_PIPE:
            await self.stop()
            status = self._process.returncode or 0
            how = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
            raise WorkerLostError(f"its worker process {how}") from None
        return answer

    async def stop(self) -> None:
        """Asks the worker to exit, and then kills its process group."""
        if not self._lifeline.is_held:  # already stopped, or this is a fork of the parent
            return
        try:
            with anyio.move_on_after(EXIT_GRACE_S, shield=True):
                with suppress(*_BROKEN_PIPE):
                    await self._orders.send(pipes.STOP)
                    await self._orders.aclose()
                await self._process.wait()
        finally:  # asyncio's `Task.cancel()` gets through anyio's shield, so kill in any case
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

    async def _receive(self, expected: type[pipes.W]) -> pipes.W | pipes.LogLine:
        length = int.from_bytes(await self._answers.receive_exactly(pipes.LENGTH_BYTES))
        if length > pipes.MAX_LENGTH:
            raise pipes.unreadable("stray bytes are in its pipe")
        return pipes.decode_from_worker(await self._answers.receive_exactly(length), expected)


class Processes:
    """Starts worker processes on this machine. It implements `Workers`."""

    def __init__(self, hello: pipes.Hello) -> None:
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
        """Starts a worker, which the caller must stop."""
        with anyio.CancelScope(shield=True):
            try:
                worker = await self._open()
            except OSError as error:
                raise WorkerLostError(f"no worker process could be started: {error}") from error
            await worker.tell(self._hello)
        return worker

    async def check_kinds(self) -> None:
        """Raises `UsageError` if a new worker cannot import the kinds.

        Importing them here would prove nothing: this process may have loaded a module that a new
        interpreter cannot find.
        """
        try:
            async with self.start() as worker:
                checked = await worker.ask(pipes.CheckKinds(), pipes.KindsChecked)
        except WorkerLostError as error:
            raise MachineError(f"the kinds could not be imported: {error}") from error
        if checked.failure:
            raise UsageError(checked.failure.message)

    async def _open(self) -> WorkerProcess:
        lifeline = Lifeline()
        worker_end = lifeline.worker_end
        command = [sys.executable, "-P", "-m", "slackwater.actors.ports.workers.main"]
        command += [str(worker_end), str(os.getpid())]
        env, pass_fds = self._environment, [] if sys.platform == "win32" else [worker_end]
        try:
            try:
                process = await anyio.open_process(command, stderr=None, env=env, pass_fds=pass_fds)
            except NotImplementedError:  # this event loop has no subprocess support
                process = ThreadedProcess(command, env=env, pass_fds=pass_fds)
        except BaseException:
            lifeline.close()
            raise
        finally:
            os.close(worker_end)
        return WorkerProcess(process, lifeline)
