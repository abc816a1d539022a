"""`netconfig topology`, but for what needs no backend, which is in `topology_maps`."""

from __future__ import annotations

import os
import re
import secrets
import sys
import time
from typing import TYPE_CHECKING

from netconfig.cli import render_topology as render
from netconfig.cli.arguments import Invocation
from netconfig.cli.command import flag_names
from netconfig.cli.flags import MAP_FILE_FLAGS
from netconfig.cli.printing import print_note, print_result
from netconfig.shared.errors import FidelityError, LinkNotFoundError, quote
from netconfig.shared.flags import usage_error
from netconfig.shared.units import format_milliseconds, format_rate

if TYPE_CHECKING:
    from netconfig.topology.changes import Changer
    from netconfig.topology.timeline import Step

_LATE_NS = 1_000_000


def execute(invocation: Invocation) -> None:
    from netconfig.topology.enter import become

    name, host, *command = [*invocation.words, *invocation.after_dashes]
    keeper = invocation.client().topologies.keeper(name)
    shell = os.environ.get("SHELL") or "/bin/sh"
    become(keeper, name, host, command or [shell], net_admin="--net-admin" in invocation.flags)


def list_all(invocation: Invocation) -> None:
    found = invocation.client().topologies.all(with_ended="--all" in invocation.flags)
    lines = render.listing(found, time.time(), with_slivers=os.geteuid() == 0)
    invocation.print({"topologies": [each.to_dict() for each in found]}, lines)


def path(invocation: Invocation) -> None:
    if route := invocation.client().topologies.route(*invocation.words):
        figures = f"{format_milliseconds(route.delay_ns)} one way, {format_rate(route.rate_bps)}"
        invocation.print({"path": route.to_dict()}, [" -> ".join(route.nodes), figures])
    else:
        invocation.print({"path": None}, ["no route"])


def change(invocation: Invocation) -> None:
    name, *words = invocation.words
    made = invocation.client().topologies.change(name, [invocation.subcommand, *words], dry_run=invocation.dry_run)
    rates = [rate for each in made for *_, rate in each.get("demands", ())]
    notes = [f"read as cross traffic of {format_rate(sum(rates))} in all; pairs: {len(rates)}"] if rates else []
    invocation.print({"changes": made}, [f"changed topology {name}" if made else "it was so already"], notes)


def up(invocation: Invocation) -> None:
    from netconfig.tools.maps.map import host_name

    file, flags = invocation.words[0], invocation.flags
    told = 0
    if not (name := flags.get("--name") or (file != "-" and host_name(os.path.basename(file).partition(".")[0]))):
        raise usage_error("this map gives the topology no name: add --name N")

    def tell(done: int, total: int) -> None:
        nonlocal told
        if sys.stderr and sys.stderr.isatty():
            print(f"netconfig: making hosts: {done} of {total}\x1b[K", end="\r", file=sys.stderr, flush=True)
        elif done * 10 // total > told * 10 // total:
            print_note(f"making hosts: {done} of {total}")
        told = done

    options = {flag: value for flag, value in flags.items() if flag in flag_names(*MAP_FILE_FLAGS)}
    seed, lifetime, dry_run = invocation.number("--seed"), invocation.lifetime, invocation.dry_run
    topology = invocation.client().topologies.up(
        file, name, options=options, seed=seed, lifetime=lifetime, dry_run=dry_run, on_progress=tell
    )
    if told and sys.stderr and sys.stderr.isatty():
        print("\x1b[K", end="", file=sys.stderr, flush=True)
    lines = [render.summary(topology, time.time())[0], *(f"note: {note}" for note in topology.notes)]
    if not dry_run:
        lines.append(f"'netconfig topology show {name}' lists its hosts, and 'exec {name} HOST' enters one")
    invocation.print({"topology": topology.to_dict()}, lines)


def show(invocation: Invocation) -> None:
    topologies, name = invocation.client().topologies, invocation.words[0]
    topology = topologies.show(name)
    try:
        layout = {} if topology.end else topologies.layout(name)
    except LinkNotFoundError:
        # It has ended between the two requests.
        topology, layout = topologies.show(name), {}
    lines = render.summary(topology, time.time())
    if layout and not invocation.json:
        lines += render.details(topology, layout, whole="--all" in invocation.flags)
    lines += render.results(topology, whole="--all" in invocation.flags)
    invocation.print({"topology": topology.to_dict() | layout}, lines)


def refresh(invocation: Invocation) -> None:
    topologies, name = invocation.client().topologies, invocation.words[0]
    topology = topologies.refresh(name, lifetime=invocation.lifetime, dry_run=invocation.dry_run)
    invocation.print({"topology": topology.to_dict()}, render.summary(topology, time.time()))


def down(invocation: Invocation) -> int:
    topology = invocation.client().topologies.down(invocation.words[0], dry_run=invocation.dry_run)
    lines = render.summary(topology, time.time()) + render.results(topology, whole=False)
    invocation.print({"topology": topology.to_dict()}, lines)
    if "--strict" in invocation.flags and (topology.fidelity_reasons or not topology.packets):
        reasons = "; ".join(topology.fidelity_reasons)
        print_note(f"--strict: fidelity was degraded: {reasons}" if reasons else "the topology carried nothing")
        return FidelityError.exit_status
    return 0


def play(invocation: Invocation) -> None:
    from netconfig.tools.maps.map_file import open_map
    from netconfig.topology.timeline import read_steps

    name, what = invocation.words
    start = _start_ns(invocation.flags.get("--start"))
    file = open_map(what) if invocation.subcommand == "play" else None
    topologies = invocation.client().topologies
    with topologies.changer(name, os.path.dirname(what) if file else "") as changer:
        steps = read_steps(file.text, file.name) if file else _random_steps(invocation, changer, what)
        source = file.name if file else "the random timeline"
        dry_run = invocation.dry_run
        try:
            lateness = topologies.play(name, steps, changer, start_unix_ns=start, dry_run=dry_run, source=source)
        except KeyboardInterrupt:
            print_note(f"any changes made so far stay: 'netconfig topology show {name}' has what has failed")
            raise
    late = sum(each is None or each > _LATE_NS for each in lateness)
    most = max(filter(None, lateness), default=0)
    fields = {"timeline": list(map(str, steps)), "moments": len(lateness), "late": late, "most_late_ns": most}
    if invocation.dry_run and not file:
        # So that it can be kept, and played.
        print_result(fields, list(map(str, steps)), as_json=invocation.json)
    else:
        moments = f"{len(lateness)} moment{'s' * (len(lateness) != 1)}"
        said = f"made changes at {moments}; {late} over 1 ms late, the latest by {most // 1000} us"
        invocation.print(fields, [f"the timeline's {len(steps)} steps are sound" if invocation.dry_run else said])


def _random_steps(invocation: Invocation, changer: Changer, kind: str) -> list[Step]:
    from netconfig.tools.traces.hints import duration_ns
    from netconfig.topology.timeline import STRIDE_NS, random_steps

    flags = {"--every": "5s", "--for": "1min", "--share": "10%", "--by": "25%"} | invocation.flags
    if (every_ns := duration_ns("--every", flags["--every"])) < STRIDE_NS:
        raise usage_error(f"--every {flags['--every']} is too short: give 100ms or more")
    if (seed := invocation.number("--seed")) is None:
        print_note(f"--seed {(seed := secrets.randbits(32))} repeats these changes")
    share, by = _fraction("--share", flags["--share"], 100), _fraction("--by", flags["--by"], 10_000)
    length_ns = duration_ns("--for", flags["--for"])
    return list(random_steps(changer, kind, share=share, every_ns=every_ns, length_ns=length_ns, by=by, seed=seed))


def _fraction(flag: str, text: str, most_percent: int) -> float:
    if not re.fullmatch(r"[0-9]{1,5}(\.[0-9]{1,6})?%", text) or not 0 < float(text[:-1]) <= most_percent:
        raise usage_error(f"{flag} {quote(text)} is not above 0% and at most {most_percent}%: write, for example, 10%")
    return float(text[:-1]) / 100


def _start_ns(text: str | None) -> int | None:
    from datetime import datetime

    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text.upper().replace("Z", "+00:00"))
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        raise usage_error(
            f"--start {quote(text)} is not a time with its zone: write, for example, 2030-01-31T12:00:00Z"
        )
    if moment.timestamp() < time.time():
        raise usage_error(f"--start {quote(text)} has passed: give a later time")
    return round(moment.timestamp() * 1e6) * 1000
