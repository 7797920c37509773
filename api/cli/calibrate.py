"""`slackwater calibrate`: measures the models, and writes a configuration with their profiles.

A profile is a model's latency percentiles. Streams whose models slow each other down too much are
added to `no_corun`, the setting that lists the pairs that must not run at the same time.
"""

from pathlib import Path

import anyio

from slackwater.actors.ports.optional_imports import needing
from slackwater.cli.profile import measure_models, measurement_settings, report_measurements
from slackwater.cli.terminal import note
from slackwater.gateway.settings import GatewayConfig

with needing("gateway"):
    from slackwater.gateway import calibration


def run_calibrate(
    config_path: Path,
    output_path: Path | None,
    runs: int,
    call_period_us: int | None,
    as_json: bool,
) -> None:
    """Times `runs` calls per model: one every `call_period_us`, or back to back if that is None."""
    config = GatewayConfig.load(config_path)
    output_path = output_path or config_path.with_suffix(".calibrated.toml")
    calibration.check_output_path(output_path)
    pairs = list(calibration.concurrent_streams(config))
    settings = measurement_settings(config, runs, call_period_us)
    profiles, corun_latencies = anyio.run(
        measure_models, config, config.models_in_use(), pairs, settings
    )
    report_measurements(profiles, corun_latencies, as_json)

    no_corun = calibration.no_corun_pairs(pairs, profiles, corun_latencies)
    calibration.write_calibrated(config_path, output_path, profiles, no_corun)
    for one, other in no_corun:
        note(f"{one} and {other} slow each other down, so they are added to no_corun")
    note(f"wrote {output_path}")
