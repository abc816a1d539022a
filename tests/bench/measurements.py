"""One sample of each figure, on any route.

No program reads UDP while it is being sent, so that on a small machine the receiver takes no core from the emulator.
"""

import socket
import statistics
import struct
import time
from dataclasses import replace
from functools import partial

from tests.bench.meter import Sample, metered
from tests.bench.probe import Probe
from tests.bench.routes import PACKET_BYTES, Route
from tests.bench.sender import offer_as_quic
from tests.support.traffic import (
    FULL_DATAGRAM,
    SO_RCVBUFFORCE,
    UDP_V4_HEADERS,
    Flow,
    arrivals,
    iperf3,
    keep_arrivals,
    offer,
    udp_flow,
)

PORT = 7000
WARM_UP_SECONDS = 1
OVERLOAD = 1.1
QUIC_DATAGRAM = 1200
SO_MEMINFO = 55


def tcp_goodput(route: Route, seconds: float) -> Sample:
    """In bit/s, at the receiver."""
    options = f"--time {max(1, round(seconds))} --omit {WARM_UP_SECONDS}"

    def run() -> float:
        return float(iperf3(route.client, route.server, route.address, options)["sum_received"]["bits_per_second"])

    return metered(route, run, WARM_UP_SECONDS)


def tcp_rate_error(bandwidth: int, route: Route, seconds: float) -> Sample:
    """In per cent of what `bandwidth` leaves for payload, beside TCP's and IP's headers with timestamps."""
    sample = tcp_goodput(route, seconds)
    return replace(sample, value=100 * (sample.value / (bandwidth * (PACKET_BYTES - 52) / PACKET_BYTES) - 1))


def delay_error(per_second: int, route: Route, seconds: float) -> Sample:
    """The median, in µs. All of the errors come with it."""
    sample, probe = probed(route, per_second, seconds)
    return replace(sample, value=statistics.median(probe.errors), spread=probe.errors)


def probed(route: Route, per_second: int, seconds: float) -> tuple[Sample, Probe]:
    probe = Probe(route, per_second)

    def run() -> float:
        probe.send_for(seconds)
        return 0

    sample = metered(route, run)
    probe.finish()
    return replace(sample, lost=probe.lost), probe


def quic_cpu(bandwidth: int, route: Route, seconds: float, *, is_offloaded: bool) -> Sample:
    """The emulator's cores, for that rate of QUIC's datagrams."""
    flow = load_flow(route)
    flow.server.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 0)
    per_second = bandwidth / (8 * (QUIC_DATAGRAM + UDP_V4_HEADERS))
    send = partial(offer_as_quic, flow.client, QUIC_DATAGRAM, per_second, seconds, is_offloaded=is_offloaded)
    sample = metered(route, send)
    received = len(arrivals(flow.server, silence_ms=300)) + dropped_by(flow.server)
    return replace(sample, value=sample.emulator_cores, lost=round(sample.value) - received)


def udp_rate_error(bandwidth: int, route: Route, seconds: float) -> Sample:
    """In per cent of `bandwidth`, with a little more than that on offer."""
    flow = load_flow(route)
    keep_arrivals(flow.server, room=(1 << 30) - 1)
    packets_per_second = bandwidth / (8 * PACKET_BYTES)
    sample = metered(route, lambda: offer(flow.client, FULL_DATAGRAM, OVERLOAD * packets_per_second, seconds))
    received = arrivals(flow.server, silence_ms=300)
    assert not dropped_by(flow.server), "the receiver ran out of room: ask for fewer seconds"
    received = received[len(received) // 4 :]  # By then a backlog has formed.
    measured = 1000 * (len(received) - 1) / (received[-1].at - received[0].at)
    return replace(sample, value=100 * (measured / packets_per_second - 1))


def udp_loss_error(bandwidth: int, loss: float, route: Route, seconds: float) -> Sample:
    """Of the rate that arrives, in per cent of what the model leaves of `bandwidth` on offer."""
    flow = load_flow(route)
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


def load_flow(route: Route) -> Flow:
    flow = udp_flow(route.client, route.server, route.address, PORT)
    flow.client.settimeout(None)  # A timeout would cost a poll for each packet.
    return flow


def dropped_by(receiver: socket.socket) -> int:
    """Datagrams that reached the socket and found it full."""
    drops: int = struct.unpack("9I", receiver.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, 36))[8]
    return drops
