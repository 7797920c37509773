"""The entry point of a worker process, which runs until its parent stops it or dies.

A thread puts the parent's messages on the queue `orders`, and the main thread executes them. The
event `idle` is set while no job is running.
"""

import gc
import signal

# At the default threshold of 700, a fifth of NumPy's and numba's import time is spent collecting.
gc.set_threshold(100_000)
# The terminal may send Ctrl-C to workers too, but only the parent decides whether they stop.
signal.signal(signal.SIGINT, signal.SIG_IGN)

import logging
import os
import queue
import sys
import threading
import time
import traceback
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

import msgspec

from slackwater.actors.ports import linux
from slackwater.actors.ports.workers import pipes
from slackwater.actors.ports.workers.output import ParentPipe
from slackwater.errors import UsageError
from slackwater.kinds.registry import Registry
from slackwater.kinds.worker.failure import Failure
from slackwater.kinds.worker.orders import DropJob
from slackwater.kinds.worker.runner import Runner
from slackwater.kinds.worker.wire import Wire
from slackwater.storage.assets import Assets
from slackwater.storage.files import Disk

UNWIND_GRACE_S = 0.5  # for a job in the middle of an item to close what it opened
PARENT_CHECK_PERIOD_S = 0.5


def read_orders(
    pipe: BinaryIO, orders: queue.SimpleQueue[Wire | None], idle: threading.Event
) -> None:
    """Queues the parent's messages. Runs in a thread, to notice a closed pipe during an item."""
    try:
        while length := int.from_bytes(pipe.read(pipes.LENGTH_BYTES)):
            orders.put(pipes.TO_WORKER.decode(pipe.read(length)))
    except msgspec.DecodeError:
        pass  # the parent was interrupted in the middle of a message
    finally:
        shut_down(orders, idle)


def watch_parent(
    parent: int, orders: queue.SimpleQueue[Wire | None], idle: threading.Event
) -> None:
    """Polls for the parent's death, since a child that it forked may keep its pipes open."""
    while os.getppid() == parent:
        time.sleep(PARENT_CHECK_PERIOD_S)
    shut_down(orders, idle)


def shut_down(orders: queue.SimpleQueue[Wire | None], idle: threading.Event) -> None:
    """Ends the main loop, interrupts a running item, and exits after a grace period."""
    orders.put(None)
    if not idle.is_set():
        os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(UNWIND_GRACE_S)
    os._exit(1)


def serve_orders(
    orders: queue.SimpleQueue[Wire | None], answers: ParentPipe, idle: threading.Event
) -> None:
    """The main loop: handles each of the parent's messages until `shut_down` queues None."""
    hello = orders.get()
    if not isinstance(hello, pipes.Hello):
        return
    try:
        registry = Registry.from_paths(hello.kinds)
    except UsageError as error:
        # The kinds cannot be imported. Stay alive, to give the parent that error as each answer.
        failure = Failure.of(error)
        while order := orders.get():
            if isinstance(order, pipes.CheckKinds):
                answers.send(pipes.KindsChecked(failure))
            elif isinstance(order, pipes.Execute):
                answers.send(pipes.Executed([failure]))
        return
    runner = Runner(registry, Assets(Path(os.fsdecode(hello.project)), Disk()))
    try:
        while order := orders.get():
            match order:
                case pipes.Execute():
                    idle.clear()
                    outcomes = runner.execute_all(order.orders)
                    idle.set()
                    answers.send(pipes.Executed(outcomes))
                case DropJob():
                    runner.drop(order.task)
                case pipes.CheckKinds():
                    answers.send(pipes.KindsChecked(None))
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        runner.close()


def main() -> None:
    # The pipes move off stdin and stdout, so that a job that prints or reads cannot corrupt them.
    from_parent, to_parent = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    orders: queue.SimpleQueue[Wire | None] = queue.SimpleQueue()
    idle = threading.Event()
    idle.set()
    if sys.platform != "win32":
        # A new process group, so that the processes that jobs start are killed with the worker.
        os.setpgid(0, 0)
        # The lifeline is a pipe that closes when the parent dies. `parent` is the parent's pid.
        lifeline, parent = map(int, sys.argv[1:])
        os.set_inheritable(lifeline, False)
        linux.die_with(lifeline)
        threading.Thread(target=watch_parent, args=(parent, orders, idle), daemon=True).start()
        # In a job's forked child, replace the pipes by the null device (descriptor 0). If the
        # child kept them open, the parent would not notice when this process dies.
        for pipe in (from_parent, to_parent):
            os.register_at_fork(after_in_child=partial(os.dup2, 0, pipe.fileno(), False))
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))

    answers = ParentPipe(to_parent)
    logging.basicConfig(handlers=[answers], level=logging.INFO, format="%(message)s")
    threading.Thread(target=read_orders, args=(from_parent, orders, idle), daemon=True).start()
    status = 1
    try:
        serve_orders(orders, answers, idle)
        status = 0
    except SystemExit as exiting:
        status = exiting.code if isinstance(exiting.code, int) else 1
    except BrokenPipeError:
        pass
    except BaseException:
        traceback.print_exc()
    with suppress(Exception):  # a job may have closed or replaced `sys.stdout`
        sys.stdout.flush()
    # Skip the interpreter's shutdown, which is slow with numba and OpenCV, and has nothing to save.
    os._exit(status)


if __name__ == "__main__":
    main()
