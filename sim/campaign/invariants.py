"""What must hold at every step of a simulation, checked against what the backend really does.

The checks are written apart from the actors' own terms on purpose: they are their second opinion.
"""

from collections import Counter

from slackwater.actors.messages import Answer, Message
from slackwater.actors.messages.admission import Ended, Granted, Reserve
from slackwater.actors.messages.streams import CounterRead, DispatchCall, ReadCounter, Request
from slackwater.sim.scenarios.simulation import Simulation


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
        self._clock = simulation.world.host.now
        self._dispatched_at: dict[int, float] = {}
        self._copies = simulation.copies
        self._largest: dict[str, int] = {}
        self._requests: set[int] = set()
        self._read: set[str] = set()
        self._being_read: set[str] = set()
        self.unanswered: set[int] = set()

    def __call__(self, message: Message) -> None:
        match message:
            case Request():
                self._on_request(message)
            case Answer() if message.ticket in self._requests:
                require(message.ticket in self.unanswered, "a request ended twice")
                self.unanswered.remove(message.ticket)
            case ReadCounter():
                require(message.model not in self._being_read, "two readings are in flight")
                self._being_read.add(message.model)
            case CounterRead():
                self._being_read.remove(message.model)
                self._read.add(message.model)
            case Reserve():
                self._asked[message.grant] = message
            case Granted():
                self._on_granted(message.grant)
            case DispatchCall():
                self._on_dispatch(message)
            case Ended():
                self._on_ended(message.grant)

    def runs_unanswered_call(self, model: str) -> bool:
        """Whether the backend still runs a call to the model whose caller was given up."""
        return any(
            call.model == model and call.request.ticket not in self.unanswered and self._runs(call)
            for call in self._calls.values()
        )

    def holds_call_from_before(self, model: str, at: float) -> bool:
        calls = self._calls.values()
        return any(call.model == model and self._dispatched_at[call.grant] < at for call in calls)

    def _on_request(self, request: Request) -> None:
        self._requests.add(request.ticket)
        self.unanswered.add(request.ticket)
        self._largest[request.stream] = max(request.size, self._largest.get(request.stream, 0))
        waiting = sum(map(len, self._copies.values()))
        allowed = self._scenario.payload_bytes + sum(self._largest.values())
        require(waiting <= allowed, "waiting payloads take more memory than the budget allows")

    def _on_granted(self, grant: int) -> None:
        self._granted[grant] = self._asked.pop(grant)
        require(len(self._granted) <= self._scenario.slots, "more grants than slots")

    def _on_dispatch(self, dispatch: DispatchCall) -> None:
        request = dispatch.request
        require(dispatch.grant in self._granted, "a call was dispatched without a grant")
        require(request.ticket in self.unanswered, "a request ran after it had ended")
        require(dispatch.model in self._read, "a call was dispatched before its counter was read")
        # It waits no more, and from here on the backend's record keeps it in memory.
        self._copies.pop(id(dispatch.payload), None)

        running = [call for call in self._calls.values() if self._runs(call)]
        require(len(running) < self._scenario.slots, "a slot is overdrawn")
        held = sum(len(call.payload) for call in (*running, dispatch))
        require(held <= self._scenario.payload_bytes, "the payload budget is overdrawn")
        for other in (call.request for call in running):
            together = Counter((other.stream, request.stream))
            apart = any(Counter(pair) == together for pair in self._scenario.no_corun)
            require(not apart, f"{other.stream} and {request.stream} run together")
        self._calls[dispatch.grant] = dispatch
        self._dispatched_at[dispatch.grant] = self._clock()

    def _on_ended(self, grant: int) -> None:
        require(self._granted.pop(grant, None), "a grant ended twice")
        if call := self._calls.pop(grant, None):
            require(not self._runs(call), "a credit was freed while its call was running")

    def _runs(self, call: DispatchCall) -> bool:
        return any(each.call.payload is call.payload for each in self._backend.running())
