"""One sample of each figure, on any route.

No program reads UDP while it is being sent, so that on a small machine the receiver takes no core from the emulator.
"""

import socket
import statistics
import struct
import time
from dataclasses import replace

from tests.bench.meter import Sample, metered
from tests.bench.routes import PACKET_BYTES, Route
from tests.bench.sender import offer_in_batches
from tests.support.traffic import (
    FULL_DATAGRAM,
    SO_RCVBUFFORCE,
    UDP_V4_HEADERS,
    Flow,
    arrivals,
    iperf3,
    keep_arrivals,
    milliseconds,
    number_of,
    numbered,
    offer,
    udp_flow,
)

PORT = 7000
WARM_UP_SECONDS = 1
SEARCH_STEPS = 5
FAITHFUL_LADDER = (10, 8, 6, 5, 4, 3, 2, 1)
OVERLOAD = 1.1
SHORTEST_SLEEP = 0.0002
SO_TIMESTAMPING, SO_MEMINFO = 37, 55
# Stamp a packet as it reaches the device's queue, which is before any emulator, and give back the time alone.
STAMP_WHEN_QUEUED = 1 << 8 | 1 << 4 | 1 << 11


def tcp_goodput(route: Route, seconds: float) -> Sample:
    """In bit/s, at the receiver."""
    options = f"--time {max(1, round(seconds))} --omit {WARM_UP_SECONDS}"

    def run() -> float:
        return float(iperf3(route.client, route.server, route.address, options)["sum_received"]["bits_per_second"])

    return metered(route, run, WARM_UP_SECONDS)


def faithful_tcp_goodput(route: Route, seconds: float) -> Sample:
    """Through the highest `bw` of a ladder at which the link reads `ok`."""
    for gigabits in FAITHFUL_LADDER:
        options = f"bw {gigabits}Gbit/s delay {route.delay_ms}ms"
        route.client.netconfig(f"client any IN {options} OUT {options}")
        if (sample := tcp_goodput(route, seconds)).fidelity == "ok":
            return sample
    return replace(sample, value=0)


def lossless_packet_rate(route: Route, seconds: float, *, is_faithful: bool = False) -> Sample:
    """The highest rate of 64-byte IP packets that all arrive, by bisection as in RFC 2544.

    With `is_faithful`, the link must also read `ok`.
    """
    flow = _flow(route)
    flow.server.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 0)

    def trial(asked: float) -> tuple[Sample, bool]:
        sent, before = 0, _dropped_by(flow.server)

        def run() -> float:
            nonlocal sent
            sent = offer_in_batches(flow.client, 64 - UDP_V4_HEADERS, asked, seconds)
            return sent / seconds

        sample = metered(route, run)
        time.sleep(0.1)  # A packet later than this counts as lost: it only sat in a queue that kept growing.
        in_time = _dropped_by(flow.server) - before + len(arrivals(flow.server, silence_ms=0))
        while arrivals(flow.server, silence_ms=100):
            pass
        return sample, in_time == sent and (sample.fidelity == "ok" or not is_faithful)

    flat_out, lossless = trial(float("inf"))
    if lossless:
        return flat_out
    best, ceiling = replace(flat_out, value=0), flat_out.value
    for _ in range(SEARCH_STEPS):
        asked = (best.value + ceiling) / 2
        sample, lossless = trial(asked)
        best, ceiling = (sample, ceiling) if lossless else (best, asked)
    return best


def tcp_rate_error(bandwidth: int, route: Route, seconds: float) -> Sample:
    """In per cent of what `bandwidth` leaves for payload, beside TCP's and IP's headers with timestamps."""
    sample = tcp_goodput(route, seconds)
    return replace(sample, value=100 * (sample.value / (bandwidth * (PACKET_BYTES - 52) / PACKET_BYTES) - 1))


def delay_error(per_second: int, route: Route, seconds: float) -> Sample:
    """The median, in µs. All of the errors come with it."""
    errors: list[float] = []

    def run() -> float:
        errors.extend(delay_errors(route, round(per_second * seconds), per_second))
        return statistics.median(errors)

    sample = metered(route, run)
    return replace(sample, spread=errors, lost=round(per_second * seconds) - len(errors))


def delay_errors(route: Route, count: int, per_second: int) -> list[float]:
    """In µs, for each packet that arrives, from the kernel's timestamps at both ends."""
    flow = _flow(route)
    flow.client.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPING, STAMP_WHEN_QUEUED)
    keep_arrivals(flow.server, room=(1 << 30) - 1)
    sent_at: list[float] = []
    start = time.monotonic()
    for payload in numbered(count):
        while (early := start + len(sent_at) / per_second - time.monotonic()) > 0:
            if early > SHORTEST_SLEEP:
                time.sleep(early)
        flow.client.send(payload)
        _, ancillary, _, _ = flow.client.recvmsg(0, 512, socket.MSG_ERRQUEUE)
        (stamp,) = (data for _, kind, data in ancillary if kind == SO_TIMESTAMPING)
        sent_at.append(milliseconds(stamp))
    received = arrivals(flow.server, silence_ms=300)
    flow.client.close()
    flow.server.close()
    return [1000 * abs(arrival.at - sent_at[number_of(arrival)] - route.delay_ms) for arrival in received]


def udp_rate_error(bandwidth: int, route: Route, seconds: float) -> Sample:
    """In per cent of `bandwidth`, with a little more than that on offer."""
    flow = _flow(route)
    keep_arrivals(flow.server, room=(1 << 30) - 1)
    packets_per_second = bandwidth / (8 * PACKET_BYTES)
    sample = metered(route, lambda: offer(flow.client, FULL_DATAGRAM, OVERLOAD * packets_per_second, seconds))
    received = arrivals(flow.server, silence_ms=300)
    assert not _dropped_by(flow.server), "the receiver ran out of room: ask for fewer seconds"
    received = received[len(received) // 4 :]  # By then a backlog has formed.
    measured = 1000 * (len(received) - 1) / (received[-1].at - received[0].at)
    return replace(sample, value=100 * (measured / packets_per_second - 1))


def udp_loss_error(bandwidth: int, loss: float, route: Route, seconds: float) -> Sample:
    """Of the rate that arrives, in per cent of what the model leaves of `bandwidth` on offer."""
    flow = _flow(route)
    keep_arrivals(flow.server, room=(1 << 30) - 1)
    per_second = bandwidth / (8 * PACKET_BYTES)
    sample = metered(route, lambda: offer(flow.client, FULL_DATAGRAM, per_second, seconds))
    received = len(arrivals(flow.server, silence_ms=300))
    return replace(
        sample,
        value=100 * (received / (per_second * seconds * (1 - loss)) - 1),
        note=f"{100 * (1 - received / sample.value):.3f} % lost",
    )


def idle_cpu(route: Route, seconds: float) -> Sample:
    """In per cent of a core."""

    def wait() -> float:
        time.sleep(2 * seconds)
        return 0

    sample = metered(route, wait)
    return replace(sample, value=100 * sample.emulator_cores)


def _flow(route: Route) -> Flow:
    flow = udp_flow(route.client, route.server, route.address, PORT)
    flow.client.settimeout(None)  # A timeout would cost a poll for each packet.
    return flow


def _dropped_by(receiver: socket.socket) -> int:
    """Datagrams that reached the socket and found it full."""
    drops: int = struct.unpack("9I", receiver.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, 36))[8]
    return drops
