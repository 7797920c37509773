"""`slackwater campaign`: runs the fault campaign, and prints how often each fault fired."""

from slackwater.cli.terminal import say, say_table
from slackwater.errors import SlackwaterError
from slackwater.sim.campaign.invariants import InvariantError
from slackwater.sim.campaign.runner import run_campaign


def show_campaign(seeds: range) -> None:
    try:
        fired = run_campaign(seeds)
    except InvariantError as error:
        raise SlackwaterError(str(error)) from error
    say_table([("fault", "fired"), *sorted(fired.items())])
    say(f"{len(seeds)} seeds passed")
