"""Messages about the accelerator's clock speeds."""

from slackwater.actors.messages import Message
from slackwater.actors.terms.clocks import Clocks


class ClocksRead(Message, frozen=True):
    asked_at: float
    """When the reading was requested."""
    clocks: Clocks | None
    """None if the reading failed or timed out. The previous reading is then no longer valid."""
