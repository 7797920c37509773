"""The entry of the command line, and its exit statuses. A command imports its code when it runs."""

import gc
import os
import sys
from typing import NoReturn

import click

from slackwater.cli import options, photo_commands, project_commands, stream_commands
from slackwater.cli.terminal import complain
from slackwater.errors import SlackwaterError, UsageError

DONE, NO_RESULT, WRONG_CALL, INTERRUPTED = 0, 1, 2, 130
OBJECTS_BETWEEN_COLLECTIONS = 100_000  # Python's 700 would spend a fifth of the start-up collecting


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order of use, and not of the alphabet."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            # Click would print an empty line, which a reader of the gateway's JSON log trips over.
            raise click.Abort from None


@click.group(
    cls=_Commands,
    commands=[*photo_commands.COMMANDS, *project_commands.COMMANDS, *stream_commands.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=options.examples(
        "demo",
        "reconstruct ~/Pictures/statue -o statue",
        "export statue --format 3dgs -o splats",
    ),
)
@click.version_option(package_name="slackwater", message="%(package)s %(version)s")
def app() -> None:
    """Turns photos into a sparse 3D model, on a runtime for fresh streams and durable tasks.

    Exit status: 0 done, 1 no result, 2 wrong call or input, 130 interrupted.
    """


def main() -> NoReturn:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    # No command multiplies large matrices, and idle threads would spin on the workers' cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    status = _run()
    # The process is about to end, and need not look for garbage on its way out.
    gc.freeze()
    sys.exit(status)


def _run() -> int:
    try:
        # A command that checks something returns whether it passed.
        passed = app(prog_name="slackwater", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        return WRONG_CALL
    except (click.Abort, KeyboardInterrupt):
        return INTERRUPTED
    except SlackwaterError as error:
        complain(str(error))
        return WRONG_CALL if isinstance(error, UsageError) else NO_RESULT
    except OSError as error:
        if error.errno is None:
            raise
        complain(f"{error.filename}: {error.strerror}" if error.filename else f"{error.strerror}")
        return NO_RESULT
    return NO_RESULT if passed is False else DONE
