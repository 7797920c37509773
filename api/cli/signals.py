"""The shutdown signals of `serve`, and their handling while it starts.

This module imports only the standard library, so the handlers are set before the slow imports.
"""

import signal
import sys


def shutdown_signals() -> list[signal.Signals]:
    # SIGHUP shuts down cleanly, so that a closed terminal does not leave the GPU's clocks locked.
    # Under nohup it stays ignored.
    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])]


def exit_on_signals() -> None:
    """Makes a shutdown signal exit at once, until the event loop takes over the signals.

    No request is open that early. The default actions would be wrong: a container's PID 1 would
    ignore SIGTERM, and SIGUSR1, with which an operator frees quarantined slots, would kill the
    process. SIGINT already raises `KeyboardInterrupt`.
    """
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    for shutdown_signal in shutdown_signals():
        if shutdown_signal != signal.SIGINT:
            signal.signal(shutdown_signal, lambda *_: sys.exit())
