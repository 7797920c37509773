"""`slackwater calibrate`: measures the models, and writes a configuration with their profiles."""

from pathlib import Path

import anyio

from slackwater.actors.ports.optional_imports import needing
from slackwater.cli.profile import measure_models, measurement_plan, report_measurements
from slackwater.cli.terminal import note
from slackwater.gateway.settings import GatewayConfig

with needing("gateway"):
    from slackwater.gateway import calibration


def run_calibrate(
    path: Path, target: Path | None, runs: int, periodic_us: int | None, as_json: bool
) -> None:
    config = GatewayConfig.load(path)
    target = target or path.with_suffix(".calibrated.toml")
    calibration.check_target(target)
    pairs, plan = (
        list(calibration.concurrent_streams(config)),
        measurement_plan(config, runs, periodic_us),
    )
    profiles, contended = anyio.run(measure_models, config, config.models_in_use(), pairs, plan)
    report_measurements(profiles, contended, as_json)

    no_corun = calibration.no_corun_pairs(pairs, profiles, contended)
    calibration.write_calibrated(path, target, profiles, no_corun)
    for one, other in no_corun:
        note(f"{one} and {other} slow each other down, so they are added to no_corun")
    note(f"wrote {target}")
