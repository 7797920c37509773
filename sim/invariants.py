"""What must hold at every step of a simulation, checked against what the backend really does.

The checks are written apart from the actors' own terms on purpose: they are their second opinion.
"""

from collections import Counter

from slackwater.actors.messages import Answer, Message
from slackwater.actors.messages.admission import Ended, Granted, Reserve
from slackwater.actors.messages.streams import CounterRead, DispatchCall, ReadCounter, Request
from slackwater.sim.callers import frame_number
from slackwater.sim.simulation import Simulation


class InvariantError(AssertionError):
    """The runtime has broken one of its promises."""


def require(condition: object, broken: str) -> None:
    if not condition:
        raise InvariantError(broken)


class StepInvariants:
    """Call it with every message."""

    def __init__(self, simulation: Simulation) -> None:
        self._scenario = simulation.scenario
        self._backend = simulation.backend
        self._asked: dict[int, Reserve] = {}
        self._granted: dict[int, Reserve] = {}
        self._calls: dict[int, DispatchCall] = {}
        self._frames: dict[int, int] = {}
        self._being_read: set[str] = set()
        self.unanswered: set[int] = set()

    def __call__(self, message: Message) -> None:
        match message:
            case Request():
                self.unanswered.add(message.ticket)
                self._frames[message.ticket] = frame_number(message.payload)
            case Answer() if message.ticket in self._frames:
                require(message.ticket in self.unanswered, "a request ended twice")
                self.unanswered.remove(message.ticket)
            case ReadCounter():
                require(message.model not in self._being_read, "two readings are in flight")
                self._being_read.add(message.model)
            case CounterRead():
                self._being_read.remove(message.model)
            case Reserve():
                self._asked[message.grant] = message
            case Granted():
                self._on_granted(message.grant)
            case DispatchCall():
                self._on_dispatch(message)
            case Ended():
                self._on_ended(message.grant)

    def _on_granted(self, grant: int) -> None:
        self._granted[grant] = self._asked.pop(grant)
        require(len(self._granted) <= self._scenario.slots, "more grants than slots")

    def _on_dispatch(self, dispatch: DispatchCall) -> None:
        request = dispatch.request
        require(dispatch.grant in self._granted, "a call was dispatched without a grant")
        require(request.ticket in self.unanswered, "a request ran after it had ended")
        changed = frame_number(request.payload) != self._frames[request.ticket]
        require(not changed, "a waiting request changed with its camera's buffer")

        running = [call.request for call in self._calls.values() if self._runs(call)]
        require(len(running) < self._scenario.slots, "a slot is overdrawn")
        held = sum(len(each.payload) for each in (*running, request))
        require(held <= self._scenario.payload_bytes, "the payload budget is overdrawn")
        for other in running:
            together = Counter((other.stream, request.stream))
            apart = any(Counter(pair) == together for pair in self._scenario.no_corun)
            require(not apart, f"{other.stream} and {request.stream} run together")
        self._calls[dispatch.grant] = dispatch

    def _on_ended(self, grant: int) -> None:
        require(self._granted.pop(grant, None), "a grant ended twice")
        if call := self._calls.pop(grant, None):
            require(not self._runs(call), "a credit was freed while its call was running")

    def _runs(self, call: DispatchCall) -> bool:
        return any(each.call.payload is call.request.payload for each in self._backend.running())
