"""The job of a stage that comes after the model, in a module that workers can import."""

from slackwater import Item, Job, Kind
from slackwater.kinds.builtin.mapping.results import MappingResult


class CountPoints(Job):
    def plan(self, inputs):
        return [Item("", needs=[("model", "")])]

    def run(self, work):
        return work.input("model", "", MappingResult).models[0].point_count


COUNT_POINTS = Kind("test.count_points", 1, CountPoints.rebuild)
