"""The protocol's methods. To a client each stream is a model, and there are no others."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.metadata import version
from typing import Any, NamedTuple, TypeVar

import anyio
from google.protobuf.message import DecodeError
from tritonclient.grpc import service_pb2

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.ports.triton import Triton
from slackwater.actors.ports.triton.channel import SERVICE
from slackwater.actors.ports.triton.errors import TritonError
from slackwater.actors.ports.triton.wire import header_of
from slackwater.actors.terms.requests import RefusedError
from slackwater.actors.terms.streams import Stream
from slackwater.errors import UsageError
from slackwater.gateway.credentials import is_local
from slackwater.gateway.errors import RefusalError, from_runtime, from_triton
from slackwater.gateway.metrics import Metrics
from slackwater.gateway.models import ANSWER_DEADLINE_S
from slackwater.gateway.parameters import STALE, terms_of, uses_shared_memory
from slackwater.gateway.settings import GatewayConfig

T = TypeVar("T")

HEALTH_CHECK = "/grpc.health.v1.Health/Check"  # Triton has it too, and Kubernetes' probes ask it
_SERVING, _NOT_SERVING = b"\x08\x01", b"\x08\x02"  # its two responses, serialised
SERVER_LIVE = f"/{SERVICE}/ServerLive"
LIVE: bytes = service_pb2.ServerLiveResponse(live=True).SerializeToString()
_STALE_MARK: bytes = service_pb2.ModelInferResponse(
    parameters={STALE: {"bool_param": True}}
).SerializeToString()


class Arrival(NamedTuple):
    request: bytes
    at: float
    """When its first bytes came, on the runtime's clock."""
    peer: Callable[[], str]
    crowded: bool
    """Whether the room that is left for open requests is kept for guarded streams."""


Method = Callable[[Arrival], Awaitable[bytes]]
"""It gives the serialised response, or raises `RefusalError`."""


class Methods:
    def __init__(
        self, config: GatewayConfig, runtime: Runtime, triton: Triton, metrics: Metrics
    ) -> None:
        self._config = config
        self._runtime = runtime
        self._triton = triton
        self._metrics = metrics
        self._version = version("slackwater")

    def by_path(self) -> dict[str, Method]:
        decoded = {
            "ServerReady": self._server_ready,
            "ServerMetadata": self._server_metadata,
            "ModelReady": self._model_ready,
            "ModelMetadata": self._model_metadata,
            "ModelConfig": self._model_config,
            "RepositoryIndex": self._repository_index,
        }
        regions = [
            f"{memory}SharedMemory{verb}"
            for memory in ("System", "Cuda")
            for verb in ("Status", "Register", "Unregister")
        ]
        methods: dict[str, Method] = {
            "ModelInfer": self._infer,
            **{name: partial(_decoded, name, answer) for name, answer in decoded.items()},
            **{name: partial(self._manage_region, name) for name in regions},
        }
        return {HEALTH_CHECK: self._health} | {f"/{SERVICE}/{n}": m for n, m in methods.items()}

    async def _infer(self, arrival: Arrival) -> bytes:
        try:
            header = header_of(arrival.request)
        except UsageError as error:
            raise RefusalError("bad_request", str(error)) from None
        name = header.model_name
        stream = self._stream(name)
        terms = terms_of(header, stream)
        if uses_shared_memory(header):
            self._allow_shared_memory(arrival, name)
        if arrival.crowded and not stream.guarded:
            problem = "what is left of max_open_requests is kept for protected and high streams"
            raise RefusalError("too_many_requests", problem, name)
        try:
            inference = await self._runtime.infer(
                name,
                arrival.request,
                captured_at=arrival.at - terms.age_ms / 1000,
                key=terms.key,
                deadline_ms=terms.deadline_ms,
            )
        except RefusedError as error:
            raise from_runtime(error) from None
        # Once the response is on its way.
        asyncio.get_running_loop().call_soon(self._metrics.delivered, name, inference)
        response: bytes = inference.value
        # Appending a field copies the response, so only the rare case is marked.
        return response if inference.fresh else response + _STALE_MARK

    async def _manage_region(self, method: str, arrival: Arrival) -> bytes:
        self._allow_shared_memory(arrival)
        return await _in_time(self._triton.send(method, arrival.request))

    async def _health(self, arrival: Arrival) -> bytes:
        ready = await _in_time(self._are_ready(self._config.models_in_use()))
        return _SERVING if ready else _NOT_SERVING

    async def _server_ready(self, request: Any) -> dict[str, Any]:
        return {"ready": await self._are_ready(self._config.models_in_use())}

    async def _server_metadata(self, request: Any) -> dict[str, Any]:
        extensions = ["model_configuration", "parameters"]
        if self._config.gateway.shared_memory:
            extensions += ["system_shared_memory", "cuda_shared_memory"]
        return {"name": "slackwater", "version": self._version, "extensions": extensions}

    async def _model_ready(self, request: Any) -> dict[str, Any]:
        known = request.name in self._config.streams
        return {
            "ready": known and await self._are_ready(self._models(request.name), request.version)
        }

    async def _model_metadata(self, request: Any) -> dict[str, Any]:
        metadata = await self._of_best_variant("ModelMetadata", request)
        return {field.name: value for field, value in metadata.ListFields()} | {
            "name": request.name
        }

    async def _model_config(self, request: Any) -> dict[str, Any]:
        config = (await self._of_best_variant("ModelConfig", request)).config
        config.name = request.name
        return {"config": config}

    async def _repository_index(self, request: Any) -> dict[str, Any]:
        ready = {name: await self._are_ready(self._models(name)) for name in self._config.streams}
        return {
            "models": [
                {"name": name, "state": "READY" if is_ready else "UNAVAILABLE"}
                for name, is_ready in ready.items()
                if is_ready or not request.ready
            ]
        }

    async def _of_best_variant(self, method: str, request: Any) -> Any:
        best = self._models(request.name)[0]
        return await self._triton.ask(method, name=best, version=request.version)

    async def _are_ready(self, models: list[str], version: str = "") -> bool:
        try:
            for model in models:
                if not (await self._triton.ask("ModelReady", name=model, version=version)).ready:
                    return False
        except TritonError:
            return False
        return True

    def _models(self, name: str) -> list[str]:
        return [variant.model for variant in self._stream(name).choices(name)]

    def _stream(self, name: str) -> Stream:
        if name not in self._config.streams:
            known = ", ".join(self._config.streams)
            raise RefusalError("unknown_model", f"{name!r:.80} is no stream: call one of {known}")
        return self._config.streams[name]

    def _allow_shared_memory(self, arrival: Arrival, stream: str = "") -> None:
        if not self._config.gateway.shared_memory:
            problem = "shared memory is turned off"
        elif not is_local(arrival.peer()):
            problem = "shared memory is for clients that connect over loopback"
        else:
            return
        raise RefusalError("shared_memory_denied", f"{problem}: send the tensors", stream)


async def _decoded(
    method: str, answer: Callable[[Any], Awaitable[dict[str, Any]]], arrival: Arrival
) -> bytes:
    try:
        request = getattr(service_pb2, f"{method}Request").FromString(arrival.request)
    except DecodeError:
        raise RefusalError("bad_request", f"the request is no {method}Request") from None
    fields = await _in_time(answer(request))
    response: bytes = getattr(service_pb2, f"{method}Response")(**fields).SerializeToString()
    return response


async def _in_time(answer: Awaitable[T]) -> T:
    try:
        with anyio.fail_after(ANSWER_DEADLINE_S):
            return await answer
    except TritonError as error:
        raise from_triton(error) from None
    except TimeoutError:
        problem = f"Triton did not answer within {ANSWER_DEADLINE_S:g} s"
        raise RefusalError("backend_timeout", problem) from None
