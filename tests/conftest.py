import functools
import inspect

import pytest
from hypothesis import settings

from slackwater import sim

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    return request.param


def pytest_configure(config):
    config.addinivalue_line("markers", "simulated: run an async test on the virtual clock")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    test = pyfuncitem.obj
    if not (pyfuncitem.get_closest_marker("simulated") and inspect.iscoroutinefunction(test)):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
    sim.run(functools.partial(test, **arguments))
    return True
