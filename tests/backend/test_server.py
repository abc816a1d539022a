"""The channel, on a real socket."""

import asyncio
import json
import os
import stat
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from netconfigd.errors import StartupError
from netconfigd.model import ChannelLimits
from netconfigd.server import connections
from netconfigd.server.channel_server import ChannelServer
from netconfigd.store.directories import claim_directories

MAX_REQUEST_BYTES = 400_000
LIMITS = ChannelLimits("everyone", MAX_REQUEST_BYTES, 0, 0)


async def name_the_caller(caller, line):
    return f"{caller.uid} {caller.pid} ".encode() + line


@pytest.fixture
def strict_umask():
    previous = os.umask(0o077)
    yield
    os.umask(previous)


@pytest.fixture
def converse(tmp_path, monkeypatch):
    """Runs a scenario against a server. The scenario is given a function that connects."""
    monkeypatch.chdir(tmp_path)  # A socket's path must be short.

    async def run(scenario, idle_seconds):
        server = ChannelServer(Path("s"), name_the_caller, lambda _: LIMITS, idle_seconds)
        await server.start()
        async with AsyncExitStack() as cleanup:
            cleanup.push_async_callback(server.stop)

            async def connect(first_bytes=b""):
                reader, writer = await asyncio.open_unix_connection("s")
                cleanup.callback(writer.close)
                writer.write(first_bytes)
                return reader

            return await asyncio.wait_for(scenario(connect), 30)

    return lambda scenario, idle_seconds=60: asyncio.run(run(scenario, idle_seconds))


def test_the_kernel_names_the_caller_of_each_request(converse):
    async def scenario(connect):
        replies = await connect(b"one\ntwo\n")
        return [await replies.readline(), await replies.readline()]

    assert converse(scenario) == [f"{os.geteuid()} {os.getpid()} {word}\n".encode() for word in ("one", "two")]


def test_a_stalled_client_holds_up_nobody(converse):
    async def scenario(connect):
        await connect(b"half a requ")
        return await (await connect(b"whole\n")).readline()

    assert converse(scenario).endswith(b"whole\n")


def test_a_silent_client_is_dropped(converse):
    async def scenario(connect):
        return await (await connect()).read()

    assert converse(scenario, idle_seconds=0.05) == b""


def test_a_long_request_arrives_whole_and_apart_from_the_next(converse):
    async def scenario(connect):
        replies = await connect(b"x" * 300_000 + b"\nnext\n")
        return await replies.readexactly(len(prefix) * 2 + 300_006)

    prefix = f"{os.geteuid()} {os.getpid()} ".encode()
    assert converse(scenario) == prefix + b"x" * 300_000 + b"\n" + prefix + b"next\n"


def test_an_oversized_request_is_refused(converse):
    async def scenario(connect):
        return await (await connect(b"x" * (MAX_REQUEST_BYTES + 1))).readline()

    assert "400001 bytes, is larger than the limit of 400000" in json.loads(converse(scenario))["error"]["message"]


def test_a_users_connections_are_limited(converse, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS_PER_SLIVER", 2)

    async def scenario(connect):
        for _ in range(2):
            await (await connect(b"hello\n")).readline()
        return await (await connect()).readline()

    assert json.loads(converse(scenario))["error"]["code"] == "limit_exceeded"


@pytest.mark.usefixtures("strict_umask")
def test_everyone_may_use_the_socket_whatever_the_umask(converse):
    async def scenario(_):
        return stat.S_IMODE(os.stat("s").st_mode)

    assert converse(scenario) == 0o666


@pytest.mark.usefixtures("strict_umask")
def test_the_run_directory_is_open_and_the_state_directory_is_not(tmp_path):
    state, run = tmp_path / "lib/state", tmp_path / "run/netconfig"
    with claim_directories(state, run):
        assert [stat.S_IMODE(path.stat().st_mode) for path in (state, run, run.parent)] == [0o700, 0o755, 0o755]


@pytest.mark.parametrize(("state", "run"), [("state", "other"), ("other", "run")])
def test_a_second_backend_may_share_neither_directory(tmp_path, state, run):
    with (
        claim_directories(tmp_path / "state", tmp_path / "run"),
        pytest.raises(StartupError, match="already running"),
        claim_directories(tmp_path / state, tmp_path / run),
    ):
        pass
