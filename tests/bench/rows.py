"""The figures that are measured beside Rattan, Mahimahi and a bare veth pair, and their targets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from tests.bench import isolation, limits, measurements
from tests.bench.meter import Sample
from tests.bench.routes import Route, Shape
from tests.support.report import rate

EMULATORS = ("rattan", "mahimahi", "netconfig")
ALL_ROUTES = ("bare", *EMULATORS)
# Mahimahi takes a rate only as a trace.
WITH_BANDWIDTH = ("rattan", "netconfig")
LOADS: dict[str, isolation.Load] = {
    "on a quiet node": isolation.no_load,
    "while another user floods a link with 64-byte packets": partial(isolation.flood, 1),
    "while another user floods a link with 64 such packets to a call": partial(isolation.flood, 64),
    "with two busy programs to each core": isolation.busy_cores,
}


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    measure: Callable[[Route, float], Sample]
    show: Callable[[float], str]
    target: str
    is_met: Callable[[dict[str, float]], bool] | None  # given each route's figure
    routes: tuple[str, ...] = ALL_ROUTES
    shape: Shape = field(default_factory=Shape)
    has_ratios: bool = True
    least_seconds: float = 0


ROWS = [
    Row(
        name="tcp",
        title="one TCP flow",
        measure=limits.tcp_limit,
        show=rate,
        target="70 % of bare",
        is_met=lambda of: of["netconfig"] >= 0.7 * of["bare"],
    ),
    Row(
        name="tcp-plain",
        title="one TCP flow without offloads",
        measure=limits.tcp_limit,
        show=rate,
        target="none",
        is_met=None,
        shape=Shape(has_offloads=False),
    ),
    Row(
        name="packets",
        title="64-byte packets a second",
        measure=limits.packet_limit,
        show="{:,.0f}".format,
        target="3 x the better peer, and 70 % of bare",
        # Three times nothing would prove nothing.
        is_met=lambda of: (
            0 < 3 * max(of["rattan"], of["mahimahi"]) <= of["netconfig"] and of["netconfig"] >= 0.7 * of["bare"]
        ),
    ),
    Row(
        name="bandwidth",
        title="one TCP flow through the highest bw at which the link reads ok",
        measure=limits.tcp_limit_through_bandwidth,
        show=rate,
        target="none",
        is_met=None,
        routes=("netconfig",),
    ),
    *(
        Row(
            name="quic",
            title=f"emulator's CPU for 1 Gbit/s of 1200-byte UDP, {how}",
            measure=partial(measurements.quic_cpu, 1_000_000_000, is_offloaded=is_offloaded),
            show="{:.2f} cores".format,
            target="0.45 cores",
            is_met=lambda of: of["netconfig"] <= 0.45,
            routes=routes,
            shape=shape,
        )
        for how, is_offloaded, routes, shape in (
            ("ten to a call", True, EMULATORS, Shape()),
            ("one to a call", False, EMULATORS, Shape()),
            ("ten to a call, through bw 1.05 Gbit/s", True, ("netconfig",), Shape(1_050_000_000, queue=10_000)),
        )
    ),
    Row(
        name="model",
        title="one TCP flow against bw 5 Gbit/s",
        measure=partial(measurements.tcp_rate_error, 5_000_000_000),
        show="{:+.2f} %".format,
        target="within 2 %",
        is_met=lambda of: abs(of["netconfig"]) <= 2,
        routes=("netconfig",),
        shape=Shape(5_000_000_000),
    ),
    Row(
        name="model",
        title="UDP at 1 Gbit/s against plr 0.1 %",
        measure=partial(measurements.udp_loss_error, 1_000_000_000, 0.001),
        show="{:+.3f} %".format,
        target="within 2 %",
        is_met=lambda of: abs(of["netconfig"]) <= 2,
        routes=("netconfig",),
        shape=Shape(loss=0.001),
    ),
    *(
        Row(
            name="delay",
            title=f"delay error at {per_second:,} packets/s",
            measure=partial(measurements.delay_error, per_second),
            show="{:,.1f} us".format,
            target="the median a quarter of Rattan's, and the p99 under half",
            is_met=lambda of: of["netconfig"] <= of["rattan"] / 4 and of["netconfig p99"] < of["rattan p99"] / 2,
            least_seconds=seconds,
        )
        for per_second, seconds in ((200, 5), (50_000, 2))
    ),
    *(
        Row(
            name="rate",
            title=f"UDP rate against bw {rate(bandwidth)}",
            measure=partial(measurements.udp_rate_error, bandwidth),
            show="{:+.3f} %".format,
            target="within 1 %",
            is_met=lambda of: abs(of["netconfig"]) <= 1,
            routes=WITH_BANDWIDTH,
            # A long queue keeps the link busy while the sender is off its core.
            shape=Shape(bandwidth, queue=100_000),
            has_ratios=False,
        )
        for bandwidth in (64_000, 1_000_000, 100_000_000, 1_000_000_000)
    ),
    Row(
        name="goodput",
        title="TCP goodput with bw 1 Gbit/s and the default queue",
        measure=measurements.tcp_goodput,
        show=rate,
        target="900 Mbit/s",
        is_met=lambda of: of["netconfig"] >= 900e6,
        routes=WITH_BANDWIDTH,
        shape=Shape(1_000_000_000),
    ),
    Row(
        name="idle",
        title="emulator's CPU with a link set and no traffic",
        measure=measurements.idle_cpu,
        show="{:.4f} %".format,
        target="under 0.1 %",
        is_met=lambda of: of["netconfig"] < 0.1,
        routes=EMULATORS,
        has_ratios=False,
    ),
    *(
        Row(
            name="isolation",
            title=f"p99 delay error at {isolation.PACKETS_PER_SECOND} packets/s, {circumstance}",
            measure=partial(isolation.delay_error_under, load),
            show="{:,.0f} us".format,
            target="under 1 ms, with nothing lost",
            is_met=lambda of: of["netconfig"] < 1000,
            routes=EMULATORS,
            least_seconds=5,
        )
        for circumstance, load in LOADS.items()
    ),
    *(
        Row(
            name="requests",
            title=f"median time of a change, {circumstance}",
            measure=partial(isolation.request_time_under, load),
            show="{:.2f} ms".format,
            target="alike with and without the other user",
            is_met=None,
            routes=("netconfig",),
        )
        for circumstance, load in (
            ("alone", isolation.no_load),
            ("while another user stalls 100 connections and sends 1000 changes a second", isolation.request_flood),
        )
    ),
]
