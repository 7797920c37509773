"""Small kinds for the nursery's tests, in a module that workers can import."""

import logging
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from slackwater import Asset, DataError, Estimate, Item, Job, Kind


def append(log, line):
    if log:
        with Path(log).open("a") as file:
            file.write(f"{line}\n")


def lines(log):
    return Path(log).read_text().splitlines() if Path(log).exists() else []


class Square(Job):
    count: int
    log: str = ""
    memory_bytes: int = 1
    max_batch: int = 256
    device: str = "cpu"
    item_limit_s: float = 3600

    def plan(self, inputs):
        return [Item(str(number), number) for number in range(self.count)]

    def estimate(self):
        return Estimate(
            memory_bytes=self.memory_bytes,
            max_batch=self.max_batch,
            device=self.device,
            item_limit_s=self.item_limit_s,
        )

    def run(self, work):
        append(self.log, f"{work.key} {work.fingerprint.hex()}")
        return work.value(int) ** 2


class ReusedSquare(Square):
    revision = 1

    def identity(self, item):
        return item.value


class AddOne(Job):
    revision = 1

    def plan(self, inputs):
        return [Item(key, needs=[("numbers", key)]) for key in inputs.keys("numbers")]

    def run(self, work):
        return work.input("numbers", work.key, int) + 1


class Total(Job):
    def plan(self, inputs):
        return [Item("total", sum(inputs.results("numbers", int).values()))]

    def run(self, work):
        return work.value(int)


class Troubled(Square):
    """The item `bad` misbehaves as `how` says: while the file `while_exists` exists, or always."""

    bad: int = 0
    how: str = "raise"
    while_exists: str = ""

    def run(self, work):
        result = super().run(work)
        if work.value(int) != self.bad or (
            self.while_exists and not Path(self.while_exists).exists()
        ):
            return result
        match self.how:
            case "raise":
                raise ZeroDivisionError("no luck")
            case "refuse":
                raise DataError("the number is damaged")
            case "die":
                os.kill(os.getpid(), signal.SIGKILL)
            case "exit":
                sys.exit(3)
            case "spawn":
                append(self.log, subprocess.Popen(["sleep", "600"]).pid)
                append(self.log, os.getpid())
                sum(range(10**13))  # holds the GIL
            case "hang":
                time.sleep(600)
        return object()


class Opener(Troubled):
    """Opens a resource as it is rebuilt, and logs the opening and the closing."""

    resource_log: str = ""
    fail_rebuilding: bool = False

    @classmethod
    def rebuild(cls, checkpoint):
        job = super().rebuild(checkpoint)
        checkpoint.keep(job.resource())
        if job.fail_rebuilding:
            raise DataError("half rebuilt")
        return job

    @contextmanager
    def resource(self):
        append(self.resource_log, "open")
        try:
            yield
        finally:
            append(self.resource_log, "close")


class Ramp(Job):
    """Saves an array as an asset."""

    size: int

    def run(self, work):
        import numpy as np

        return work.save(ramp=np.arange(self.size))


class PassOn(Job):
    """Returns an asset that another task saved."""

    asset: Asset

    def run(self, work):
        return self.asset


class Introspect(Job):
    def run(self, work):
        print("noise on standard output")
        logging.getLogger("jobs").warning("from the worker")
        return {"pid": os.getpid(), "nice": psutil.Process().nice()}


SQUARE = Kind("square", 1, Square.rebuild)
REUSED_SQUARE = Kind("square.reused", 1, ReusedSquare.rebuild)
ADD_ONE = Kind("add_one", 1, AddOne.rebuild)
TOTAL = Kind("total", 1, Total.rebuild)
TROUBLED = Kind("troubled", 1, Troubled.rebuild)
OPENER = Kind("opener", 1, Opener.rebuild)
RAMP = Kind("ramp", 1, Ramp.rebuild)
INTROSPECT = Kind("introspect", 1, Introspect.rebuild)
PASS_ON = Kind("pass_on", 1, PassOn.rebuild)
KINDS = [SQUARE, REUSED_SQUARE, ADD_ONE, TOTAL, TROUBLED, OPENER, RAMP, INTROSPECT, PASS_ON]


def squares(count):
    return {str(number): number**2 for number in range(count)}
