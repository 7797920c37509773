"""The child process that looks for a hardware GPU. It prints the GPU's name, or an error."""

import faulthandler
import os
import sys

from slackwater.gpu.adapters import adapters, hardware_adapters


def main(lifetime_s: float) -> None:
    # Ends a hung probe even if its parent is gone. The timer needs no GIL, which a driver may hold.
    faulthandler.dump_traceback_later(lifetime_s, exit=True)
    # Drivers print to standard output, so keep the parent's pipe on another descriptor.
    answer_fd = os.dup(1)
    os.dup2(2, 1)
    try:
        found = hardware_adapters(adapters())
        status, text = 0, found[0].info["device"] if found else ""
    except Exception as error:
        status, text = 1, f"{type(error).__name__}: {error}"
    os.write(answer_fd, text.encode(errors="replace"))
    os._exit(status)  # a working driver may still crash when it is unloaded


if __name__ == "__main__":
    main(float(sys.argv[1]))
