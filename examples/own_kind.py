"""Counts the words of a folder's text files, durably. Kill it and run it again: it goes on.

python examples/own_kind.py FOLDER PROJECT
"""

import sys
from pathlib import Path

import trio
from word_count import COUNT_WORDS, CountWords

import slackwater


async def main(folder, project):
    async with slackwater.open_runtime(project, kinds=[COUNT_WORDS]) as runtime:
        # With a key, a second run finds this task again and does not add another.
        task = await runtime.submit(COUNT_WORDS, CountWords(folder=folder), key=str(folder))
        for name, words in (await task.result(int)).items():
            print(name, words)


trio.run(main, Path(sys.argv[1]).resolve(), sys.argv[2])
