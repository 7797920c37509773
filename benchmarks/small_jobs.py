"""The job that the task benchmarks run, in a module that workers can import."""

import slackwater


class Double(slackwater.Job):
    number: int

    def run(self, work):
        return 2 * self.number


DOUBLE = slackwater.Kind("double", 1, Double.rebuild)
