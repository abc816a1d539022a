"""The server's turns, rates and node-wide limits, by orders and counts."""

import asyncio
import json
import socket
from contextlib import suppress
from pathlib import Path

import pytest

from netconfig import NetconfigError
from netconfigd.model import Caller, ChannelLimits
from netconfigd.server import connections
from netconfigd.server.channel_server import ChannelServer
from netconfigd.server.request_rate import RequestRates


class Bench:
    """A server whose handler takes one request at a time, as the real one does, and echoes it."""

    def __init__(self, rate, burst):
        self.order = []
        self.handler = asyncio.Lock()
        self.writers = []
        self.server = ChannelServer(
            Path("s"), self._answer, lambda who: ChannelLimits(who.sliver, 1 << 24, rate, burst)
        )

    async def _answer(self, caller, line):
        async with self.handler:
            self.order.append(caller.sliver)
            await asyncio.sleep(0)
        return line

    async def connect(self, sliver, first_bytes=b""):
        ours, theirs = socket.socketpair()
        theirs.setblocking(False)
        reader, writer = await asyncio.open_unix_connection(sock=ours)
        self.writers.append(writer)
        writer.write(first_bytes)
        self.server.serve(theirs, Caller(None, None, sliver), self._answer)
        await settle()
        return reader


async def settle():
    for _ in range(200):
        await asyncio.sleep(0)


@pytest.fixture
def play(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    async def run(scenario, rate, burst):
        bench = Bench(rate, burst)
        await bench.server.start()
        try:
            await asyncio.wait_for(scenario(bench), 60)
        finally:
            for writer in bench.writers:
                writer.transport.abort()
            await bench.server.stop()

    return lambda scenario, rate=0, burst=0: asyncio.run(run(scenario, rate, burst))


def test_a_sliver_waits_for_one_request_of_each_other_however_many_they_sent(play):
    async def scenario(bench):
        async with bench.handler:
            for _ in range(50):
                await bench.connect("flooder", b"x\n" * 100)
            await bench.connect("other", b"x\n" * 100)
            replies = await bench.connect("alice", b"x\n")
        await replies.readline()
        assert bench.order[:3] == ["flooder", "other", "alice"]

    play(scenario)


def test_neither_half_a_long_request_nor_an_unread_reply_holds_up_another(play):
    async def scenario(bench):
        await bench.connect("writer", b"x" * 100_000)
        await bench.connect("reader", b"x" * 2_000_000 + b"\n")
        while not bench.order:
            await settle()
        assert await (await bench.connect("alice", b"x\n")).readline() == b"x\n"

    play(scenario)


def test_the_rate_holds_over_all_of_a_slivers_connections_and_for_no_other(play):
    async def scenario(bench):
        replies = [await (await bench.connect("flooder", b"x\n")).readline() for _ in range(5)]
        assert replies[:3] == [b"x\n"] * 3
        assert json.loads(replies[4])["error"]["code"] == "limit_exceeded"
        assert await (await bench.connect("alice", b"x\n")).readline() == b"x\n"

    play(scenario, rate=0.001, burst=3)


def test_a_rate_refusal_names_the_use_the_limit_and_the_wait():
    rates, limits = RequestRates(), ChannelLimits("alice", 0, 10, 3)
    for _ in range(3):
        rates.charge(limits, 100)
    with pytest.raises(NetconfigError, match=r"made 3 requests in 0.04 s.* is 10 after a burst of 3") as refusal:
        rates.charge(limits, 100.04)
    assert refusal.value.details == {"retry_after": "0.06"}
    rates.charge(limits, 100.1)


def test_a_steady_flood_gets_the_burst_and_then_the_rate():
    rates, served = RequestRates(), 0
    for millisecond in range(10_000):
        with suppress(NetconfigError):
            rates.charge(ChannelLimits("alice", 0, 100, 500), millisecond / 1000)
            served += 1
    assert served == 500 + 999


def test_callers_who_have_gone_are_forgotten():
    rates = RequestRates()
    for number in range(50_000):
        rates.charge(ChannelLimits(str(number), 0, 100, 500), number / 1000)
    assert len(rates) <= 1024


def test_a_full_node_drops_a_connection_of_whoever_has_most(play, monkeypatch):
    async def scenario(bench):
        quiet = await bench.connect("quiet")
        greedy = [await bench.connect("greedy") for _ in range(5)]
        assert await (await bench.connect("alice", b"x\n")).readline() == b"x\n"
        assert b"6 connections, which is its limit" in await greedy[0].read()
        assert not any(reader.at_eof() for reader in (quiet, *greedy[1:]))

    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 6)
    play(scenario)


def test_a_request_in_hand_is_never_dropped_for_another(play, monkeypatch):
    async def scenario(bench):
        async with bench.handler:
            first, second = [await bench.connect(name, b"x\n") for name in ("alice", "bob")]
            assert b"limit_exceeded" in await second.readline()
        assert await first.readline() == b"x\n"

    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 1)
    play(scenario)


def test_long_requests_share_a_bounded_memory_and_the_largest_gives_way(play, monkeypatch):
    async def scenario(bench):
        greedy = await bench.connect("greedy", b"x" * 150_000)
        modest = await bench.connect("modest", b"x" * 60_000 + b"\n")
        assert b"its limit is 200000" in await greedy.readline()
        assert len(await modest.readline()) == 60_001

    monkeypatch.setattr(connections, "MAX_HELD_BYTES", 200_000)
    play(scenario)
