"""How long the dashboard's lists take on a node with 10,000 links."""

import statistics
import time
from pathlib import Path

from tests.support.channel import link_fields
from tests.support.lab import Lab
from tests.support.node import UNTHROTTLED
from tests.support.report import print_table, verdict
from tests.support.web import Web, start_dashboard, token_of

LINKS = 10_000
TARGET_MS = 200
REPEATS = 9
LISTS = {
    "links, first page": "/api/v1/links?limit=50",
    "links, last page": f"/api/v1/links?limit=50&offset={LINKS - 50}",
    "links, searched": "/api/v1/links?limit=50&search=99",
    "slivers": "/api/v1/admin/slivers?limit=50",
    "rules and pipes": "/api/v1/admin/ruleset?limit=10",
    "audit log, searched": "/api/v1/admin/audit?limit=50&search=nothing",
    "node": "/api/v1/node",
}
SHAPES = ((0, 0), (100, 100), (LINKS, 1))


def measure(programs: Path, slivers: int, links_each: int) -> dict[str, float]:
    with Lab(programs) as lab:
        node = lab.node
        node.write_policy(UNTHROTTLED)
        node.start_backend(log=node.directory / "log")
        start_dashboard(node)
        with node.root.channel() as channel:
            for uid in range(50_000, 50_000 + slivers):
                for port in range(1, links_each + 1):
                    channel.ask("config", sliver=str(uid), **link_fields(f"client {port} profile 3g"))
        web = Web(node, token_of(node.root))

        def milliseconds(path: str) -> float:
            began = time.monotonic()
            assert web.send(f"GET {path}").status == 200
            return 1000 * (time.monotonic() - began)

        paths = LISTS | {"/metrics, which is not paged": "/metrics"}
        return {name: statistics.median(milliseconds(path) for _ in range(REPEATS)) for name, path in paths.items()}


def report(programs: Path) -> None:
    columns = [measure(programs, *shape) for shape in SHAPES]
    is_met = all(column[name] < TARGET_MS for column in columns for name in LISTS)
    print(f"\nthe dashboard's lists, medians of {REPEATS} (target under {TARGET_MS} ms: {verdict(is_met)})")
    heading = ["", "", *(f"{slivers:,} slivers of {each}" if slivers else "no links" for slivers, each in SHAPES)]
    print_table([heading, *(["", name, *(f"{column[name]:.0f} ms" for column in columns)] for name in columns[0])])
