"""The table of figures and their targets."""

import argparse
import os
import platform
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.bench import dashboard, isolation, measurements
from tests.bench.meter import Sample
from tests.bench.routes import DELAY_MS, Route, Routes
from tests.support.installation import installed_programs
from tests.support.report import print_table, rate

ALL_ROUTES = ("bare", "rattan", "netconfig")
TCP_SETTINGS = Path("/proc/sys/net/ipv4")
EMULATORS = ("rattan", "netconfig")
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
    is_met: Callable[[float, float], bool] | None  # given our figure and Rattan's
    routes: tuple[str, ...] = ALL_ROUTES
    bandwidth: int | None = None
    queue: int | None = None  # in packets
    has_ratios: bool = True
    least_seconds: float = 0


ROWS = [
    Row(
        name="tcp",
        title="one TCP flow",
        measure=measurements.tcp_goodput,
        show=rate,
        target="10 x Rattan",
        is_met=lambda ours, rattan: ours >= 10 * rattan,
    ),
    Row(
        name="packets",
        title="64-byte packets a second, without loss",
        measure=measurements.lossless_packet_rate,
        show="{:,.0f}".format,
        target="2 x Rattan",
        is_met=lambda ours, rattan: ours >= 2 * rattan,
    ),
    Row(
        name="delay",
        title="median delay error at 200 packets/s",
        measure=measurements.delay_error,
        show="{:.1f} us".format,
        target="half of Rattan's",
        is_met=lambda ours, rattan: ours <= rattan / 2,
    ),
    *(
        Row(
            name="rate",
            title=f"UDP rate against bw {rate(bandwidth)}",
            measure=partial(measurements.udp_rate_error, bandwidth),
            show="{:+.3f} %".format,
            target="within 1 %",
            is_met=lambda ours, _: abs(ours) <= 1,
            routes=EMULATORS,
            bandwidth=bandwidth,
            queue=100_000,  # So that the link stays busy while the sender is off its core.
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
        is_met=lambda ours, _: ours >= 900e6,
        routes=EMULATORS,
        bandwidth=1_000_000_000,
    ),
    Row(
        name="idle",
        title="emulator's CPU with a link set and no traffic",
        measure=measurements.idle_cpu,
        show="{:.4f} %".format,
        target="under 0.1 %",
        is_met=lambda ours, _: ours < 0.1,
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
            is_met=lambda ours, _: ours < 1000,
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


def sample(row: Row, routes: Routes, names: list[str], arguments: argparse.Namespace) -> dict[str, list[Sample]]:
    """The routes take turns, so that a change in the machine's mood hits them alike."""
    samples: dict[str, list[Sample]] = {name: [] for name in names}
    for _ in range(arguments.repeats):
        for name in names:
            with getattr(routes, name)(row.bandwidth, row.queue) as route:
                route.prepare(arguments.congestion)
                samples[name].append(row.measure(route, max(arguments.seconds, row.least_seconds)))
    return samples


def report(row: Row, samples: dict[str, list[Sample]]) -> None:
    medians = {name: statistics.median(each.value for each in taken) for name, taken in samples.items()}
    verdict = ""
    if row.is_met and medians.keys() >= set(EMULATORS):
        is_lossless = not any(each.lost for each in samples["netconfig"])
        verdict = ": met" if is_lossless and row.is_met(medians["netconfig"], medians["rattan"]) else ": MISSED"
    print(f"\n{row.title} (target {row.target}{verdict})")

    table = [["", "", "median", "range", "netconfig is", "emulator", "machine", "fidelity"]]
    for name, taken in samples.items():
        values = [each.value for each in taken]
        comparable = row.has_ratios and name != "netconfig" and "netconfig" in medians and medians[name]
        table.append(
            [
                "",
                name,
                row.show(medians[name]),
                f"{row.show(min(values))} to {row.show(max(values))}",
                f"{medians['netconfig'] / medians[name]:.2f} x" if comparable else "",
                f"{statistics.median(each.emulator_cores for each in taken):.2f} cores" if name in EMULATORS else "",
                f"{statistics.median(each.machine_cores for each in taken):.2f} cores",
                "; ".join(filter(None, [*load_effects(taken), fidelity(taken)])),
            ]
        )
    print_table(table)


def load_effects(samples: list[Sample]) -> list[str]:
    effects = [] if samples[0].lost is None else [f"lost {sum(each.lost or 0 for each in samples)}"]
    if samples[0].others_fidelity:
        degraded = sum(each.others_fidelity == "degraded" for each in samples)
        effects.append(f"the flooder's is degraded in {degraded} of {len(samples)}")
    return effects


def fidelity(samples: list[Sample]) -> str:
    complaints = [each.fidelity for each in samples if each.fidelity.startswith("degraded")]
    return f"{len(complaints)} of {len(samples)} {complaints[0]}" if complaints else samples[0].fidelity


def main() -> None:
    row_names = [*dict.fromkeys(row.name for row in ROWS), "dashboard"]
    parser = argparse.ArgumentParser(prog="make bench ARGS=...")
    parser.add_argument("--rattan", type=Path, required=True, help="Rattan's program, which make fills in")
    parser.add_argument("--rows", nargs="+", choices=row_names, default=row_names, help="default: all")
    parser.add_argument("--routes", nargs="+", choices=ALL_ROUTES, default=ALL_ROUTES, help="default: all")
    parser.add_argument("--repeats", type=int, default=3, help="samples of each figure (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=2, help="length of each run (default: %(default)s)")
    parser.add_argument(
        "--congestion",
        choices=(TCP_SETTINGS / "tcp_allowed_congestion_control").read_text().split(),
        default=(TCP_SETTINGS / "tcp_congestion_control").read_text().strip(),
        help="TCP's congestion control, of those that users may pick (default: this machine's, %(default)s)",
    )
    arguments = parser.parse_args()

    print(
        f"Linux {platform.release()}, {os.cpu_count()} cores. {DELAY_MS} ms each way, but none on the bare veth pair."
    )
    print(f"Medians of {arguments.repeats} runs of {arguments.seconds:g} s. TCP is {arguments.congestion}.")
    with installed_programs() as programs:
        routes = Routes(programs, arguments.rattan)
        for row in ROWS:
            names = [name for name in row.routes if name in arguments.routes]
            if row.name in arguments.rows and names:
                report(row, sample(row, routes, names, arguments))
        if "dashboard" in arguments.rows:
            dashboard.report(programs)


if __name__ == "__main__":
    main()
