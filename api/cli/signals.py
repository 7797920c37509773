"""The signals that `serve` answers. It loads at once, so that none comes too early."""

import signal
import sys


def ending_signals() -> list[signal.Signals]:
    # A terminal that closes must not leave the clocks locked. Under nohup it ends nothing.
    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])]


def exit_on_signals() -> None:
    """For the time before the event loop runs, in which there is nothing to drain or to free.

    By default SIGUSR1 would kill the process, and a container's first would ignore SIGTERM.
    """
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    for ending in ending_signals():
        if ending != signal.SIGINT:
            signal.signal(ending, lambda *_: sys.exit())
