"""Signals that come before the gateway serves."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.api.gateway.test_commands import write

WITH_A_PATIENT_START = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
from slackwater.gateway import models
models.ANSWER_DEADLINE_S = 600
from slackwater.cli.main import main
main()
"""
ENDINGS = [(signal.SIGTERM, 0), (signal.SIGHUP, 0), (signal.SIGINT, 130)]


@contextmanager
def starting(file):
    command = [sys.executable, "-c", WITH_A_PATIENT_START, "serve", file]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as gateway:
        try:
            yield gateway
        finally:
            gateway.kill()


@pytest.mark.parametrize(("ending", "status"), ENDINGS)
def test_a_signal_ends_the_wait_for_triton(tmp_path, ending, status):
    with socket.create_server(("127.0.0.1", 0)) as silent_triton:
        silent_triton.settimeout(60)
        file = write(tmp_path, f"127.0.0.1:{silent_triton.getsockname()[1]}")
        with starting(file) as gateway, silent_triton.accept()[0] as connection:
            # The settings of HTTP/2, after which gRPC takes it for a server and waits.
            connection.sendall(b"\0\0\0\4\0\0\0\0\0")
            gateway.send_signal(signal.SIGUSR1)
            gateway.send_signal(ending)
            assert gateway.wait(20) == status
            assert [json.loads(line)["event"] for line in gateway.stderr] == ["stopped"]


@pytest.mark.parametrize(("ending", "status"), ENDINGS)
def test_a_signal_ends_the_loading(tmp_path, ending, status):
    os.mkfifo(file := tmp_path / "gateway.toml")
    # Opening a pipe returns once its reader is there.
    with starting(file) as gateway, file.open("w"):
        gateway.send_signal(signal.SIGUSR1)
        gateway.send_signal(ending)
        assert (gateway.wait(20), gateway.stderr.read()) == (status, "")
