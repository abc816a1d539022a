"""Usage: python -m scripts.build_share DIRECTORY

Writes into DIRECTORY what the wheel installs under share/: the man pages, from docs/ and the commands' help, the
shells' completions, and the commands that stand in for Mahimahi's.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import netconfig
from netconfig.cli.commands.completion import SCRIPTS
from netconfig.cli.commands.help import help_text
from netconfig.cli.commands.mahimahi import FOLDER
from netconfig.cli.table import COMMANDS
from netconfig.mahimahi.shells import SHELLS, UNSUPPORTED
from scripts import roff

DOCS = Path(__file__).resolve().parents[1] / "docs"

COMPLETIONS = {
    "bash": "bash-completion/completions/netconfig",
    "zsh": "zsh/site-functions/_netconfig",
    "fish": "fish/vendor_completions.d/netconfig.fish",
}
MAHIMAHI_COMMAND = """\
#!/bin/sh
# The netconfig of this installation, whatever PATH is, and also if this is reached by a symbolic link.
exec "$(dirname "$(readlink -f "$0")")/../../../bin/netconfig" mahimahi {} -- "$@"
"""
# Stands for the help of the commands.
HELP = "--help"
# Each page's programs and section, what they are, and its sources: files of docs/, or one section of one.
PAGES = [
    (
        ["netconfig"],
        1,
        "put your own traffic through emulated links",
        ["commands.md", HELP, "links.md", "wireless.md", "traces.md"],
    ),
    (["netconfigd"], 8, "the root backend of netconfig", ["backend.md", "policy.md"]),
    (["dummynetd"], 8, "the engine of netconfig", ["install.md#The engine alone"]),
    (
        ["ipfw", "dnctl"],
        8,
        "rules and pipes of the netconfig engine",
        ["ipfw.md", "router.md", "wires.md", "spill.md"],
    ),
    (["netconfig-web"], 8, "the dashboard of netconfig, with its API and metrics", ["dashboard.md", "api.md"]),
    (["netconfig-vsys"], 8, "offer netconfig to chroots and containers", ["vsys.md"]),
]


def contents() -> Iterator[tuple[str, str]]:
    for shell, path in COMPLETIONS.items():
        yield path, SCRIPTS[shell]
    for programs, section, summary, sources in PAGES:
        for program in programs:
            yield f"man/man{section}/{program}.{section}", "\n".join(_page(programs, section, summary, sources))


def _page(programs: list[str], section: int, summary: str, sources: list[str]) -> Iterator[str]:
    # Undated, so that the same sources give the same bytes.
    yield f'.TH {programs[0].upper()} {section} "" "netconfig {netconfig.__version__}"'
    # The macros switch hyphenation on again unless HY forbids it, and would then break names that are to be typed.
    yield from (".nr HY 0", ".nh", ".ad l", ".SH NAME", rf"{roff.escape(', '.join(programs))} \- {summary}")
    first, *others = sources
    yield from roff.from_markdown("# Description\n" + _markdown(first).partition("\n")[2])
    for source in others:
        yield from _commands() if source == HELP else roff.from_markdown(_markdown(source))
    related = ", ".join(f"**{names[0]}**({number})" for names, number, *_ in PAGES if names != programs)
    yield from roff.from_markdown(f"# See also\n{related}\n\nThe whole manual is in `docs/` of the source.")


def _markdown(source: str) -> str:
    name, _, heading = source.partition("#")
    text = (DOCS / name).read_text(encoding="utf-8")
    if not heading:
        return text
    (section,) = (
        part for part in re.split(r"^(?=## )", text, flags=re.MULTILINE) if part.startswith(f"## {heading}\n")
    )
    return section


def _commands() -> Iterator[str]:
    yield ".SH COMMANDS"
    for name, command in COMMANDS.items():
        # A subcommand without details of its own is in its parent's help.
        if name and (command.details or " " not in name):
            yield f".SS {name}"
            yield from roff.from_help(help_text(command))


def build(directory: Path) -> None:
    for name, text in contents():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text + "\n", encoding="ascii")
    folder = directory / Path(FOLDER).relative_to("share")
    folder.mkdir(parents=True, exist_ok=True)
    for program in (*SHELLS, *UNSUPPORTED):
        (folder / program).write_text(MAHIMAHI_COMMAND.format(program), encoding="ascii")
        (folder / program).chmod(0o755)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    build(Path(sys.argv[1]))
