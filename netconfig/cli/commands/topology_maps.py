"""`netconfig topology check`, `convert` and `generate`, which need no backend."""

import os
from collections.abc import Callable

from netconfig.api.output_file import OutputFile
from netconfig.cli.arguments import Invocation
from netconfig.cli.command import flag_names
from netconfig.cli.flags import COMMON_FLAGS, NEW_MAP_FLAGS
from netconfig.cli.printing import STANDARD_OUTPUT
from netconfig.cli.render_map import render_counts, render_summary
from netconfig.shared.errors import quote
from netconfig.shared.flags import usage_error
from netconfig.tools.files import is_same_file
from netconfig.tools.maps import describe, generators
from netconfig.tools.maps.draft import Draft
from netconfig.tools.maps.map import Map
from netconfig.tools.maps.map_file import MAX_FILE_BYTES, refusal
from netconfig.tools.maps.map_options import flagged_link
from netconfig.tools.maps.pipes import EdgePipes
from netconfig.tools.maps.reading import MapOptions, check_flagged_links, load_map, prepare
from netconfig.tools.maps.writing import to_toml

_GENERATORS: dict[str, Callable[..., Map]] = {
    "star": generators.star,
    "ring": generators.ring,
    "dumbbell": generators.dumbbell,
    "transit-stub": generators.transit_stub,
}


def check(invocation: Invocation) -> None:
    options = MapOptions.from_flags(invocation.flags)
    with invocation.client().topologies.pipes() as pipes:
        network = load_map(invocation.words[0], options, pipes)
        summary = describe.summarise(network, pipes)
        contents = describe.list_contents(network, pipes) if invocation.json else {}
    invocation.print(summary | contents, render_summary(network, summary))


def convert(invocation: Invocation) -> None:
    path = invocation.words[0]
    if is_same_file(path, invocation.flags.get("-o", "-")):
        raise usage_error(f"-o would overwrite the map {quote(path)}: name another file")
    options = MapOptions.from_flags(invocation.flags)
    with invocation.client().topologies.pipes() as pipes:
        _write(invocation, lambda: load_map(path, options, pipes), pipes)


def generate(invocation: Invocation) -> None:
    options = MapOptions.from_flags(invocation.flags)
    with invocation.client().topologies.pipes() as pipes:
        _write(invocation, lambda: _generate(invocation, options, pipes), pipes)


def _generate(invocation: Invocation, options: MapOptions, pipes: EdgePipes) -> Map:
    kind, flags = invocation.subcommand, invocation.flags
    if kind == "star" and {"--link", "--access"} <= flags.keys():
        raise usage_error("a star has only access links, so --link and --access are the same: keep one")
    # The subcommand's own flags are the generator's keywords.
    keywords: dict[str, object] = {}
    for flag in sorted(flags.keys() - flag_names(*COMMON_FLAGS, *NEW_MAP_FLAGS)):
        size = keywords[flag[2:].replace("-", "_")] = invocation.number(flag)
        if size == 0 and flag != "--seed":
            raise usage_error(f"{flag} 0 leaves nothing to make: give 1 or more")
    links = options.links()
    if (link := flagged_link(flags, "--link")) is not None:
        keywords["link"] = links["--link"] = link
    check_flagged_links(links, pipes)
    return prepare(_GENERATORS[kind](Draft(f"the {kind}", options), **keywords), options, pipes, f"the {kind}")


def _write(invocation: Invocation, make: Callable[[], Map], pipes: EdgePipes) -> None:
    name = invocation.flags.get("-o", "-")
    is_stream = name in STANDARD_OUTPUT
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
        invocation.print({"file": name, **summary}, [f"wrote {quote(name)}: {render_counts(summary['counts'])}"])
        invocation.warn(summary["notes"])
