"""The entry of a worker process. It lives exactly as long as its standard input stays open."""

import gc
import signal

# Python's 700 would spend a fifth of each import of NumPy and numba on collecting.
gc.set_threshold(100_000)
# What Ctrl-C means is the parent's decision.
signal.signal(signal.SIGINT, signal.SIG_IGN)

import logging
import os
import queue
import sys
import threading
import time
from pathlib import Path
from typing import BinaryIO

from slackwater.actors.ports import frames, linux
from slackwater.kinds.failure import Failure
from slackwater.kinds.orders import DropJob
from slackwater.kinds.registry import Registry
from slackwater.kinds.runner import Runner
from slackwater.kinds.wire import Wire
from slackwater.storage.assets import Assets
from slackwater.storage.errors import UsageError
from slackwater.storage.files import Disk

UNWIND_GRACE_S = 0.5  # for a job in the middle of an item to close what it opened


class Answers(logging.Handler):
    """The pipe to the parent, which also carries the log. Jobs may log from threads."""

    def __init__(self, pipe: BinaryIO) -> None:
        super().__init__()
        self._pipe = pipe
        self._writing = threading.Lock()

    def send(self, value: Wire) -> None:
        with self._writing:
            self._pipe.write(frames.framed(value))
            self._pipe.flush()

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record).encode(errors="backslashreplace").decode()
        self.send(frames.LogLine(record.name, record.levelno, text))


def listen(pipe: BinaryIO, orders: queue.SimpleQueue[Wire | None], idle: threading.Event) -> None:
    """Runs in a thread, so that the parent's end is noticed in the middle of an item."""
    while header := pipe.read(frames.LENGTH_BYTES):
        length = int.from_bytes(header)
        if len(body := pipe.read(length)) < length:
            break
        orders.put(frames.TO_WORKER.decode(body))
    orders.put(None)
    if not idle.is_set():
        os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(UNWIND_GRACE_S)
    os._exit(1)


def work(orders: queue.SimpleQueue[Wire | None], answers: Answers, idle: threading.Event) -> None:
    hello = orders.get()
    if not isinstance(hello, frames.Hello):
        return
    try:
        registry = Registry.from_paths(hello.kinds)
    except UsageError as error:
        failure = Failure.of(error)
        while order := orders.get():
            if isinstance(order, frames.CheckKinds):
                answers.send(frames.KindsChecked(failure))
            elif isinstance(order, frames.Execute):
                answers.send(frames.Executed([failure]))
        return
    runner = Runner(registry, Assets(Path(os.fsdecode(hello.project)), Disk()))
    try:
        while order := orders.get():
            match order:
                case frames.Execute():
                    idle.clear()
                    outcomes = runner.execute_all(order.orders)
                    idle.set()
                    answers.send(frames.Executed(outcomes))
                case DropJob():
                    runner.drop(order.task)
                case frames.CheckKinds():
                    answers.send(frames.KindsChecked(None))
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        runner.close()


def main() -> None:
    # The pipes move aside, so that a job that prints or reads cannot disturb them.
    from_parent, to_parent = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if sys.platform != "win32":
        # In a group of its own, so that the processes that its jobs start end with it.
        os.setpgid(0, 0)
        os.set_inheritable(lifeline := int(sys.argv[1]), False)
        linux.die_with(lifeline)
        # A job's forked child must not keep our death from showing as the end of the pipe.
        os.register_at_fork(after_in_child=lambda: os.dup2(0, to_parent.fileno()))
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))

    answers = Answers(to_parent)
    logging.basicConfig(handlers=[answers], level=logging.INFO, format="%(message)s")
    orders: queue.SimpleQueue[Wire | None] = queue.SimpleQueue()
    idle = threading.Event()
    idle.set()
    threading.Thread(target=listen, args=(from_parent, orders, idle), daemon=True).start()
    status = 0
    try:
        work(orders, answers, idle)
    except SystemExit as exiting:
        status = exiting.code if isinstance(exiting.code, int) else 1
    except BrokenPipeError:
        status = 1
    sys.stdout.flush()
    # Tearing down numba and OpenCV takes longer than most items, and nothing is left to save.
    os._exit(status)


if __name__ == "__main__":
    main()
