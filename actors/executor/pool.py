"""The pool of workers, which chooses a worker for each sequence."""

from anyio.abc import TaskGroup

from slackwater.actors.core.actor import TimeSource
from slackwater.actors.core.bus import MessageBus
from slackwater.actors.executor.supervisor import WorkerSupervisor
from slackwater.actors.messages.tasks import DispatchOrders, TasksSettled
from slackwater.actors.ports.workers.protocols import Workers
from slackwater.kinds.worker.orders import RunOrder


class WorkerPool:
    """The governor grants no more sequences than there are cores, so a worker is always free."""

    def __init__(self, workers: Workers, size: int, clock: TimeSource) -> None:
        self._clock = clock
        self._workers = workers
        self._size = size
        self.supervisors: list[WorkerSupervisor] = []
        self.idle: list[WorkerSupervisor] = []
        self._gpu_supervisor: WorkerSupervisor | None = None

    def start(self, tasks: TaskGroup, bus: MessageBus) -> None:
        self._tasks, self._bus = tasks, bus

    def dispatch(self, dispatch: DispatchOrders) -> None:
        # One worker starts ahead of need, so that its start is not waited for.
        while len(self.idle) < 2 and len(self.supervisors) < self._size:
            supervisor = WorkerSupervisor(self._workers, self._bus, self._clock, self.idle.append)
            self.supervisors.append(supervisor)
            self.idle.insert(0, supervisor)
            self._tasks.start_soon(supervisor.run)
            self._tasks.start_soon(supervisor.watchdog.run)

        order = dispatch.orders[0]
        # GPU work stays on one worker, which has the device open and any paused item in memory.
        on_gpu = isinstance(order, RunOrder) and (
            order.contract.device == "gpu" or order.contract.seconds is not None
        )

        def affinity(supervisor: WorkerSupervisor) -> tuple[bool, bool]:
            return (
                supervisor is self._gpu_supervisor
            ) == on_gpu, order.job.task in supervisor.open_jobs

        supervisor = max(reversed(self.idle), key=affinity)
        self.idle.remove(supervisor)
        if on_gpu:
            self._gpu_supervisor = supervisor
        supervisor.assign(dispatch)

    def release(self, settled: TasksSettled) -> None:
        for supervisor in self.supervisors:
            for task in settled.tasks:
                supervisor.release(task, interrupt=settled.state == "cancelled")
