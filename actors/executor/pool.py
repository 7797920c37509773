"""Which worker gets which order."""

from anyio.abc import TaskGroup

from slackwater.actors.core.bus import Clock, MessageBus
from slackwater.actors.executor.supervisor import WorkerSupervisor
from slackwater.actors.messages.tasks import DispatchOrders, TasksSettled
from slackwater.actors.ports.workers.protocols import Workers
from slackwater.kinds.worker.orders import RunOrder


class Pool:
    """The governor grants no more sequences than there are cores, so a seat is always free."""

    def __init__(self, workers: Workers, size: int, clock: Clock) -> None:
        self._clock = clock
        self._workers = workers
        self._size = size
        self.seats: list[WorkerSupervisor] = []
        self.idle: list[WorkerSupervisor] = []
        self._gpu_seat: WorkerSupervisor | None = None

    def start(self, tasks: TaskGroup, bus: MessageBus) -> None:
        self._tasks, self._bus = tasks, bus

    def dispatch(self, dispatch: DispatchOrders) -> None:
        # One worker starts ahead of need, so that its start is not waited for.
        while len(self.idle) < 2 and len(self.seats) < self._size:
            seat = WorkerSupervisor(self._workers, self._bus, self._clock, self.idle.append)
            self.seats.append(seat)
            self.idle.insert(0, seat)
            self._tasks.start_soon(seat.run)
            self._tasks.start_soon(seat.watchdog.run)

        order = dispatch.orders[0]
        # One worker keeps the device, and any item that a gap has left half done.
        on_gpu = isinstance(order, RunOrder) and (
            order.contract.device == "gpu" or order.contract.seconds is not None
        )

        def warmth(seat: WorkerSupervisor) -> tuple[bool, bool]:
            return (seat is self._gpu_seat) == on_gpu, order.job.task in seat.open_jobs

        seat = max(reversed(self.idle), key=warmth)
        self.idle.remove(seat)
        if on_gpu:
            self._gpu_seat = seat
        seat.assign(dispatch)

    def release(self, settled: TasksSettled) -> None:
        for seat in self.seats:
            for task in settled.tasks:
                seat.release(task, interrupt=settled.standing == "cancelled")
