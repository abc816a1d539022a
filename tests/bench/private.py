"""What an ordinary user gets on a machine that has no service."""

import json
import statistics
import time
from pathlib import Path

from tests.bench.measurements import probed
from tests.bench.routes import DELAY_MS, Route
from tests.support.lab import ALICE, Lab
from tests.support.private import without_service
from tests.support.report import print_table, rate, verdict
from tests.support.topology import Topology
from tests.support.verdicts import run_report

_MAP = f'version = 1\nhosts = ["a", "b"]\nedges = [{{ from = "a", to = "b", link = "delay {DELAY_MS}ms" }}]\n'
_SERVER = "--server 'iperf3 -s'"
_PACKETS_PER_SECOND = 200


def report(programs: Path, repeats: int) -> None:
    with Lab(programs) as lab:
        without_service(lab.node)
        starts = [_seconds_to_first_packet(lab) for _ in range(repeats)]
        errors = [_delay_errors(lab) for _ in range(repeats)]
        flows = [_goodput(lab) for _ in range(repeats)]
    start, error = statistics.median(starts), statistics.median(map(statistics.median, errors))
    tail = statistics.median(statistics.quantiles(each, n=100)[-1] for each in errors)
    goodput = statistics.median(bits for bits, _ in flows)
    verdicts = ", ".join(fidelity for _, fidelity in flows)
    print("\nan ordinary user with no service")
    print_table(
        [
            ["", "from the command to its first packet", f"{start:.2f} s", f"1 s: {verdict(start <= 1)}"],
            ["", "median delay error", f"{error:.1f} us, p99 {tail:.0f}", f"100 us: {verdict(error <= 100)}"],
            ["", "one TCP flow", f"{rate(goodput)}; {verdicts}", f"1 Gbit/s: {verdict(goodput >= 1e9)}"],
        ]
    )


def _seconds_to_first_packet(lab: Lab) -> float:
    """Until the answer to it has come back, on a link without delay."""
    began = time.time()
    output = lab.node.user(ALICE).netconfig(f"run OUT delay 0ms {_SERVER} -- ping -D -n -c 1 server").stdout
    return float(output.partition("[")[2].partition("]")[0]) - began


def _delay_errors(lab: Lab) -> list[float]:
    topology = Topology(lab.node.user(ALICE), _MAP)
    route = Route(topology.on("a"), topology.on("b"), topology.nodes["b"]["address"], delay_ms=DELAY_MS)
    _, probe = probed(route, _PACKETS_PER_SECOND, 5)
    topology.command("down")
    return probe.errors


def _goodput(lab: Lab) -> tuple[float, str]:
    """With the kernel's default TCP buffers, as a user would have them."""
    link = f"IN delay {DELAY_MS}ms OUT delay {DELAY_MS}ms"
    _, output, verdicts = run_report(lab.node.user(ALICE), f"{link} {_SERVER} -- iperf3 -c server -t 3 -O 1 --json")
    return json.loads(output)["end"]["sum_received"]["bits_per_second"], verdicts["fidelity"]
