"""The highest rates at which a route is still fit for an experiment.

Every emulator is held to the same test at its receiver: it loses nothing, and the 99th percentile of a probe's delay
error is under 1 ms. A netconfig link must also read `ok`. The bare path is the ceiling, and so is taken flat out.
"""

import json
import socket
import time
from collections.abc import Callable
from dataclasses import replace

from tests.bench.measurements import WARM_UP_SECONDS, dropped_by, load_flow, tcp_goodput
from tests.bench.meter import Sample, metered
from tests.bench.probe import Probe
from tests.bench.routes import Route
from tests.bench.sender import offer_in_batches
from tests.support.traffic import SO_RCVBUFFORCE, UDP_V4_HEADERS, arrivals, wait_for_listener

# The shares of the flat-out rate that are tried in turn. Unlike a bisection, one stall of the machine costs one step.
SHARES = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05)
GIGABITS = (12, 10, 8, 6, 5, 4, 3, 2, 1)

_IPERF_PORT = 5201

# Takes the rate to offer, or None for as much as possible. Gives the sample, and whether it has passed.
Trial = Callable[[float | None], tuple[Sample, bool]]


def highest_passing(trial: Trial) -> Sample:
    flat_out, has_passed = trial(None)
    if has_passed:
        return replace(flat_out, note="flat out")
    for share in SHARES:
        sample, has_passed = trial(share * flat_out.value)
        if has_passed:
            return replace(sample, note=f"{sample.value / flat_out.value:.0%} of flat out")
    return replace(sample, value=0, note="it passed at no rate")


def _limit(route: Route, trial: Trial) -> Sample:
    return highest_passing(trial) if route.delay_ms else replace(trial(None)[0], note="flat out")


def tcp_limit(route: Route, seconds: float) -> Sample:
    """In bit/s, of one flow that its sender paces."""

    def trial(pace: float | None) -> tuple[Sample, bool]:
        serving = route.server.start(f"iperf3 --server --one-off --port {_IPERF_PORT}")
        wait_for_listener(route.server.host, _IPERF_PORT)
        whole_seconds, probe = max(1, round(seconds)), Probe(route)
        options = f"--time {whole_seconds} --omit {WARM_UP_SECONDS}" + (f" --fq-rate {pace:.0f}" if pace else "")
        sending = route.client.start(f"iperf3 --json --client {route.address} --port {_IPERF_PORT} {options}")
        # iperf3 takes some round trips to start.
        time.sleep(WARM_UP_SECONDS + 0.1)

        def run() -> float:
            probe.send_for(whole_seconds - 0.1)
            return 0

        sample = metered(route, run)
        summary = json.loads(sending.communicate(timeout=60)[0])["end"]
        serving.communicate(timeout=30)
        probe.finish()
        has_passed = probe.has_passed and not summary["sum_sent"]["retransmits"] and sample.is_faithful
        return replace(sample, value=summary["sum_received"]["bits_per_second"]), has_passed

    return _limit(route, trial)


def tcp_limit_through_bandwidth(route: Route, seconds: float) -> Sample:
    """Through the highest `bw` at which the link reads `ok`. Its queue would count as a probe's error."""
    for gigabits in GIGABITS:
        options = f"bw {gigabits}Gbit/s delay {route.delay_ms}ms"
        route.client.netconfig(f"client any IN {options} OUT {options}")
        if (sample := tcp_goodput(route, seconds)).is_faithful:
            return sample
    return replace(sample, value=0)


def packet_limit(route: Route, seconds: float) -> Sample:
    """In 64-byte IP packets a second."""
    flow = load_flow(route)
    # The socket only counts what it has no room for.
    flow.server.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 0)

    def trial(asked: float | None) -> tuple[Sample, bool]:
        before, probe = dropped_by(flow.server), Probe(route)

        def run() -> float:
            rate = asked or float("inf")
            return offer_in_batches(flow.client, 64 - UDP_V4_HEADERS, rate, seconds, between=probe.send_if_due)

        sample = metered(route, run)
        probe.finish()
        received = len(arrivals(flow.server, silence_ms=50)) + dropped_by(flow.server) - before
        has_passed = received == sample.value and probe.has_passed and sample.is_faithful
        return replace(sample, value=sample.value / seconds), has_passed

    return _limit(route, trial)
