"""The command as a process, where there is no proper backend to answer it."""

import json
import os
import pickle
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import netconfig
import netconfigd
from tests.support.checks import wait_until

COMMAND = [sys.executable, "-m", "netconfig"]


@pytest.fixture(autouse=True)
def own_socket(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A socket's path must be short.
    monkeypatch.setenv("NETCONFIG_SOCKET", "backend.sock")


@pytest.fixture
def listener():
    with socket.socket(socket.AF_UNIX) as listening:
        listening.bind("backend.sock")
        listening.listen()
        listening.settimeout(30)
        yield listening


def start(*arguments, stdout=subprocess.PIPE):
    return subprocess.Popen([*COMMAND, *arguments], stdout=stdout, stderr=subprocess.PIPE, text=True)


def finish(process):
    output, errors = process.communicate(timeout=30)
    return process.returncode, output, errors


def test_version_is_the_backends():
    assert finish(start("--version")) == (0, f"netconfig {netconfigd.__version__}\n", "")


def test_a_reader_of_the_errors_that_has_gone_gives_the_status_of_sigpipe():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as gone:
        assert subprocess.run([*COMMAND, "nonsense"], stderr=gone).returncode == 141


def test_a_missing_backend_is_named_on_stderr_and_in_json():
    status, output, errors = finish(start("show", "--json"))
    error = json.loads(output)["error"]
    assert (status, error["code"], errors) == (5, "backend_unavailable", f"netconfig: {error['message']}\n")
    assert "netconfigd, is not running at backend.sock" in errors


def test_bytes_that_are_not_utf8_get_one_plain_line():
    status, output, errors = finish(start("client", b"\xff\x1b", "IN"))
    assert (status, output) == (2, "")
    assert errors.removesuffix("\n").isprintable()


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (b"", "stopped before it answered"),
        (b'{"version": 1, "ok"', "stopped before it answered"),
        (b"220 mail ready\n", "is not netconfigd"),
        (b'{"version": 1, "ok": false, "error": {"status": 64}}\n', "is not netconfigd"),
    ],
)
def test_a_broken_reply_is_a_failure(listener, reply, message):
    process = start("show")
    with listener.accept()[0] as connection:
        connection.recv(4096)
        connection.sendall(reply)
    status, _, errors = finish(process)
    assert status == 5
    assert message in errors


@pytest.mark.usefixtures("listener")
def test_a_silent_backend_times_out():
    with pytest.raises(netconfig.UnavailableError, match="did not answer") as failure:
        netconfig.Client(timeout=0.05).links()
    assert pickle.loads(pickle.dumps(failure.value)).code == "no_reply"


def test_ctrl_c_ends_it_quietly(listener):
    # A test run that was started in the background ignores SIGINT, and its children would too.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = start("show")
    signal.signal(signal.SIGINT, previous)
    with listener.accept()[0] as connection:
        connection.recv(4096)
        # Python misses a signal that comes in the instant before it blocks.
        wait_until("it waits for the reply", lambda: "State:\tS" in Path(f"/proc/{process.pid}/status").read_text())
        process.send_signal(signal.SIGINT)
        assert finish(process) == (130, "", "")


def test_a_closed_pipe_ends_it_quietly():
    read_end, write_end = os.pipe()
    os.close(read_end)
    process = start("--help", stdout=write_end)
    os.close(write_end)
    assert finish(process) == (141, None, "")


def test_a_full_disk_is_one_line():
    with open("/dev/full", "w") as full:
        assert finish(start("--help", stdout=full)) == (1, None, "netconfig: cannot go on: No space left on device\n")


def test_it_starts_without_slow_or_foreign_imports():
    script = "import sys; before = set(sys.modules); import netconfig.cli.main, netconfig.cli.commands.links"
    script += "; print(*set(sys.modules) - before)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    packages = {name.partition(".")[0] for name in loaded.split()}
    assert packages - sys.stdlib_module_names == {"netconfig"}
    assert not packages & {"argparse", "asyncio", "dataclasses", "datetime", "pathlib"}
