"""Counts the words in a folder's text files as a durable task, with the kind in word_count.py.

    python examples/own_kind.py FOLDER PROJECT

If you kill the program and run it again, it continues where it stopped.
"""

import sys
from pathlib import Path

import trio
from word_count import COUNT_WORDS, CountWords

import slackwater


async def main(folder, project):
    async with slackwater.open_runtime(project, kinds=[COUNT_WORDS]) as runtime:
        # The key makes a second run find this task, instead of adding another.
        task = await runtime.submit(COUNT_WORDS, CountWords(folder=folder), key=str(folder))
        for name, words in (await task.result(int)).items():
            print(name, words)


trio.run(main, Path(sys.argv[1]).resolve(), sys.argv[2])
