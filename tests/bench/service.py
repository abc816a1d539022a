"""How long a change, the command and a restart take. `python -m tests.bench.service` runs this alone."""

import argparse
import sqlite3
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

from netconfigd.engine.rules import block
from netconfigd.model import LinkKey, Owner, Pipe, Sliver
from netconfigd.selector import parse_selector
from netconfigd.store.database import open_database, read_migrations
from netconfigd.store.store import Store
from tests.support.channel import Channel, link_fields
from tests.support.installation import installed_programs
from tests.support.lab import ALICE, PEER_V4, Lab
from tests.support.node import UNTHROTTLED
from tests.support.report import print_table, verdict
from tests.support.shaping import IN_MS, OUT_MS
from tests.support.traffic import udp_flow

LINKS = 10_000
SLIVERS = 65_536
CHANGE_TARGET_MS = 3
COMMAND_TARGET_MS = 40
RESTART_TARGET_SECONDS = 10

_LINK = f"IN bw 6Mbit/s delay {IN_MS}ms OUT bw 1Mbit/s delay {OUT_MS}ms"
_CHANGES_PER_RUN = 50
_COMMANDS_PER_RUN = 10
_PAUSE_SECONDS = 0.005
# A restart is slow, and varies little.
_MOST_RESTARTS = 3

Job = Callable[[], object]


def fill(lab: Lab, slivers: int, links_each: int) -> None:
    """Leave a database in which each uid from ALICE up has `client 1`, `client 2` and so on, all of them used."""
    node = lab.node
    node.start_backend(log=node.directory / "log")
    node.user(ALICE).netconfig(f"client 1 {_LINK}")
    flow = udp_flow(node.user(ALICE), lab.peer.root, PEER_V4, 1)
    with flow.client, flow.server:
        flow.delays()
    node.stop_backend()
    with closing(open_database(node.state_dir / "netconfig.db", read_migrations())) as database:
        store = Store(database)
        (model,) = store.links(store.sliver(1))
        counters = store.counters(model.pipe_numbers)[model.pipe_numbers[0]]
        with store.transaction():
            for index in range(slivers):
                sliver = Sliver(index + 1, Owner("uid", str(ALICE + index)))
                store.save_sliver(sliver)
                numbers = iter(block(sliver))
                for port in range(1, links_each + 1):
                    pipes = {side: Pipe(next(numbers), pipe.settings) for side, pipe in model.pipes.items()}
                    link = replace(model, key=LinkKey("client", parse_selector(str(port))), pipes=pipes)
                    store.save_link(sliver, link)
                    store.add_change(sliver, link, link.created_ms, "created")
                    store.save_counters(dict.fromkeys(link.pipe_numbers, counters))


@contextmanager
def filled_lab(programs: Path, slivers: int = 0, links_each: int = 1) -> Iterator[Lab]:
    with Lab(programs) as lab:
        lab.node.write_policy(UNTHROTTLED)
        if slivers:
            fill(lab, slivers, links_each)
        yield lab


def time_in_turns(jobs: dict[str, Job], repeats: int, rounds: int) -> dict[str, list[float]]:
    """Give each run's median, in ms. The jobs take turns, so that a change in the machine's mood hits them alike."""

    def milliseconds(job: Job) -> float:
        time.sleep(_PAUSE_SECONDS)
        began = time.perf_counter()
        job()
        return 1000 * (time.perf_counter() - began)

    runs = [[list(map(milliseconds, jobs.values())) for _ in range(rounds)] for _ in range(repeats)]
    return {name: [statistics.median(each[at] for each in run) for run in runs] for at, name in enumerate(jobs)}


def change_times(programs: Path, repeats: int) -> dict[str, list[float]]:
    delays = count()

    def change(channel: Channel) -> None:
        channel.ask("config", **link_fields(f"client 1 IN delay {next(delays) % 1000}"))

    shapes = {
        "no other links": (0, 0),
        f"{LINKS:,} slivers of one link": (LINKS, 1),
        f"{LINKS // 100} slivers of 100 links, the caller among them": (LINKS // 100, 100),
    }
    with ExitStack() as stack:
        nodes = {name: stack.enter_context(filled_lab(programs, *shape)).node for name, shape in shapes.items()}
        for node in nodes.values():
            node.start_backend(log=node.directory / "log")
        # Only now, since a backend hangs up on an idle connection.
        channels = {name: stack.enter_context(node.user(ALICE).channel()) for name, node in nodes.items()}
        jobs: dict[str, Job] = {name: partial(change, channel) for name, channel in channels.items()}
        floor = stack.enter_context(closing(sqlite3.connect(node.directory / "floor.db", isolation_level=None)))
        floor.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE floor (value)")
        jobs["floor: one SQLite commit"] = partial(floor.execute, "INSERT INTO floor VALUES (1)")
        return time_in_turns(jobs, repeats, _CHANGES_PER_RUN)


def command_times(programs: Path, repeats: int) -> dict[str, list[float]]:
    """Each includes entering the host and becoming the user, and so does the floor."""
    with filled_lab(programs) as lab:
        lab.node.start_backend(log=lab.node.directory / "log")
        commands = {
            "netconfig client ...": f"netconfig client 443@{PEER_V4} {_LINK}",
            "netconfig show": "netconfig show",
            "floor: python -c pass": f"{programs}/python -c pass",
        }
        jobs: dict[str, Job] = {name: partial(lab.node.user(ALICE).run, line) for name, line in commands.items()}
        return time_in_turns(jobs, repeats, _COMMANDS_PER_RUN)


def restart_seconds(lab: Lab, slivers: int) -> float:
    """From starting netconfigd with no engine until a packet of the last sliver has crossed its link."""
    node = lab.node
    flow = udp_flow(node.user(ALICE + slivers - 1), lab.peer.root, PEER_V4, 1)
    with flow.client, flow.server:
        began = time.monotonic()
        node.start_backend(log=node.directory / "log")
        sent = time.monotonic()
        flow.client.send(b"?")
        flow.server.recv(1)
        arrived = time.monotonic()
    assert 1000 * (arrived - sent) >= OUT_MS, "the backend was ready before the link shaped"
    node.stop_backend()
    return arrived - began


def restart_times(programs: Path, repeats: int) -> dict[str, list[float]]:
    times = {}
    for name, slivers in ((f"{SLIVERS:,} slivers of one link", SLIVERS), ("floor: one sliver", 1)):
        with filled_lab(programs, slivers) as lab:
            times[name] = [restart_seconds(lab, slivers) for _ in range(min(repeats, _MOST_RESTARTS))]
    return times


def show(title: str, unit: str, times: dict[str, list[float]], is_met: Callable[[list[float]], bool]) -> None:
    """`is_met` is given the medians, of which the last is the floor's."""
    medians = [statistics.median(taken) for taken in times.values()]
    print(f"\n{title}: {verdict(is_met(medians))})")
    rows = [
        ["", name, *(f"{figure:.2f} {unit}" for figure in (median, median - medians[-1])), _range(taken, unit)]
        for (name, taken), median in zip(times.items(), medians, strict=True)
    ]
    print_table([["", "", "median", "above the floor", "range"], *rows])


def _range(taken: list[float], unit: str) -> str:
    return f"{min(taken):.2f} to {max(taken):.2f} {unit}"


def report(programs: Path, repeats: int) -> None:
    show(
        f"a durable change, with {LINKS:,} links set (target {CHANGE_TARGET_MS} ms, and at most twice that with none",
        "ms",
        change_times(programs, repeats),
        lambda medians: max(medians[1:-1]) <= min(CHANGE_TARGET_MS, 2 * medians[0]),
    )
    show(
        f"the command, start to exit (target {COMMAND_TARGET_MS} ms above a bare Python start",
        "ms",
        command_times(programs, repeats),
        lambda medians: max(medians) - medians[-1] <= COMMAND_TARGET_MS,
    )
    show(
        f"a restart, until a link shapes (target under {RESTART_TARGET_SECONDS} s",
        "s",
        restart_times(programs, repeats),
        lambda medians: medians[0] < RESTART_TARGET_SECONDS,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.bench.service")
    parser.add_argument("--repeats", type=int, default=3, help="samples of each figure (default: %(default)s)")
    repeats = parser.parse_args().repeats
    with installed_programs() as programs:
        report(programs, repeats)


if __name__ == "__main__":
    main()
