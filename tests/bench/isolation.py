"""What one user's load does to another's link, and to another's requests."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from os import cpu_count

from tests.bench.measurements import probed
from tests.bench.meter import Sample, metered
from tests.bench.routes import Route
from tests.support.channel import link_fields
from tests.support.hosts import User, read_line
from tests.support.lab import CAROL
from tests.support.traffic import udp_socket

FLOOD_PORT = 7009
PACKETS_PER_SECOND = 1000
# A load ends by itself, even if the benchmark is killed.
_MOST_SECONDS = 120

# 64-byte IP packets, as fast as one process can. With more than one to a call, the kernel cuts them up (UDP_SEGMENT).
_FLOOD = """
import socket, sys
address, port, batch = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
sender, payload = socket.socket(socket.AF_INET, socket.SOCK_DGRAM), bytes(36 * batch)
sender.setsockopt(socket.SOL_UDP, 103, 36)
sender.connect((address, port))
print("ready", flush=True)
while True:
    sender.send(payload)
"""
_SPIN = "print('ready', flush=True)\nwhile True: pass"
_PESTER = """
import os, socket, threading, time
def connect():
    channel = socket.socket(socket.AF_UNIX)
    channel.connect(os.environ["NETCONFIG_SOCKET"])
    return channel
stalled, busy = [connect() for _ in range(100)], connect()
for channel in stalled:
    channel.send(b'{"version"')
threading.Thread(target=lambda: all(iter(lambda: busy.recv(1 << 16), b"")), daemon=True).start()
print("ready", flush=True)
while True:
    busy.sendall(b'{"version":1,"op":"config","type":"client","selector":"1","words":["IN","delay","1"]}\\n' * 10)
    time.sleep(0.01)
"""

# Gives what the other user's link says of itself, once the load has ended.
Load = Callable[[Route], AbstractContextManager[Callable[[], str]]]


@contextmanager
def no_load(_: Route) -> Iterator[Callable[[], str]]:
    yield str


@contextmanager
def flood(batch: int, route: Route) -> Iterator[Callable[[], str]]:
    assert route.neighbour
    with route.neighbour() as other, udp_socket(other.server, other.address, FLOOD_PORT):
        with _running(other.client, _FLOOD, other.address, str(FLOOD_PORT), str(batch)):
            yield lambda: verdict
        verdict = other.fidelity().partition(";")[0]


@contextmanager
def busy_cores(route: Route) -> Iterator[Callable[[], str]]:
    with ExitStack() as programs:
        for _ in range(2 * (cpu_count() or 1)):
            programs.enter_context(_running(route.client.host.user(CAROL), _SPIN))
        yield str


@contextmanager
def request_flood(route: Route) -> Iterator[Callable[[], str]]:
    with _running(route.client.host.user(CAROL), _PESTER):
        yield str


def delay_error_under(load: Load, route: Route, seconds: float) -> Sample:
    """The 99th percentile, in µs, from the kernel's timestamps at both ends."""
    with load(route) as others_fidelity:
        sample, probe = probed(route, PACKETS_PER_SECOND, seconds)
    return replace(sample, value=probe.p99, others_fidelity=others_fidelity())


def request_time_under(load: Load, route: Route, seconds: float) -> Sample:
    """The median time of a durable change, in ms, at 50 a second."""

    def run() -> float:
        times = []
        with route.client.channel() as channel:
            for number in range(round(50 * seconds)):
                began = time.monotonic()
                channel.ask("config", **link_fields(f"server 9 IN delay {number}"))
                times.append(1000 * (time.monotonic() - began))
                time.sleep(0.02)
            channel.ask("delete", **link_fields("server 9"))
        return statistics.median(times)

    with load(route):
        return metered(route, run)


@contextmanager
def _running(user: User, script: str, *arguments: str) -> Iterator[None]:
    process = user.start(["timeout", str(_MOST_SECONDS), "/usr/bin/python3", "-c", script, *arguments])
    try:
        assert read_line(process) == "ready", "the load did not start"
        yield
        assert process.poll() is None, "the load ended before the measurement"
    finally:
        process.terminate()
        process.wait()
