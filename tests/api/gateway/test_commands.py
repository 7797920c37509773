import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import anyio
import numpy as np
import pytest

from tests.triton import DECLINE, HOLD, do, held

# isort: split
import tritonclient.grpc as triton

from benchmarks.triton_server import free_address, is_ready, until
from slackwater import DataError, MachineError, UsageError
from slackwater.cli.doctor import run_doctor
from slackwater.cli.profile import run_calibrate, run_profile
from slackwater.gateway import calibration, diagnosis, identity
from slackwater.gateway.profiling import Subject
from slackwater.gateway.series import Plan, Series
from slackwater.gateway.server import open_gateway
from slackwater.gateway.settings import GatewayConfig

STREAMS = """
# It finds people.
[streams.detector]
class = "protected"
period_ms = 10_000
variants = [{ model = "large" }]

[streams.small]
"""


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    monkeypatch.setattr(diagnosis, "hardware_gpu_name", lambda: None)


def write(folder, address, streams=STREAMS, top="", triton=""):
    listeners = f'listen = "{free_address()}"\nmetrics = "{free_address()}"'
    text = f'{top}\n{streams}\n[gateway]\n{listeners}\n[triton]\naddress = "{address}"\n{triton}\n'
    (file := folder / "gateway.toml").write_text(text)
    return file


def doctor(file, capsys):
    capsys.readouterr()
    ready = run_doctor(file)
    *findings, verdict = capsys.readouterr().out.splitlines()
    assert ready == (verdict != "not ready")
    return verdict, "\n".join(line for line in findings if not line.startswith("ok: "))


def calibrated(file, target=None):
    run_calibrate(file, target, 100, None, False)
    return target or file.with_name("gateway.calibrated.toml")


def profiles_at_start(file):
    async def start():
        async with open_gateway(GatewayConfig.load(file)) as runtime:
            return (await runtime.statistics()).governor.typical_ms

    return anyio.run(start)


def test_profile_books_every_release(server, tmp_path, capsys):
    run_profile(write(tmp_path, server.address), ["small"], 120, None, as_json=True)
    ((name, found),) = json.loads(capsys.readouterr().out)["models"].items()
    assert (name, found["usable"], found["failures"], found["flaws"]) == ("small", 120, 0, [])
    assert 0 < found["p50_ms"] <= found["p95_ms"] <= found["p99_ms"]
    assert found["identity"]["server"].startswith("triton 2.")


def test_a_series_that_does_not_qualify_gives_no_profile(server, tmp_path, capsys):
    np.savez(tmp_path / "small.npz", **do(DECLINE))
    file = write(tmp_path, server.address, triton='samples.small = "small.npz"')
    with pytest.raises(DataError, match="no profile for small"):
        calibrated(file)
    assert "100 of 100 calls failed" in capsys.readouterr().out
    with pytest.raises(DataError, match="no profile for large"):
        run_profile(file, ["large"], 200, 1, as_json=True)
    found = json.loads(capsys.readouterr().out)["models"]["large"]
    assert found["usable"] + found["skipped"] == 200
    assert found["overruns"]
    assert "p50_ms" not in found
    assert not file.with_name("gateway.calibrated.toml").exists()


def test_what_cannot_be_measured_is_named(server, tmp_path):
    for address, streams, error, problem in [
        (server.address, "[streams.open_ended]", UsageError, "triton.samples.open_ended"),
        (server.address, "[streams.absent]", MachineError, "does not serve absent"),
        (free_address(), STREAMS, MachineError, "does not serve large"),
    ]:
        with pytest.raises(error, match=problem):
            calibrated(write(tmp_path, address, streams))


def test_calibrate_writes_a_new_file_that_doctor_finds_ready(server, tmp_path, capsys):
    file = write(tmp_path, server.address)
    before = file.read_text()
    verdict, warnings = doctor(file, capsys)
    assert verdict == "ready with warnings"
    assert "no measured runtime" in warnings

    new = calibrated(file)
    assert file.read_text() == before
    assert "# It finds people." in new.read_text()
    assert doctor(new, capsys) == ("ready", "")
    assert profiles_at_start(new)["small"]["small"] > 0
    with pytest.raises(UsageError, match="exists already"):
        calibrated(new, new)


@pytest.mark.parametrize("part", ["model", "files", "device", "driver"])
def test_a_profile_from_something_else_is_not_used(server, card, tmp_path, capsys, part):
    (weights := tmp_path / "models/small/1/weights").parent.mkdir(parents=True)
    weights.write_text("old")
    file = write(tmp_path, server.address, "[streams.small]", triton='repository = "models"')
    (tmp_path / "elsewhere").mkdir()
    new = calibrated(file, tmp_path / "elsewhere/new.toml")

    if part == "model":
        digest = GatewayConfig.load(new).profiles["small"].model
        new.write_text(new.read_text().replace(digest, "another"))
    elif part == "files":
        weights.write_text("new")
    elif part == "device":
        card.name = "Another"
    else:
        card.driver = "556.1"
    assert f"is not used, as {part} was" in doctor(new, capsys)[1]
    assert profiles_at_start(new) == {"small": {"small": 0}}


def test_a_stream_that_demands_evidence_does_not_start_without_it(server, tmp_path, capsys):
    streams = """[streams.small]
        evidence_required = "qualified_slo"
        [[streams.small.variants]]
        model = "small"
        p50_ms = 1
        p99_ms = 2"""
    file = write(tmp_path, server.address, streams)
    assert doctor(file, capsys)[0] == "not ready"
    with pytest.raises(UsageError, match="needs a confirmed profile"):
        profiles_at_start(file)
    assert profiles_at_start(calibrated(file))["small"]["small"] > 0


def test_a_hung_driver_gives_no_profile_and_confirms_none(server, card, tmp_path, caplog):
    new = calibrated(write(tmp_path, server.address, "[streams.small]"))
    card.hang("Init")
    with pytest.raises(MachineError, match="driver did not answer"):
        run_profile(new, [], 100, None, as_json=True)
    assert profiles_at_start(new)["small"]["small"] > 0
    hung, unconfirmed = (r.fields["problem"] for r in caplog.records if r.levelname == "WARNING")
    assert "driver did not answer" in hung
    assert "unconfirmed: device, driver unknown" in unconfirmed


def test_a_driver_that_hangs_while_a_pair_is_measured_is_named():
    async def hung():
        raise MachineError("the driver did not answer")

    subject = Subject(None, anyio.lowlevel.checkpoint, hung)
    with pytest.raises(MachineError, match="did not answer"):
        anyio.run(subject.beside, subject, Plan(releases=1, period_s=None, timeout_s=60))


def test_an_unknown_device_is_not_a_match():
    then = identity.Identity(model="a", server="b")
    assert identity.compare(then, then) == ([], ["device", "driver"])


def test_with_several_slots_calibrate_measures_pairs(server, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(calibration, "NO_CORUN_SLOWDOWN", 0)
    new = calibrated(write(tmp_path, server.address, top="slots = 2"))
    shown = capsys.readouterr().out
    assert "large beside small" in shown
    assert "small beside large" in shown
    assert GatewayConfig.load(new).no_corun == [("detector", "small")]


@pytest.mark.parametrize(("slowdown", "apart"), [(1.9, []), (2.0, [("one", "other")])])
def test_streams_are_kept_apart_if_either_is_slowed_down_twofold(slowdown, apart):
    profiles = dict.fromkeys("ab", calibration.Profile(Series([1]), None))
    beside = {("a", "b"): Series([1]), ("b", "a"): Series([slowdown])}
    pairs = [calibration.Rivals(("one", "other"), ("a", "b"))]
    assert calibration.to_keep_apart(pairs, profiles, beside) == apart


def test_doctor_finds_what_is_wrong_with_the_backend(server, tmp_path, capsys):
    unlike = '[streams.a]\nvariants = [{ model = "small" }, { model = "open_ended" }]'
    for address, streams, problem in [
        (free_address(), STREAMS, "error: Triton does not answer"),
        (server.address, "[streams.absent]", "does not serve absent"),
        (server.address, unlike, "different inputs or outputs"),
    ]:
        verdict, problems = doctor(write(tmp_path, address, streams), capsys)
        assert verdict == "not ready"
        assert problem in problems


@contextmanager
def served(file):
    """The gateway's process, and a client."""
    address = GatewayConfig.load(file).gateway.listen
    command = [sys.executable, "-m", "slackwater", "serve", file]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as gateway:
        try:
            until(lambda: gateway.poll() is not None or is_ready(address))
            with triton.InferenceServerClient(address) as client:
                yield gateway, client
        finally:
            gateway.kill()


def frame(value):
    return [triton.InferInput("DO", [1], "FP32").set_data_from_numpy(np.float32([value]))]


@pytest.mark.parametrize(("ending", "status"), [([signal.SIGTERM], 0), ([signal.SIGINT] * 2, 130)])
def test_a_signal_drains_and_a_second_does_not_wait(server, tmp_path, ending, status):
    file = write(tmp_path, server.address)
    file.write_text(file.read_text().replace("[gateway]", "[gateway]\ndrain_ms = 600_000"))
    with ThreadPoolExecutor() as threads, served(file) as (gateway, client):
        for _ in range(2):
            with pytest.raises(triton.InferenceServerException, match="unknown_model"):
                client.infer("line\nbreak", frame(0))
        open_request = threads.submit(client.infer, "small", frame(HOLD))
        until(held(server).exists)
        gateway.send_signal(ending[0])
        until(lambda: not is_ready(GatewayConfig.load(file).gateway.listen))
        if ending[1:]:
            gateway.send_signal(ending[1])
            assert open_request.exception(30).status() == "StatusCode.UNAVAILABLE"
        else:
            held(server).unlink()
            assert open_request.result(30).as_numpy("DONE") == HOLD
        assert gateway.wait(30) == status
        events = [json.loads(line)["event"] for line in gateway.stderr]
    assert events == ["serving", "refused", "draining", "stopped"]


def test_the_operator_can_free_a_quarantined_slot(server, tmp_path):
    with served(write(tmp_path, server.address, top="call_timeout_ms = 300")) as (gateway, client):
        with pytest.raises(triton.InferenceServerException, match="backend_timeout"):
            client.infer("small", frame(HOLD))
        until(held(server).exists)
        gateway.send_signal(signal.SIGUSR1)
        lines = map(json.loads, gateway.stderr)
        assert next(line for line in lines if line["event"] == "declared idle")["freed"] == 1
        held(server).unlink()
        # Under nohup, the gateway too takes no notice of a terminal that closes.
        hears_hangups = signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN
        gateway.send_signal(signal.SIGHUP if hears_hangups else signal.SIGTERM)
        assert gateway.wait(30) == 0
