"""The trivial jobs that the task benchmarks run, in a module that workers can import."""

from collections.abc import (
    Iterable,
)

import slackwater


class Double(slackwater.Job):
    number: int

    def run(self, work: slackwater.Work) -> int:
        return 2 * self.number


DOUBLE = slackwater.Kind("double", 1, Double.rebuild)


class Count(slackwater.Job):
    items: int

    def plan(self, inputs: slackwater.Inputs) -> Iterable[slackwater.Item]:
        return [slackwater.Item(str(number), number) for number in range(self.items)]

    def run(self, work: slackwater.Work) -> int:
        return work.value(int)


class Increment(slackwater.Job):
    def plan(self, inputs: slackwater.Inputs) -> Iterable[slackwater.Item]:
        return (slackwater.Item(key, needs=[("numbers", key)]) for key in inputs.keys("numbers"))

    def run(self, work: slackwater.Work) -> int:
        return work.input("numbers", work.key, int) + 1


COUNT = slackwater.Kind("count", 1, Count.rebuild)
INCREMENT = slackwater.Kind("increment", 1, Increment.rebuild)
