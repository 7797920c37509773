"""The child process that looks for a hardware GPU. It prints the GPU's name, or an error."""

import faulthandler
import os
import sys

from slackwater.gpu.adapters import adapters, hardware_adapters


def main(lifetime_s: float) -> None:
    # Exit after `lifetime_s`, even if the parent is gone. faulthandler's timer works without the
    # GIL, which a hung driver may hold.
    faulthandler.dump_traceback_later(lifetime_s, exit=True)
    # Drivers print to standard output, so redirect that, and answer on a copy of the original.
    answer_fd = os.dup(1)
    os.dup2(2, 1)
    try:
        found = hardware_adapters(adapters())
        status, text = 0, found[0].info["device"] if found else ""
    except Exception as error:
        status, text = 1, f"{type(error).__name__}: {error}"
    os.write(answer_fd, text.encode(errors="replace"))
    os._exit(status)  # skips clean-up, because even a working driver may crash on unloading


if __name__ == "__main__":
    main(float(sys.argv[1]))
