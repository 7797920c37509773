"""A kind of one's own. It stands in a module of its own, so that worker processes can import it."""

from pathlib import Path

import slackwater


class CountWords(slackwater.Job):
    folder: Path

    def plan(self, inputs):
        return [slackwater.Item(path.name) for path in sorted(self.folder.glob("*.txt"))]

    def run(self, work):
        return len((self.folder / work.key).read_text("utf-8").split())


COUNT_WORDS = slackwater.Kind("words.count", 1, CountWords.rebuild)
