"""Takes the samples, and prints each figure beside its target."""

import argparse
import os
import platform
import statistics
from contextlib import nullcontext, suppress
from pathlib import Path

from tests.bench import crowd, dashboard, plots, private, scale, service, topologies
from tests.bench.meter import Sample
from tests.bench.routes import DELAY_MS, Routes
from tests.bench.rows import ALL_ROUTES, EMULATORS, ROWS, Row
from tests.support.installation import installed_programs
from tests.support.report import print_table

TCP_SETTINGS = Path("/proc/sys/net/ipv4")
# What has no peer. Each takes the programs and the number of repeats.
REPORTS = {
    "passing": scale.report_passing,
    "links": scale.report_links,
    "memory": scale.report_memory,
    "service": service.report,
    "dashboard": lambda programs, _: dashboard.report(programs),
    "topologies": topologies.report,
    "private": private.report,
    "crowd": crowd.report,
}


def sample(row: Row, routes: Routes, names: list[str], arguments: argparse.Namespace) -> dict[str, list[Sample]]:
    """The routes take turns, so that a change in the machine's mood hits them alike."""
    samples: dict[str, list[Sample]] = {name: [] for name in names}
    for _ in range(arguments.repeats):
        for name in names:
            with getattr(routes, name)(row.shape) as route:
                route.prepare(arguments.congestion, has_offloads=row.shape.has_offloads)
                samples[name].append(row.measure(route, max(arguments.seconds, row.least_seconds)))
    return samples


def report(row: Row, samples: dict[str, list[Sample]]) -> None:
    medians = {name: statistics.median(each.value for each in taken) for name, taken in samples.items()}
    for name, taken in samples.items():
        if taken[0].spread:
            medians[f"{name} p99"] = statistics.median(statistics.quantiles(each.spread, n=100)[-1] for each in taken)
    verdict = ""
    # A route that was left out gives no verdict.
    with suppress(KeyError):
        if row.is_met:
            is_met = row.is_met(medians) and not any(each.lost for each in samples["netconfig"])
            degraded = sum(not each.is_faithful for each in samples["netconfig"])
            verdict = (
                ": MISSED"
                if not is_met
                else ": met, but DEGRADED"
                if 2 * degraded > len(samples["netconfig"])
                else ": met"
            )
    print(f"\n{row.title} (target {row.target}{verdict})")

    table = [["", "", "median", "range", "netconfig is", "emulator", "machine", "fidelity"]]
    for name, taken in samples.items():
        values = [each.value for each in taken]
        comparable = row.has_ratios and name != "netconfig" and "netconfig" in medians and medians[name]
        tail = f"p99 {row.show(medians[f'{name} p99'])}" if taken[0].spread else ""
        table.append(
            [
                "",
                name,
                row.show(medians[name]),
                f"{row.show(min(values))} to {row.show(max(values))}",
                f"{medians['netconfig'] / medians[name]:.2f} x" if comparable else "",
                f"{statistics.median(each.emulator_cores for each in taken):.2f} cores" if name in EMULATORS else "",
                f"{statistics.median(each.machine_cores for each in taken):.2f} cores",
                "; ".join(filter(None, [tail, taken[0].note, *load_effects(taken), fidelity(taken)])),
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
    complaints = [each.fidelity for each in samples if not each.is_faithful]
    if not complaints:
        return samples[0].fidelity
    stolen = ", ".join(f"{1000 * each.stolen_seconds:.0f}{'' if each.is_faithful else '*'}" for each in samples)
    return f"{len(complaints)} of {len(samples)} {complaints[0]}; the host took {stolen} ms (* degraded)"


def main() -> None:
    row_names = [*dict.fromkeys(row.name for row in ROWS), *REPORTS]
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
    parser.add_argument("--programs", type=Path, help="measure the programs in this directory, in place of the wheel")
    parser.add_argument(
        "--plots", type=Path, help="draw the rows tcp, tcp-plain, packets and delay into this directory"
    )
    arguments = parser.parse_args()

    print(
        f"Linux {platform.release()}, {os.cpu_count()} cores. {DELAY_MS} ms each way, but none on the bare veth pair."
    )
    print(f"Medians of {arguments.repeats} runs of {arguments.seconds:g} s. TCP is {arguments.congestion}.")
    with nullcontext(arguments.programs) if arguments.programs else installed_programs("tools") as programs:
        routes, results = Routes(programs, arguments.rattan), []
        for row in ROWS:
            names = [name for name in row.routes if name in arguments.routes]
            if row.name in arguments.rows and names:
                results.append((row, sample(row, routes, names, arguments)))
                report(*results[-1])
        if arguments.plots:
            plots.draw(results, arguments.plots)
        for name, measure in REPORTS.items():
            if name in arguments.rows:
                measure(programs, arguments.repeats)


if __name__ == "__main__":
    main()
