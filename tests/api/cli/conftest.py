from tests.api.gateway.conftest import card, server, shared_server

__all__ = ["card", "server", "shared_server"]
