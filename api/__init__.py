"""Slackwater shares one machine between live inference streams and durable batch tasks."""

import lazy_loader

# Every worker and every command imports this package, so a name loads only when it is used.
# The names are listed in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
