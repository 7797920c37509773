"""The entry of the process that looks for a hardware GPU. Only a name or an error is printed."""

import faulthandler
import os
import sys

from slackwater.gpu.adapters import adapters, hardware


def main(lifetime_s: float) -> None:
    # Ends a hung probe whose parent is gone. It needs no GIL, which a driver may be holding.
    faulthandler.dump_traceback_later(lifetime_s, exit=True)
    # The pipe moves aside, since drivers print.
    answer = os.dup(1)
    os.dup2(2, 1)
    try:
        found = hardware(adapters())
        status, text = 0, found[0].info["device"] if found else ""
    except Exception as error:
        status, text = 1, f"{type(error).__name__}: {error}"
    os.write(answer, text.encode(errors="replace"))
    os._exit(status)  # a working driver may still crash when it is unloaded


if __name__ == "__main__":
    main(float(sys.argv[1]))
