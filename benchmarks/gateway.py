"""Benchmarks `slackwater serve` in front of a real Triton: latency, overload and a soak test."""

import argparse
import os
import tempfile
from pathlib import Path

import gateway_latency
import gateway_ramp
import gateway_soak
from markdown_report import print_report

PARTS = "latency", "ramp", "soak"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; all by default"
    )
    parser.add_argument(
        "--triton",
        default=os.environ.get("SLACKWATER_TRITON_VENV"),
        metavar="DIR",
        help="the folder given to .ci/install-triton; defaults to SLACKWATER_TRITON_VENV",
    )
    parser.add_argument("--calls", type=int, default=500, help="timed calls for each size and path")
    parser.add_argument("--load", type=int, default=125, help="the ramp's load, in percent")
    parser.add_argument("--ramp-seconds", type=float, default=15)
    parser.add_argument("--repeats", type=int, default=3, help="runs of the ramp")
    parser.add_argument("--soak-seconds", type=float, default=600)
    options = parser.parse_args()
    if not options.triton:
        parser.error("run .ci/install-triton DIR, and give --triton DIR")
    if not set(options.parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")

    runs = {
        "latency": (gateway_latency.run, options.calls),
        "ramp": (gateway_ramp.run, options.load, options.ramp_seconds, options.repeats),
        "soak": (gateway_soak.run, options.soak_seconds),
    }
    for part in options.parts or PARTS:
        run, *arguments = runs[part]
        with tempfile.TemporaryDirectory() as folder:
            rows, method, failures = run(options.triton, Path(folder), *arguments)
        print_report(rows, method, ["grpcio", "tritonclient", "uvloop"])
        print(flush=True)
        if failures:
            raise SystemExit(f"{part} failed: {'; '.join(failures)}")


if __name__ == "__main__":
    main()
