import http.client
import secrets
import ssl
import subprocess
from types import SimpleNamespace

import pytest

pytest.importorskip("tritonclient.grpc", reason="it comes with the extra `gateway`")


import tritonclient.grpc.aio as triton

from benchmarks.triton_server import free_address
from slackwater import UsageError
from slackwater.gateway.credentials import is_local
from slackwater.gateway.server import open_gateway
from tests.api.gateway.running_gateway import (
    fetch,
    gateway_config,
)

pytestmark = pytest.mark.anyio


def test_only_a_loopback_peer_is_local():
    local = ["ipv4:127.0.0.1:5", "ipv6:%5B::1%5D:5", "ipv6:[::ffff:127.0.0.1]:5"]
    remote = ["ipv4:192.0.2.1:5", "ipv6:%5B2001:db8::1%5D:5", "ipv6:[::ffff:192.0.2.1]:5", ""]
    assert [peer for peer in local + remote if is_local(peer)] == local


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


async def listeners_accepting(config, keys, pair=None, token=None, tls=True):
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
    config = gateway_config(
        free_address(), certificate=certificate, private_key=key, token_file=str(file)
    )
    async with open_gateway(config):
        assert await listeners_accepting(config, keys, token=token) == [True, True]
        assert await listeners_accepting(config, keys, token=token[:-1]) == [False, False]
        assert await listeners_accepting(config, keys) == [False, False]
        assert await listeners_accepting(config, keys, token=token, tls=False) == [False, False]


async def test_with_a_client_ca_only_its_certificates_are_let_in(keys):
    certificate, key = keys.gateway
    config = gateway_config(
        free_address(), certificate=certificate, private_key=key, client_ca=keys.client[0]
    )
    async with open_gateway(config):
        assert await listeners_accepting(config, keys, keys.client) == [True, True]
        assert await listeners_accepting(config, keys, keys.stranger) == [False, False]
        assert await listeners_accepting(config, keys) == [False, False]


async def test_unusable_credentials_stop_the_start(keys, tmp_path):
    (empty := tmp_path / "empty").touch()
    pair = dict(zip(("certificate", "private_key"), keys.gateway, strict=True))
    for listeners, problem in [
        ({"token_file": str(empty)}, "token_file: a token is one word"),
        ({"token_file": str(tmp_path / "absent")}, "token_file.*No such file"),
        (pair | {"private_key": keys.client[1]}, "does not match private_key"),
        (pair | {"client_ca": str(empty)}, "client_ca: it holds no certificate"),
    ]:
        with pytest.raises(UsageError, match=problem):
            async with open_gateway(gateway_config(free_address(), **listeners)):
                pass
