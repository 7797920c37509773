import pytest

from slackwater.gateway import diagnosis
from tests.nvml import fake_card

card = pytest.fixture(fake_card)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    from tests.triton import PUPPET, SIGNATURE, new_server

    server = new_server(tmp_path_factory.mktemp("triton"))
    server.add_model("large", SIGNATURE, PUPPET)
    server.add_model("small", SIGNATURE, PUPPET)
    server.add_model("open_ended", SIGNATURE.replace("dims: 1", "dims: -1"), PUPPET)
    with server:
        yield server


@pytest.fixture
def server(shared_server):
    from tests.triton import held

    yield shared_server
    held(shared_server).unlink(missing_ok=True)


@pytest.fixture
async def gateway(server):
    from tests.api.gateway.running_gateway import gateway_config, serving

    async with serving(gateway_config(server.address)) as gateway:
        yield gateway


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(diagnosis, "hardware_gpu_name", lambda: None)
