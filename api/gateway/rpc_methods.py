"""The Open Inference Protocol's methods.

To a client each stream appears as a model, and Triton's own models are hidden.
"""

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
from slackwater.gateway.metrics import Metrics
from slackwater.gateway.model_description import CONTROL_CALL_TIMEOUT_S
from slackwater.gateway.refusals import RpcRefusedError, from_runtime, from_triton
from slackwater.gateway.request_parameters import STALE, parse_parameters, uses_shared_memory
from slackwater.gateway.settings import GatewayConfig

T = TypeVar("T")

# The standard gRPC health check, which Triton also serves and Kubernetes' probes call.
HEALTH_CHECK = "/grpc.health.v1.Health/Check"
_SERVING, _NOT_SERVING = b"\x08\x01", b"\x08\x02"  # serialised HealthCheckResponse messages
SERVER_LIVE = f"/{SERVICE}/ServerLive"
LIVE_RESPONSE: bytes = service_pb2.ServerLiveResponse(live=True).SerializeToString()
_STALE_PARAMETER: bytes = service_pb2.ModelInferResponse(
    parameters={STALE: {"bool_param": True}}
).SerializeToString()


class ReceivedRequest(NamedTuple):
    """A serialised request that has been read in full."""

    request: bytes
    arrived_at: float
    """When the request's first bytes arrived, on the runtime's clock."""
    peer: Callable[[], str]
    """Returns the client's address."""
    only_guarded_allowed: bool
    """Whether so many requests are open that only guarded streams may add more."""


RpcMethod = Callable[[ReceivedRequest], Awaitable[bytes]]
"""Returns the serialised response, or raises `RpcRefusedError`."""


class RpcMethods:
    """Sends inference through the runtime, and answers the other methods with Triton's help."""

    def __init__(
        self, config: GatewayConfig, runtime: Runtime, triton: Triton, metrics: Metrics
    ) -> None:
        self._config = config
        self._runtime = runtime
        self._triton = triton
        self._metrics = metrics
        self._version = version("slackwater")

    def by_path(self) -> dict[str, RpcMethod]:
        """Returns the methods by their gRPC path."""
        metadata_methods = {
            "ServerReady": self._server_ready,
            "ServerMetadata": self._server_metadata,
            "ModelReady": self._model_ready,
            "ModelMetadata": self._model_metadata,
            "ModelConfig": self._model_config,
            "RepositoryIndex": self._repository_index,
        }
        shared_memory_methods = [
            f"{memory}SharedMemory{verb}"
            for memory in ("System", "Cuda")
            for verb in ("Status", "Register", "Unregister")
        ]
        methods: dict[str, RpcMethod] = {
            "ModelInfer": self._infer,
            **{
                name: partial(_decode_and_answer, name, handler)
                for name, handler in metadata_methods.items()
            },
            **{
                name: partial(self._forward_shared_memory_call, name)
                for name in shared_memory_methods
            },
        }
        return {HEALTH_CHECK: self._health} | {f"/{SERVICE}/{n}": m for n, m in methods.items()}

    async def _infer(self, received: ReceivedRequest) -> bytes:
        try:
            header = header_of(received.request)
        except UsageError as error:
            raise RpcRefusedError("bad_request", str(error)) from None
        name = header.model_name
        stream = self._stream(name)
        parameters = parse_parameters(header, stream)
        if uses_shared_memory(header):
            self._check_shared_memory_allowed(received, name)
        if received.only_guarded_allowed and not stream.guarded:
            problem = "what is left of max_open_requests is kept for protected and high streams"
            raise RpcRefusedError("too_many_requests", problem, name)
        try:
            inference = await self._runtime.infer(
                name,
                received.request,
                captured_at=received.arrived_at - parameters.age_ms / 1000,
                key=parameters.key,
                deadline_ms=parameters.deadline_ms,
            )
        except RefusedError as error:
            raise from_runtime(error) from None
        # Deferred, so that updating the metrics does not delay the response.
        asyncio.get_running_loop().call_soon(self._metrics.record_result, name, inference)
        response: bytes = inference.value
        # In protobuf, concatenating two messages merges their fields. That copies the response, so
        # only stale results, which are rare, are marked. A result without the mark is fresh.
        return response if inference.fresh else response + _STALE_PARAMETER

    async def _forward_shared_memory_call(self, method: str, received: ReceivedRequest) -> bytes:
        self._check_shared_memory_allowed(received)
        return await _await_triton(self._triton.send(method, received.request))

    async def _health(self, received: ReceivedRequest) -> bytes:
        ready = await _await_triton(self._are_ready(self._config.models_in_use()))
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
        metadata = await self._ask_about_best_variant("ModelMetadata", request)
        return {field.name: value for field, value in metadata.ListFields()} | {
            "name": request.name
        }

    async def _model_config(self, request: Any) -> dict[str, Any]:
        config = (await self._ask_about_best_variant("ModelConfig", request)).config
        config.name = request.name
        return {"config": config}

    async def _repository_index(self, request: Any) -> dict[str, Any]:
        ready = {name: await self._are_ready(self._models(name)) for name in self._config.streams}
        return {
            "models": [
                {"name": name, "state": "READY" if is_ready else "UNAVAILABLE"}
                for name, is_ready in ready.items()
                if is_ready or not request.ready  # `request.ready` asks for ready models only
            ]
        }

    async def _ask_about_best_variant(self, method: str, request: Any) -> Any:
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
        """Returns the Triton models behind the stream `name`, the best variant first."""
        return [variant.model for variant in self._stream(name).allowed_variants(name)]

    def _stream(self, name: str) -> Stream:
        if name not in self._config.streams:
            known = ", ".join(self._config.streams)
            raise RpcRefusedError(
                "unknown_model", f"{name!r:.80} is not a stream: call one of {known}"
            )
        return self._config.streams[name]

    def _check_shared_memory_allowed(self, received: ReceivedRequest, stream: str = "") -> None:
        if not self._config.gateway.shared_memory:
            problem = "shared memory is turned off"
        elif not is_local(received.peer()):
            problem = "shared memory is for clients that connect over loopback"
        else:
            return
        raise RpcRefusedError("shared_memory_denied", f"{problem}: send the tensors", stream)


async def _decode_and_answer(
    method: str, handler: Callable[[Any], Awaitable[dict[str, Any]]], received: ReceivedRequest
) -> bytes:
    """Parses a request for `handler`, and serialises the response fields that it returns."""
    try:
        request = getattr(service_pb2, f"{method}Request").FromString(received.request)
    except DecodeError:
        raise RpcRefusedError("bad_request", f"the request is not a {method}Request") from None
    fields = await _await_triton(handler(request))
    response: bytes = getattr(service_pb2, f"{method}Response")(**fields).SerializeToString()
    return response


async def _await_triton(call: Awaitable[T]) -> T:
    """Awaits a call to Triton with a timeout, and turns its failure into a refusal."""
    try:
        with anyio.fail_after(CONTROL_CALL_TIMEOUT_S):
            return await call
    except TritonError as error:
        raise from_triton(error) from None
    except TimeoutError:
        problem = f"Triton did not answer within {CONTROL_CALL_TIMEOUT_S:g} s"
        raise RpcRefusedError("backend_timeout", problem) from None
