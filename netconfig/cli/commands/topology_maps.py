"""`netconfig topology check`, `convert` and `generate`, which need no backend."""

from __future__ import annotations

import os

from netconfig.api.output_file import OutputFile
from netconfig.cli.arguments import refuse_extra, unknown_word, usage_error
from netconfig.cli.printing import print_note
from netconfig.shared.errors import quote
from netconfig.tools.maps import describe, generators
from netconfig.tools.maps.draft import Draft
from netconfig.tools.maps.map_file import MAX_FILE_BYTES, refusal
from netconfig.tools.maps.map_options import MATRIX_EXAMPLES, flagged_link
from netconfig.tools.maps.pipes import EdgePipes
from netconfig.tools.maps.reading import FLAG_EXAMPLES, FLAGS_HELP, MapOptions, check_flagged_links, load_map, prepare
from netconfig.tools.maps.writing import to_toml
from netconfig.tools.traces.lines import is_same_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from contextlib import AbstractContextManager

    from netconfig.cli.commands.invocation import Invocation
    from netconfig.tools.maps.map import Map

_SIZE_EXAMPLES = {
    "--routers": "20",
    "--transits": "2",
    "--transit-routers": "5",
    "--stubs": "2",
    "--stub-routers": "5",
    "--seed": "7",
}
# Each generator with the flags that are its keywords.
_KINDS: dict[str, tuple[Callable[..., Map], tuple[str, ...]]] = {
    "star": (generators.star, ()),
    "ring": (generators.ring, ("--routers",)),
    "dumbbell": (generators.dumbbell, ()),
    "transit-stub": (
        generators.transit_stub,
        ("--transits", "--transit-routers", "--stubs", "--stub-routers", "--seed"),
    ),
}
_STANDARD_OUTPUT = ("-", "/dev/stdout")

SWITCHES = ()
VALUE_EXAMPLES = {"-o": "map.toml", "--link": "'bw 20Mbit/s delay 5ms'", **_SIZE_EXAMPLES, **FLAG_EXAMPLES}
HELP = f"""\
usage: netconfig topology check FILE                   describe a map, and check its links
       netconfig topology convert FILE [-o OUT.toml]   write it as our TOML, by default to standard output
       netconfig topology generate KIND [-o OUT.toml]  make one

FILE is recognised by its content, also when compressed; - is standard input. It may be GML (Topology Zoo, Shadow),
GraphML, ModelNet's XML, CAIDA's AS relationships, a matrix of measured pairs, or our TOML.

KIND, with its sizes and their defaults:
  star                 --hosts 4
  ring                 --routers 4, and --hosts 1 on each
  dumbbell             --hosts 2 on each side
  transit-stub         --transits 2 domains of --transit-routers 5, each router with --stubs 2 domains of
                       --stub-routers 5, each with --hosts 1; --seed 1
  --link LINK          the link between routers; --access is the hosts'

{FLAGS_HELP}

examples:
  netconfig topology check Geant2012.gml --bw 1Gbit/s
  netconfig topology convert pings.csv --cells rtt:ms -o pings.toml
  netconfig topology generate ring --routers 20 --hosts 20 --link 'bw 20Mbit/s' --access 'bw 2Mbit/s' -o ring.toml
  netconfig topology generate transit-stub --hosts 10 --machines a,b,c -o 1000-hosts.toml"""


def main(invocation: Invocation) -> int:
    action, *words = invocation.words
    action, flags = action.lower(), invocation.flags
    operand = "KIND" if action == "generate" else "FILE"
    if not words:
        choices = f", one of {', '.join(_KINDS)}" if action == "generate" else ""
        raise usage_error(f"'topology {action}' lacks its {operand}{choices}: write 'topology {action} {operand}'")
    refuse_extra(words[1:], f"topology {action} {operand}")
    if action != "generate":
        _refuse_flags(flags, ["--link", *_SIZE_EXAMPLES, *(["-o"] if action == "check" else [])], action)
    options = MapOptions.from_flags(flags)
    with open_pipes(invocation) as pipes:
        if action == "check":
            _check(invocation, load_map(words[0], options, pipes), pipes)
        elif action == "generate":
            _write(invocation, lambda: _generate(invocation, words[0].lower(), options, pipes), pipes)
        elif is_same_file(words[0], flags.get("-o", "-")):
            raise usage_error(f"-o would overwrite the map {quote(words[0])}: name another file")
        else:
            _write(invocation, lambda: load_map(words[0], options, pipes), pipes)
    return 0


def open_pipes(invocation: Invocation) -> AbstractContextManager[EdgePipes]:
    return invocation.client().topologies.pipes()


def _check(invocation: Invocation, network: Map, pipes: EdgePipes) -> None:
    summary = describe.summarise(network, pipes)
    contents = describe.list_contents(network, pipes) if invocation.json else {}
    invocation.print(summary | contents, describe.render_summary(network, summary))


def _generate(invocation: Invocation, kind: str, options: MapOptions, pipes: EdgePipes) -> Map:
    if kind not in _KINDS:
        raise unknown_word("kind of map", kind, tuple(_KINDS))
    generate, own_flags = _KINDS[kind]
    flags = invocation.flags
    _refuse_flags(flags, [*MATRIX_EXAMPLES, *(_SIZE_EXAMPLES.keys() - own_flags)], f"generate {kind}")
    if kind == "star" and {"--link", "--access"} <= flags.keys():
        raise usage_error("a star has only access links, so --link and --access are the same: keep one")
    sizes = {flag: invocation.number(flag) for flag in own_flags if flag in flags}
    for flag, size in sizes.items():
        if size == 0 and flag != "--seed":
            raise usage_error(f"{flag} 0 leaves nothing to make: give 1 or more")
    keywords: dict[str, object] = {flag[2:].replace("-", "_"): size for flag, size in sizes.items()}
    links = options.links()
    if (link := flagged_link(flags, "--link")) is not None:
        keywords["link"] = links["--link"] = link
    check_flagged_links(links, pipes)
    return prepare(generate(Draft(f"the {kind}", options), **keywords), options, pipes, f"the {kind}")


def _write(invocation: Invocation, make: Callable[[], Map], pipes: EdgePipes) -> None:
    name = invocation.flags.get("-o", "-")
    is_stream = name in _STANDARD_OUTPUT
    if is_stream and invocation.json:
        raise usage_error("--json and the map cannot share standard output: add -o OUT.toml")
    output = OutputFile(name, "map")
    network = make()
    is_placed = not is_stream and not name.startswith(("/dev/", "/proc/"))
    content = to_toml(network, os.path.realpath(os.path.dirname(name)) if is_placed else None).encode()
    if len(content) > MAX_FILE_BYTES:
        raise refusal("the map", f"as TOML it would pass the limit of {MAX_FILE_BYTES >> 20} MiB: make it smaller")
    output.write([content])
    # On standard output, the notes are at hand as the map's comments.
    if not is_stream:
        summary = describe.summarise(network, pipes)
        invocation.print(
            {"file": name, **summary}, [f"wrote {quote(name)}: {describe.render_counts(summary['counts'])}"]
        )
        for note in () if invocation.json else summary["notes"]:
            print_note(f"note: {note}")


def _refuse_flags(flags: dict[str, str], unwanted: Iterable[str], command: str) -> None:
    if found := flags.keys() & set(unwanted):
        raise usage_error(f"{min(found)} has no meaning for 'topology {command}': leave it out")
