"""The channels that netconfigd keeps in slivers' directories, and the two files that list them."""

import asyncio
import os
import stat
from pathlib import Path

import pytest

from netconfigd.errors import StartupError
from netconfigd.main import read_policy
from netconfigd.model import ChannelLimits
from netconfigd.server.channel_server import ChannelServer
from netconfigd.server.vsys import channels as channels_module
from netconfigd.server.vsys.channels import VsysChannels
from netconfigd.server.vsys.conf import load_directories, parse_acl, parse_conf, parse_settings
from tests.support.installation import public_directory

SOCKET = "netconfig.control"


async def name_the_sliver(caller, _):
    return f"{caller.sliver}\n".encode()


async def who(directory):
    reader, writer = await asyncio.open_unix_connection(directory / SOCKET)
    writer.write(b"who\n")
    name = await reader.readline()
    writer.close()
    return name.decode().strip()


@pytest.fixture
def root():
    with public_directory() as directory:
        for name in ("alice", "bob"):
            (directory / name).mkdir(0o700)
        (directory / "vsys.conf").write_text(f"{directory}/alice alice\n{directory}/bob bob\n")
        (directory / "vsys.acl").write_text("alice\nbob\n")
        yield directory


@pytest.fixture
def serve(root):
    """Runs a scenario, which is given a function that reloads."""

    async def run(scenario):
        server = ChannelServer(root / "s", name_the_sliver, lambda caller: ChannelLimits(caller.sliver, 1000, 0, 0))
        channels, settings = VsysChannels(server, root), parse_settings({}, root)
        await server.start()
        try:
            await channels.start(load_directories(settings))
            await asyncio.wait_for(scenario(lambda: channels.reload(settings)), 30)
        finally:
            await channels.stop()
            await server.stop()

    return lambda scenario: asyncio.run(run(scenario))


def test_the_directory_is_the_identity_and_is_left_as_found(serve, root):
    async def scenario(_):
        assert [await who(root / name) for name in ("alice", "bob")] == ["alice", "bob"]
        assert os.listdir(root / "alice") == [SOCKET]

    serve(scenario)
    assert os.listdir(root / "alice") == []


def test_without_an_acl_nobody_is_served(serve, root):
    async def scenario(_):
        assert os.listdir(root / "alice") == os.listdir(root / "bob") == []

    (root / "vsys.acl").unlink()
    serve(scenario)


def test_a_reload_withdraws_a_channel_with_its_connections(serve, root):
    async def scenario(reload):
        reader, writer = await asyncio.open_unix_connection(root / "alice" / SOCKET)
        writer.write(b"who\n")
        await reader.readline()
        (root / "vsys.acl").write_text("bob\n")
        assert await reload() == []
        assert b"withdrawn" in await reader.read()
        writer.close()
        assert (os.listdir(root / "alice"), await who(root / "bob")) == ([], "bob")

    serve(scenario)


def test_a_bad_file_stops_a_start_and_changes_nothing_in_a_reload(serve, root):
    async def scenario(reload):
        (root / "vsys.conf").write_text("\nalice\n")
        assert "vsys.conf: line 2" in (await reload())[0]
        assert await who(root / "alice") == "alice"

    serve(scenario)
    (root / "policy.toml").write_text(f'[vsys]\nconf = "{root}/vsys.conf"\n')
    with pytest.raises(StartupError, match="line 2"):
        read_policy(root / "policy.toml")


@pytest.mark.parametrize("plant", [os.mkfifo, lambda path: path.symlink_to("../precious")], ids=["fifo", "link"])
def test_what_a_sliver_put_in_the_sockets_place_is_replaced_untouched(serve, root, plant):
    async def scenario(_):
        assert await who(root / "alice") == "alice"

    (root / "precious").write_text("root's")
    before = (root / "precious").stat()
    plant(root / "alice" / SOCKET)
    serve(scenario)
    assert (root / "precious").stat() == before


@pytest.mark.parametrize("plant", [os.mkfifo, lambda path: path.symlink_to("bob")], ids=["fifo", "link"])
@pytest.mark.parametrize("listed", ["alice", "alice/vsys"])
def test_no_step_of_the_path_may_be_a_link(serve, root, plant, listed):
    async def scenario(reload):
        assert "'alice' is a link or a file" in (await reload())[0]
        assert (await who(root / "bob"), os.listdir(root / "bob/vsys")) == ("bob", [])

    (root / "vsys.conf").write_text(f"{root}/{listed} alice\n{root}/bob bob\n")
    (root / "bob/vsys").mkdir()
    (root / "alice").rmdir()
    plant(root / "alice")
    serve(scenario)


def test_a_directory_that_everyone_can_reach_serves_only_its_owner(serve, root):
    async def scenario(_):
        assert [stat.S_IMODE((root / name / SOCKET).stat().st_mode) for name in ("alice", "bob")] == [0o600, 0o666]

    (root / "alice").chmod(0o755)
    serve(scenario)


def test_a_directory_that_is_made_anew_gets_its_channel_back(serve, root, monkeypatch):
    async def scenario(_):
        (root / "alice").rename(root / "old")
        await asyncio.sleep(0.05)
        (root / "alice").mkdir()
        while not (root / "alice" / SOCKET).exists():
            await asyncio.sleep(0.01)
        assert await who(root / "alice") == "alice"

    monkeypatch.setattr(channels_module, "CHECK_SECONDS", 0.01)
    serve(scenario)


def test_both_files_take_comments_and_crlf():
    assert parse_conf("# slices\r\n/a//vsys/\tpl_a\r\n\r\n/b 1001") == {"/a/vsys": "pl_a", "/b": "1001"}
    assert parse_acl("pl_a\r\n# pl_b\n1001\npl_a") == ["pl_a", "1001"]


@pytest.mark.parametrize(
    ("parse", "text", "complaint"),
    [
        (parse_conf, "/a alice extra", "line 1: write a directory and a sliver"),
        (parse_conf, "a/vsys alice", "a path from /"),
        (parse_conf, "/a/../b alice", "without '..'"),
        (parse_conf, "/a\0 alice", "a path from /"),
        (parse_conf, "/a alice\n/a/ bob", "line 2: '/a/' is already alice's"),
        (parse_conf, "".join(f"/{number} a\n" for number in range(4097)), "the limit is 4096"),
        (parse_acl, "alice bob", "not a sliver's name"),
        (parse_acl, "-rf", "not a sliver's name"),
        (lambda table: parse_settings(table, Path("/")), {"config": "x"}, "unknown setting"),
        (lambda table: parse_settings(table, Path("/")), {"conf": 1}, "a path in quotes"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str) else "",
)
def test_bad_settings_are_refused(parse, text, complaint):
    with pytest.raises(ValueError, match=complaint):
        parse(text)
