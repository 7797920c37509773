"""The public errors, divided by whose fault they are. Every layer may import this module."""


class SlackwaterError(Exception):
    """The base of all errors. A message names the thing, the cause and the way out."""


class UsageError(SlackwaterError):
    """The caller's fault: a wrong call, option or configuration."""


class DataError(SlackwaterError):
    """The data's fault: a damaged file, or input that gives no result."""


class MachineError(SlackwaterError):
    """The machine's fault: a missing device, a full disk, a dead worker."""
