"""The commands under `slackwater tasks`."""

from typing import Annotated, Literal

import typer

from slackwater.cli.options import AsJson, Project, Wait

app = typer.Typer(
    help="List, pause, resume, cancel, retry and prune a project's tasks.",
    epilog="Example: slackwater tasks retry statue 4",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Numbers = Annotated[list[int] | None, typer.Argument(metavar="[TASK]...", help="As status shows.")]
Every = Annotated[bool, typer.Option("--all", help="Every unfinished task.")]


@app.command("list")
def list_tasks(project: Project, as_json: AsJson = False) -> None:
    """Show every task."""
    from slackwater.cli.status import show_tasks
    from slackwater.cli.terminal import say_json
    from slackwater.status import stored_tasks

    if as_json:
        say_json({"tasks": stored_tasks(project)})
    else:
        show_tasks(stored_tasks(project))


def _add_control(action: Literal["pause", "resume", "cancel", "retry"], help: str) -> None:
    @app.command(action, help=help)
    def control(
        project: Project, tasks: Numbers = None, every: Every = False, wait: Wait = False
    ) -> None:
        from slackwater.cli.upkeep import run_control

        run_control(project, action, tasks or [], every, wait)


_add_control("pause", "Keep tasks from running when the project is next opened.")
_add_control("resume", "Let paused tasks run when the project is next opened.")
_add_control("cancel", "Give tasks up. What they have committed stays.")
_add_control("retry", "Let failed or cancelled tasks go on when the project is next opened.")


@app.command()
def prune(project: Project, wait: Wait = False) -> None:
    """Delete finished tasks that have no key, and those of earlier reconstructions."""
    from slackwater.cli.upkeep import run_prune

    run_prune(project, wait)
