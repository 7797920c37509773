"""What is seen of the accelerator's clocks."""

from slackwater.actors.messages import Message
from slackwater.actors.terms.clocks import Clocks


class ClocksRead(Message, frozen=True):
    asked_at: float
    clocks: Clocks | None
    """None if the reading failed or took too long: the last one then holds no more."""
