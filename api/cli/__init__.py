"""The command line.

A command has two parts, so that `--help` loads none of the runtime. Its options and help text are
declared in a `*_commands.py` file, by group. The code that runs it is in the file named after the
command, such as `simulate.py`, which is imported only when the command runs.
"""
