"""`netconfig topology`, but for what needs no backend, which is in `topology_maps`."""

from __future__ import annotations

import os
import re
import secrets
import sys
import time

from netconfig.api.render import format_milliseconds, format_rate
from netconfig.cli import render_topology as render
from netconfig.cli.arguments import refuse_extra, unknown_word, usage_error
from netconfig.cli.printing import print_note, print_result
from netconfig.shared.errors import FidelityError, quote
from netconfig.tools.maps.map_options import FLAG_EXAMPLES, FLAGS_HELP

TYPE_CHECKING = False
if TYPE_CHECKING:
    from netconfig.api.topologies import Topologies
    from netconfig.cli.commands.invocation import Invocation
    from netconfig.topology.changes import Changer
    from netconfig.topology.timeline import Step

_RANDOM_EXAMPLES = {"--every": "5s", "--for": "2min", "--share": "10%", "--by": "25%"}
SWITCHES = ("--dry-run", "--all", "--net-admin", "--strict")
VALUE_EXAMPLES = {
    **{"--name": "geant", "--seed": "7", "-t": "2hours", "--sliver": "alice", "--start": "2030-01-31T12:00:00Z"},
    **_RANDOM_EXAMPLES,
    **FLAG_EXAMPLES,
}
HELP = f"""\
usage: netconfig topology check|convert|generate ...   work on a map; each has its own --help
       netconfig topology up FILE [--name N] [-t TIME] [--seed S]
       netconfig topology exec N HOST [--net-admin] [-- COMMAND...]
       netconfig topology list [--all] | show N [--all] | path N FROM TO | refresh N [-t TIME] | down N [--strict]

Runs unmodified programs on the hosts of a map, with each hop's rate, delay, loss and queue. On a host, the other nodes
resolve by name. N is by default the file's name. 'down' also ends the processes on the hosts.

while it is up:
  netconfig topology set N A [B] LINK      alter the edges between A and B, or all of A's; OUT leads away from A
  netconfig topology reset N A [B]         give them the map's options again
  netconfig topology fail|restore N A [B]  an edge, or a node; routes follow at once
  netconfig topology cross N FILE|off      traffic that takes from the pipes, without packets: lines of A,B,5Mbit/s
  netconfig topology move N A X Y          with a radio, in metres
  netconfig topology play N FILE           make these in time: 'at 10s fail A B', 'at 0s move A 90 0 speed 2m/s'
  netconfig topology random N fail|fail-nodes|vary [--every 5s] [--for 1min] [--share 10%] [--by 25%] [--seed S]
                                           both take --start TIME; random --dry-run prints its timeline

{FLAGS_HELP}

examples:
  netconfig topology generate ring --routers 4 --link 'bw 20Mbit/s delay 5ms' -o ring.toml
  netconfig topology up ring.toml
  netconfig topology show ring
  netconfig topology down ring"""

_CHANGES = ("set", "reset", "fail", "restore", "move", "cross")
_FLAGS_BY_ACTION = {
    "up": ("--name", "--seed", "-t", "--dry-run", *FLAG_EXAMPLES),
    "exec": ("--net-admin",),
    **dict.fromkeys(("list", "show"), ("--all",)),
    "path": (),
    "refresh": ("-t", "--dry-run"),
    "down": ("--dry-run", "--strict"),
    **dict.fromkeys(_CHANGES, ("--dry-run",)),
    "play": ("--start", "--dry-run"),
    "random": ("--start", "--seed", "--dry-run", *_RANDOM_EXAMPLES),
}
_OPERANDS = {"up": "FILE", "list": "", "exec": "N HOST", "path": "N FROM TO", "play": "N FILE", "random": "N KIND"}
_LATE_NS = 1_000_000


def flags_of_action(action: str) -> tuple[str, ...]:
    return ("--sliver", *_FLAGS_BY_ACTION.get(action, ()))


def main(invocation: Invocation) -> int:
    action, *words = invocation.words or ["list"]
    if (action := action.lower()) not in _FLAGS_BY_ACTION:
        raise unknown_word("topology command", action, ("check", "convert", "generate", *_FLAGS_BY_ACTION))
    if unused := invocation.flags.keys() - {"--json", *flags_of_action(action)}:
        raise usage_error(f"{min(unused)} has no meaning for 'topology {action}': leave it out")
    operands = _OPERANDS.get(action, "N")
    form, count = f"topology {action} {operands}".strip(), len(operands.split())
    if len(words) - len(invocation.after_dashes or [] if action == "exec" else []) < count:
        raise usage_error(f"something is missing: write 'netconfig {form}'")
    if action not in ("exec", *_CHANGES):
        refuse_extra(words[count:], form)
    topologies = invocation.client().topologies
    match action:
        case "up":
            _up(invocation, topologies, words[0])
        case "exec":
            from netconfig.topology.enter import become

            command = words[2:] or [os.environ.get("SHELL") or "/bin/sh"]
            become(
                topologies.keeper(words[0]), words[0], words[1], command, net_admin="--net-admin" in invocation.flags
            )
        case "list":
            found = topologies.all(with_ended="--all" in invocation.flags)
            lines = render.listing(found, time.time(), with_slivers=os.geteuid() == 0)
            invocation.print({"topologies": [each.to_dict() for each in found]}, lines)
        case "show":
            _show(invocation, topologies, words[0])
        case "path":
            route = topologies.route(*words)
            figures = route and f"{format_milliseconds(route.delay_ns)} one way, {format_rate(route.rate_bps)}"
            lines = [" -> ".join(route.nodes), str(figures)] if route else ["no route"]
            invocation.print({"path": route and route.to_dict()}, lines)
        case "refresh" | "down":
            _refresh_or_end(invocation, topologies, action, words[0])
        case "play" | "random":
            _play(invocation, topologies, action, *words)
        case _:
            made = topologies.change(words[0], [action, *words[1:]], dry_run=invocation.dry_run)
            invocation.print({"changes": made}, [f"changed topology {words[0]}" if made else "it was so already"])
    return 0


def _up(invocation: Invocation, topologies: Topologies, path: str) -> None:
    from netconfig.tools.maps.map import host_name

    flags, told = invocation.flags, [0]
    if not (name := flags.get("--name") or (path != "-" and host_name(os.path.basename(path).partition(".")[0]))):
        raise usage_error("this map gives the topology no name: add --name N")

    def tell(done: int, total: int) -> None:
        if sys.stderr and sys.stderr.isatty():
            print(f"netconfig: making hosts: {done} of {total}\x1b[K", end="\r", file=sys.stderr, flush=True)
        elif done * 10 // total > told[0] * 10 // total:
            print_note(f"making hosts: {done} of {total}")
        told[0] = done

    options = {flag: value for flag, value in flags.items() if flag in FLAG_EXAMPLES}
    seed, lifetime, dry_run = invocation.number("--seed"), flags.get("-t"), invocation.dry_run
    topology = topologies.up(
        path, name, options=options, seed=seed, lifetime=lifetime, dry_run=dry_run, on_progress=tell
    )
    if told[0] and sys.stderr and sys.stderr.isatty():
        print("\x1b[K", end="", file=sys.stderr, flush=True)
    lines = [render.summary(topology, time.time())[0], *(f"note: {note}" for note in topology.notes)]
    hint = (
        []
        if invocation.dry_run
        else [f"'netconfig topology show {name}' lists its hosts, and 'exec {name} HOST' enters one"]
    )
    invocation.print({"topology": topology.to_dict()}, [*lines, *hint])


def _show(invocation: Invocation, topologies: Topologies, name: str) -> None:
    topology = topologies.show(name)
    layout = {} if topology.end else topologies.layout(name)
    lines = render.summary(topology, time.time())
    if layout and not invocation.json:
        lines += render.details(topology, layout, whole="--all" in invocation.flags)
    invocation.print({"topology": topology.to_dict() | layout}, lines)


def _refresh_or_end(invocation: Invocation, topologies: Topologies, action: str, name: str) -> None:
    if action == "down":
        topology = topologies.down(name, dry_run=invocation.dry_run)
    else:
        topology = topologies.refresh(name, lifetime=invocation.flags.get("-t"), dry_run=invocation.dry_run)
    invocation.print({"topology": topology.to_dict()}, render.summary(topology, time.time()))
    if "--strict" in invocation.flags and (topology.fidelity_reasons or not topology.packets):
        reasons = "; ".join(topology.fidelity_reasons)
        print_note(f"--strict: fidelity was degraded: {reasons}" if reasons else "the topology carried nothing")
        sys.exit(FidelityError.exit_status)


def _play(invocation: Invocation, topologies: Topologies, action: str, name: str, what: str) -> None:
    from netconfig.tools.maps.map_file import open_map
    from netconfig.topology.timeline import read_steps

    start, file = _start_ns(invocation.flags.get("--start")), open_map(what) if action == "play" else None
    with topologies.changer(name, os.path.dirname(what) if file else "") as changer:
        steps = read_steps(file.text, file.name) if file else _random_steps(invocation, changer, what.lower())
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
    from netconfig.topology.timeline import RANDOM_KINDS, STRIDE_NS, random_steps

    flags = {"--every": "5s", "--for": "1min", "--share": "10%", "--by": "25%"} | invocation.flags
    if kind not in RANDOM_KINDS:
        raise unknown_word("kind of random change", kind, RANDOM_KINDS)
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
