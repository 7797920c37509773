import http.client
import secrets
import socket
import ssl
import subprocess
import urllib.request
from contextlib import asynccontextmanager
from multiprocessing.shared_memory import SharedMemory
from types import SimpleNamespace

import anyio
import numpy as np
import pytest

from tests.triton import DECLINE, HOLD, eventually, held

# isort: split
import grpc
import tritonclient.grpc.aio as triton
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.triton_server import free_address
from slackwater import MachineError, UsageError
from slackwater.actors.ports.triton.channel import SERVICE
from slackwater.gateway import methods, service
from slackwater.gateway.credentials import is_local
from slackwater.gateway.server import open_gateway
from slackwater.gateway.settings import GatewayConfig

pytestmark = pytest.mark.anyio

LARGE, SMALL = {"model": "large"}, {"model": "small", "quality": 0.5}
STREAMS = {
    "detector": {"class": "protected", "variants": [LARGE, SMALL]},
    "small": {"queue": "fifo", "capacity": 2},
    "brief": {"max_age_ms": 60_000, "variants": [LARGE]},
    "paced": {"period_ms": 0.01, "max_age_ms": 1, "variants": [LARGE]},
    "cameras": {"queue": "latest_per_key", "variants": [LARGE]},
}


def configured(address, streams=STREAMS, **listeners):
    listeners = {"listen": free_address(), "metrics": free_address(), "drain_ms": 0} | listeners
    return GatewayConfig(streams=streams, triton={"address": address}, gateway=listeners)


@asynccontextmanager
async def serving(config):
    async with (
        open_gateway(config) as runtime,
        triton.InferenceServerClient(config.gateway.listen) as client,
    ):
        yield SimpleNamespace(runtime=runtime, client=client, config=config)


@pytest.fixture
async def gateway(server):
    async with serving(configured(server.address)) as gateway:
        yield gateway


def inputs(*values):
    return [triton.InferInput("DO", [len(values)], "FP32").set_data_from_numpy(np.float32(values))]


async def refusal(call):
    """Its status and its reason, as Triton's client shows them."""
    with pytest.raises(triton.InferenceServerException) as raised:
        await call
    return raised.value.status().removeprefix("StatusCode."), raised.value.message().split(":")[0]


@asynccontextmanager
async def busy(server, gateway):
    """The only slot is taken inside the block."""
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(gateway.client.infer, "small", inputs(HOLD))
        await eventually(held(server).exists)
        yield tasks
        held(server).unlink()


async def waiting(gateway, stream, count):
    async def so_many_wait():
        return (await gateway.runtime.statistics()).queue.waiting[stream] == count

    await eventually(so_many_wait)


async def fetch(url, headers=None, context=None):
    handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)

    def get():
        request = urllib.request.Request(url, headers=headers or {})
        with urllib.request.build_opener(*handlers).open(request) as response:
            return response.read().decode()

    return await anyio.to_thread.run_sync(get)


async def test_a_stream_is_called_like_a_model(gateway):
    parameters = {"slackwater_age_ms": 2.5, "slackwater_deadline_ms": 60_000, "other": "passes"}
    result = await gateway.client.infer(
        "detector", inputs(1), request_id="7", parameters=parameters
    )
    response = result.get_response()
    assert result.as_numpy("DONE") == 1
    assert (response.model_name, response.id) == ("large", "7")
    assert "slackwater_stale" not in response.parameters


async def test_health_and_metadata_know_streams_and_no_other_model(gateway):
    client = gateway.client
    assert await client.is_server_live()
    assert await client.is_server_ready()
    assert await client.is_model_ready("detector")
    assert not await client.is_model_ready("large")
    assert (await client.get_server_metadata()).name == "slackwater"
    metadata = await client.get_model_metadata("detector")
    assert (metadata.name, metadata.inputs[0].name) == ("detector", "DO")
    assert (await client.get_model_config("detector")).config.name == "detector"
    assert [model.name for model in (await client.get_model_repository_index()).models] == [
        *STREAMS
    ]

    assert await refusal(client.get_model_metadata("large")) == ("NOT_FOUND", "unknown_model")
    assert await refusal(client.infer("large", inputs(0))) == ("NOT_FOUND", "unknown_model")
    assert await refusal(client.unload_model("small")) == ("UNIMPLEMENTED", "unsupported")


async def health(address):
    async with grpc.aio.insecure_channel(address) as channel:
        return await channel.unary_unary("/grpc.health.v1.Health/Check")(b"")


async def test_the_standard_health_check_is_answered_as_triton_answers_it(server, gateway):
    assert await health(gateway.config.gateway.listen) == await health(server.address)


async def test_variants_that_answer_differently_stop_the_start(server):
    streams = {"a": {"variants": [LARGE, {"model": "open_ended"}]}}
    with pytest.raises(UsageError, match="different inputs or outputs"):
        async with serving(configured(server.address, streams)):
            pass


async def test_it_is_live_and_not_ready_while_triton_is_down():
    async with serving(configured(free_address())) as gateway:
        assert await gateway.client.is_server_live()
        assert not await gateway.client.is_server_ready()
        assert await health(gateway.config.gateway.listen) == b"\x08\x02"
        failed = await refusal(gateway.client.infer("small", inputs(0)))
    assert failed == ("UNAVAILABLE", "backend_failed")


async def test_wrong_parameters_are_refused_with_a_reason(gateway):
    for stream, parameters in [
        ("small", {"slackwater_age_ms": -1}),
        ("small", {"slackwater_age_ms": float("nan")}),
        ("small", {"slackwater_age_ms": "3"}),
        ("small", {"slackwater_age_ms": True}),
        ("small", {"slackwater_deadline_ms": 0}),
        ("small", {"slackwater_age": 3}),
        ("small", {"slackwater_key": "left"}),
        ("cameras", {}),
        ("cameras", {"slackwater_key": "x" * 257}),
    ]:
        call = gateway.client.infer(stream, inputs(0), parameters=parameters)
        assert await refusal(call) == ("INVALID_ARGUMENT", "bad_request"), parameters


async def test_a_client_cannot_choose_its_class(gateway):
    for options in ({"parameters": {"slackwater_class": "protected"}}, {"priority": 1}):
        call = gateway.client.infer("small", inputs(0), **options)
        assert await refusal(call) == ("PERMISSION_DENIED", "class_is_fixed")


async def test_tritons_own_errors_keep_their_status(gateway):
    infer = gateway.client.infer
    assert await refusal(infer("small", inputs(0, 0))) == ("INVALID_ARGUMENT", "backend_failed")
    assert await refusal(infer("small", inputs(DECLINE))) == ("INTERNAL", "backend_failed")


async def test_damaged_bytes_are_refused_with_the_reason_as_metadata(gateway):
    async with grpc.aio.insecure_channel(gateway.config.gateway.listen) as channel:
        for method in ("ModelInfer", "ModelReady"):
            with pytest.raises(grpc.RpcError) as raised:
                await channel.unary_unary(f"/{SERVICE}/{method}")(b"\x0a\x7fshort")
            assert raised.value.trailing_metadata()["slackwater-reason"] == "bad_request"


async def test_age_counts_from_the_capture(gateway):
    call = gateway.client.infer("brief", inputs(0), parameters={"slackwater_age_ms": 60_001})
    assert await refusal(call) == ("ABORTED", "stale")


async def test_a_result_that_aged_out_while_it_ran_is_marked(gateway):
    nearly_stale = {"slackwater_age_ms": 59_500}
    result = await gateway.client.infer("brief", inputs(501), parameters=nearly_stale)
    assert result.get_response().parameters["slackwater_stale"].bool_param
    assert result.as_numpy("DONE") == 501


async def test_a_newer_frame_replaces_that_of_the_same_key_only(server, gateway):
    def frame(key):
        return gateway.client.infer("cameras", inputs(0), parameters={"slackwater_key": key})

    async def replaced():
        assert await refusal(frame("left")) == ("ABORTED", "superseded")

    async with busy(server, gateway) as tasks, anyio.create_task_group() as first:
        first.start_soon(replaced)
        tasks.start_soon(frame, 2)
        await waiting(gateway, "cameras", 2)
        tasks.start_soon(frame, "left")


async def test_a_client_that_leaves_frees_its_place_and_not_its_slot(server, gateway):
    async with anyio.create_task_group() as clients:
        clients.start_soon(gateway.client.infer, "small", inputs(HOLD))
        await eventually(held(server).exists)
        for _ in range(2):
            clients.start_soon(gateway.client.infer, "small", inputs(0))
        await waiting(gateway, "small", 2)
        full = await refusal(gateway.client.infer("small", inputs(0)))
        assert full == ("RESOURCE_EXHAUSTED", "queue_full")
        clients.cancel_scope.cancel()
    await waiting(gateway, "small", 0)
    assert (await gateway.runtime.statistics()).budget.payload_bytes > 0
    held(server).unlink()
    await gateway.client.infer("small", inputs(0))
    assert (await gateway.runtime.statistics()).budget.payload_bytes == 0


async def test_open_requests_are_bounded_and_the_last_are_for_guarded_streams(server):
    too_many = "RESOURCE_EXHAUSTED", "too_many_requests"
    async with serving(configured(server.address, max_open_requests=4)) as gateway:
        infer = gateway.client.infer
        async with busy(server, gateway) as tasks:
            for _ in range(2):
                tasks.start_soon(infer, "small", inputs(0))
            await waiting(gateway, "small", 2)
            assert await refusal(infer("brief", inputs(0))) == too_many
            tasks.start_soon(infer, "detector", inputs(0))
            await waiting(gateway, "detector", 1)
            assert await refusal(infer("detector", inputs(0))) == too_many


async def test_messages_are_bounded_in_size_and_in_time(server, monkeypatch):
    async def never():
        await anyio.sleep_forever()
        yield b""

    async with serving(configured(server.address, max_message_size="1KiB")) as gateway:
        status, _ = await refusal(gateway.client.infer("small", inputs(*[0] * 300)))
        assert status == "RESOURCE_EXHAUSTED"
        monkeypatch.setattr(service, "READ_TIMEOUT_S", 0.01)
        async with grpc.aio.insecure_channel(gateway.config.gateway.listen) as channel:
            with pytest.raises(grpc.RpcError, match="slow_request"):
                await channel.stream_unary(f"/{SERVICE}/ModelInfer")(never())


@pytest.fixture
def region():
    memory = SharedMemory(create=True, size=8)
    yield memory
    memory.close()
    memory.unlink()


def in_region(name):
    given, wanted = triton.InferInput("DO", [1], "FP32"), triton.InferRequestedOutput("DONE")
    given.set_shared_memory(name, 4)
    wanted.set_shared_memory(name, 4, offset=4)
    return given, wanted


async def test_shared_memory_passes_through(gateway, region):
    region.buf[:4] = np.float32([1.5]).tobytes()
    given, wanted = in_region("frames")
    await gateway.client.register_system_shared_memory("frames", f"/{region.name}", 8)
    assert "frames" in (await gateway.client.get_system_shared_memory_status()).regions
    await gateway.client.infer("detector", [given], outputs=[wanted])
    await gateway.client.unregister_system_shared_memory("frames")
    assert np.frombuffer(bytes(region.buf[4:]), np.float32) == 1.5


@pytest.mark.parametrize(("local", "turned_on"), [(False, True), (True, False)])
async def test_shared_memory_is_for_local_clients_only(server, monkeypatch, local, turned_on):
    monkeypatch.setattr(methods, "is_local", lambda peer: local)
    given, wanted = in_region("frames")
    async with serving(configured(server.address, shared_memory=turned_on)) as gateway:
        for call in (
            gateway.client.register_system_shared_memory("frames", "/frames", 8),
            gateway.client.infer("small", [given]),
            gateway.client.infer("small", inputs(0), outputs=[wanted]),
        ):
            assert await refusal(call) == ("PERMISSION_DENIED", "shared_memory_denied")
        await gateway.client.infer("small", inputs(0))


def test_only_a_loopback_peer_is_local():
    local = ["ipv4:127.0.0.1:5", "ipv6:%5B::1%5D:5", "ipv6:[::ffff:127.0.0.1]:5"]
    remote = ["ipv4:192.0.2.1:5", "ipv6:%5B2001:db8::1%5D:5", "ipv6:[::ffff:192.0.2.1]:5", ""]
    assert [peer for peer in local + remote if is_local(peer)] == local


async def test_metrics_count_results_and_refusals(gateway):
    await gateway.client.infer("detector", inputs(0))
    await refusal(gateway.client.infer("made up", inputs(0)))
    page = await fetch(f"http://{gateway.config.gateway.metrics}/metrics")
    samples = {
        (sample.name.removeprefix("slackwater_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(page)
        for sample in family.samples
    }
    assert samples["results_total", "true", "large", "detector"] == 1
    assert samples["refusals_total", "unknown_model", ""] == 1
    assert samples["result_age_seconds_count", "detector"] == 1
    assert samples["open_requests",] == samples["quarantined_slots", "large"] == 0
    assert samples["runtime_seconds", "large", "detector"] > 0
    assert samples["samples_total", "paced"] > samples["fresh_samples_total", "paced"] == 0
    assert samples["starved", "detector"] == 0
    assert samples["device_info", "off", "unknown"] == 1
    assert "made up" not in page


@pytest.mark.parametrize("key", ["listen", "metrics"])
async def test_a_port_is_never_shared(key):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as other:
        config = configured(free_address(), **{key: f"127.0.0.1:{other.getsockname()[1]}"})
        with pytest.raises(MachineError, match=f"gateway.{key}.*in use"):
            async with open_gateway(config):
                pass


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """Self-signed pairs, each a certificate and its key."""
    folder, pairs = tmp_path_factory.mktemp("keys"), {}
    for name in ("gateway", "client", "stranger"):
        certificate, key = pairs[name] = str(folder / f"{name}.crt"), str(folder / f"{name}.key")
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "
            f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
        )
        files = "-out", certificate, "-keyout", key
        subprocess.run([*command.split(), *files], check=True, capture_output=True)
    return SimpleNamespace(**pairs)


async def let_in(config, keys, pair=None, token=None, tls=True):
    """Whether each of the two listeners answers such a client."""
    headers = {"authorization": f"Bearer {token}"} if token else {}
    context = ssl.create_default_context(cafile=keys.gateway[0])
    options = {"ssl": tls, "root_certificates": keys.gateway[0]}
    if pair:
        context.load_cert_chain(*pair)
        options |= {"certificate_chain": pair[0], "private_key": pair[1]}
    answered = []
    async with triton.InferenceServerClient(config.gateway.listen, **options) as client:
        url = f"http{'s' * tls}://{config.gateway.metrics}/metrics"
        for call in (client.is_server_live(headers), fetch(url, headers, context)):
            try:
                answered.append(bool(await call))
            except (triton.InferenceServerException, OSError, http.client.HTTPException):
                answered.append(False)
    return answered


async def test_with_a_token_only_its_bearer_is_let_in(keys, tmp_path):
    (file := tmp_path / "token").write_text(f"{(token := secrets.token_hex(16))}\n")
    certificate, key = keys.gateway
    config = configured(
        free_address(), certificate=certificate, private_key=key, token_file=str(file)
    )
    async with open_gateway(config):
        assert await let_in(config, keys, token=token) == [True, True]
        assert await let_in(config, keys, token=token[:-1]) == [False, False]
        assert await let_in(config, keys) == [False, False]
        assert await let_in(config, keys, token=token, tls=False) == [False, False]


async def test_with_a_client_ca_only_its_certificates_are_let_in(keys):
    certificate, key = keys.gateway
    config = configured(
        free_address(), certificate=certificate, private_key=key, client_ca=keys.client[0]
    )
    async with open_gateway(config):
        assert await let_in(config, keys, keys.client) == [True, True]
        assert await let_in(config, keys, keys.stranger) == [False, False]
        assert await let_in(config, keys) == [False, False]


async def test_unusable_credentials_stop_the_start(keys, tmp_path):
    (empty := tmp_path / "empty").touch()
    pair = dict(zip(("certificate", "private_key"), keys.gateway, strict=True))
    for listeners, problem in [
        ({"token_file": str(empty)}, "token_file: a token is one word"),
        ({"token_file": str(tmp_path / "absent")}, "token_file.*No such file"),
        (pair | {"private_key": keys.client[1]}, "no matching pair"),
        (pair | {"client_ca": str(empty)}, "client_ca: it holds no certificate"),
    ]:
        with pytest.raises(UsageError, match=problem):
            async with open_gateway(configured(free_address(), **listeners)):
                pass
