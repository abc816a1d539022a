"""Our client and our real backends, with a stand-in for vsys between them, in front of a handler that keeps count."""

import asyncio
import fcntl
import json
import os
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from netconfig import NotPermittedError, UnavailableError
from netconfig.api import channel, vsys_fifos
from netconfig.api.channel import carries_pid, exchange, find_socket, is_vsys
from netconfig.shared.record import Record
from netconfigd.model import Caller, ChannelLimits
from netconfigd.server.channel_server import ChannelServer
from netconfigd.server.requests import encode_reply
from netconfigd.server.vsys import tickets
from netconfigd.server.vsys.handover import DIRECT, hand_over
from netconfigd.server.vsys.install import install, uninstall
from netconfigd.server.vsys.reception import Reception
from tests.support.installation import public_directory
from tests.support.vsys_daemon import VsysDaemon

RUN_BACKEND = "import sys; from netconfigd.server.vsys.main import main; sys.exit(main())"


class Backend:
    """The server and its reception, on a thread."""

    def __init__(self, run_dir):
        self.run_dir = run_dir
        self.handled = []
        self.rate = 0
        self.trusts_us = True
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        self.start()

    async def _answer(self, caller, line):
        request = json.loads(line)
        self.handled.append(request["name"])
        return encode_reply(Record(name=request["name"], sliver=caller.sliver, pid=caller.pid))

    def _limits(self, caller):
        return ChannelLimits(str(caller.sliver), 6 << 20, self.rate, 1, administrator=self.trusts_us)

    def start(self):
        async def start():
            self._server = ChannelServer(self.run_dir / "netconfig.sock", self._answer, self._limits)
            self._reception = Reception(self._server, self.run_dir)
            await self._server.start()
            self._reception.start()

        asyncio.run_coroutine_threadsafe(start(), self._loop).result()

    def stop(self):
        async def stop():
            self._reception.stop()
            await self._server.stop()

        asyncio.run_coroutine_threadsafe(stop(), self._loop).result()

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        self.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


@pytest.fixture
def root():
    with public_directory() as directory:
        for name in ("backends", "alice", "bob"):
            (directory / name).mkdir()
        (directory / "acl").write_text("alice\n")
        yield directory


@pytest.fixture
def backend(root):
    made = Backend(root)
    yield made
    made.close()


@pytest.fixture
def vsys(root, backend):
    install(root / "backends", root / "acl", [sys.executable, "-c", RUN_BACKEND, "--run-dir", str(root)])
    with VsysDaemon(root / "backends", {name: root / name for name in ("alice", "bob")}) as daemon:
        yield daemon


@pytest.fixture
def call(root, vsys):
    def call(name, op="config", timeout=60, way="ipfw-be.in"):
        return exchange(str(root / "alice" / way), {"op": op, "name": name}, timeout)

    return call


def test_a_call_over_fifos_is_the_slices_and_has_no_pid(call, vsys):
    assert call("one") == {"version": 1, "ok": True, "name": "one", "sliver": "alice", "pid": None}
    assert vsys.sleeps == 0, "the client opened .in before .out"


def test_a_call_over_the_descriptor_is_the_slices_and_has_the_callers_pid(call):
    reply = call("one", way="fd_netconfig.control")
    assert (reply["sliver"], reply["pid"]) == ("alice", os.getpid())


@pytest.mark.parametrize(
    "fault", ["unnoticed", "empty_request", "torn_request", "run_twice", "lost_reply", "torn_reply", "late_reply"]
)
@pytest.mark.parametrize("step", [0, 1], ids=["ticket", "change"])
def test_a_change_is_made_once_whatever_race_is_lost(call, vsys, backend, fault, step, monkeypatch):
    monkeypatch.setattr(vsys_fifos, "_FIRST_SILENCE_SECONDS", 0.5)
    vsys.faults = ["none"] * step + [fault]
    assert call("one")["name"] == "one"
    assert (backend.handled, vsys.faults) == (["one"], [])


def test_another_calls_reply_is_never_shown(call, vsys):
    # The first call gets its first reply late, and its second goes to the next call.
    vsys.faults = ["late_reply", "late_reply"]
    assert [call(name, op="show_links")["name"] for name in ("one", "two")] == ["one", "two"]
    assert vsys.openings >= 4


def test_callers_who_share_the_fifos_each_get_their_own_reply(call, backend):
    names = [f"call {number}" for number in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert [reply["name"] for reply in pool.map(call, names)] == names
    assert sorted(backend.handled) == names


def test_more_than_a_fifo_holds_goes_each_way(call):
    assert call("x" * 2_000_000)["name"] == "x" * 2_000_000


def test_a_change_whose_reply_is_lost_in_a_restart_is_not_made_again(call, vsys, backend):
    vsys.faults = ["none", backend.restart]
    with pytest.raises(UnavailableError, match="could not repeat it"):
        call("one")
    assert backend.handled == ["one"]


def test_a_repeat_that_meets_the_rate_limit_is_still_made_once(call, vsys, backend):
    backend.rate = 1
    vsys.faults = ["none", "lost_reply", "lost_reply", "none", "lost_reply"]
    assert call("one")["ok"]
    assert backend.handled == ["one"]


def test_an_abandoned_change_cannot_follow_a_later_one():
    async def scenario():
        async def answer(_, line):
            return encode_reply(Record())

        office, alice, bob = tickets.Tickets(answer), Caller(None, None, "alice"), Caller(None, None, "bob")
        early, late = [json.loads(await office.answer(alice, b"ticket\n"))["ticket"].encode() for _ in range(2)]
        uses = [(bob, late), (alice, late), (alice, early)]
        return [json.loads(await office.answer(who, b"once %s {}\n" % ticket))["ok"] for who, ticket in uses]

    assert asyncio.run(scenario()) == [False, True, False]


@pytest.mark.parametrize("way", ["ipfw-be.in", "fd_netconfig.control"])
def test_without_netconfigd_the_call_says_so(call, backend, way):
    backend.stop()
    with pytest.raises(UnavailableError, match="netconfigd, is not running behind vsys"):
        call("one", way=way)


def test_without_vsys_the_call_says_so(call, vsys):
    vsys.__exit__()
    with pytest.raises(UnavailableError, match=r"vsys is not serving .* nothing was changed"):
        call("one", timeout=0.3)


def test_a_call_waits_for_the_lock_only_so_long(call, root, vsys):
    holder = os.open(root / "alice", os.O_RDONLY)
    fcntl.flock(holder, fcntl.LOCK_EX)
    with pytest.raises(UnavailableError, match="locked"):
        call("one", timeout=0.2)
    os.close(holder)
    assert vsys.openings == 0


def test_the_original_backend_is_told_from_ours(call, root):
    (root / "backends/ipfw-be").write_text("#!/bin/sh\nread line\necho 'ipfw-be aborting (netconfig help): what?'\n")
    with pytest.raises(UnavailableError, match="is the original"):
        call("one")


def test_only_the_administrator_may_name_a_slice(root, backend):
    backend.trusts_us = False
    ours, theirs = socket.socketpair()
    with ours, theirs, pytest.raises(NotPermittedError, match="node's root"):
        hand_over(root, DIRECT, "alice", theirs)


@pytest.mark.usefixtures("vsys")
def test_a_slice_outside_the_acl_has_no_way_in(root):
    with pytest.raises(UnavailableError, match="ACL"):
        exchange(str(root / "bob"), {"op": "show_links"}, 5)


@pytest.mark.parametrize(
    ("present", "through_vsys", "has_pid"),
    [
        ([], False, True),
        (["node"], False, True),
        (["node", "vsys/netconfig.control"], True, True),
        (["vsys/fd_netconfig.control", "vsys/ipfw-be.out"], True, True),
        (["vsys/ipfw-be.out"], True, False),
        (["vsys/ipfw-be.out", "node"], False, True),
        (["vsys/ipfw-be"], False, True),
    ],
)
def test_the_client_finds_whichever_way_is_there(tmp_path, monkeypatch, present, through_vsys, has_pid):
    monkeypatch.delenv("NETCONFIG_SOCKET", raising=False)
    monkeypatch.setattr(channel, "DEFAULT_SOCKET", str(tmp_path / "node"))
    monkeypatch.setattr(channel, "VSYS_DIRECTORY", str(tmp_path / "vsys"))
    for name in present:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert (is_vsys(find_socket()), carries_pid(find_socket())) == (through_vsys, has_pid)


def test_installing_replaces_and_removes_only_ours(root):
    backends = root / "backends"
    (backends / "ipfw-be").write_text("the original")
    for attempt in (lambda: install(backends, root / "acl", ["x"]), lambda: uninstall(backends)):
        with pytest.raises(ValueError, match="is not netconfig's"):
            attempt()
    assert {path.name: path.read_text() for path in backends.iterdir()} == {"ipfw-be": "the original"}

    (backends / "ipfw-be").rename(backends / "old")
    install(backends, root / "acl", ["x"])
    (root / "acl").write_text("# both\nalice\nbob\n")
    install(backends, root / "acl", ["x"])
    assert (backends / "fd_netconfig.acl").read_text() == "alice\nbob\n"
    uninstall(backends)
    assert os.listdir(backends) == ["old"]
