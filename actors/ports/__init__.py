"""The interfaces through which the actors reach the outside world, with their real implementations.

`backend` runs models, `workers` runs jobs, `host` is the machine, and `device` is the accelerator.
The simulator has a stand-in for each of them.
"""
