"""All that actors say to each other. A message goes to every actor whose inbox lists its type."""

import msgspec


class Message(msgspec.Struct, frozen=True, tag=True):
    """A command or a fact."""


class Answer(Message, frozen=True):
    """Ends the call at a door that took this ticket. An exception is raised to the caller."""

    ticket: int
    value: object


class AskStatistics(Message, frozen=True):
    ticket: int


class Tick(Message, frozen=True):
    """The time at which an actor asked to be woken has come."""
