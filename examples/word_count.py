"""A kind of task that counts the words in each text file of a folder.

A kind needs a module of its own, so that worker processes can import it.
"""

from pathlib import Path

import slackwater


class CountWords(slackwater.Job):
    folder: Path  # The fields are the task's parameters.

    def plan(self, inputs):
        """Makes one item for each file, with the file's name as its key."""
        return [slackwater.Item(path.name) for path in sorted(self.folder.glob("*.txt"))]

    def run(self, work):
        return len((self.folder / work.key).read_text("utf-8").split())


COUNT_WORDS = slackwater.Kind("words.count", 1, CountWords.rebuild)
