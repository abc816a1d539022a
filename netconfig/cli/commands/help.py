"""`netconfig help`, `--help` and `--version`. The man page has the same texts."""

import re
import textwrap

from netconfig import __version__
from netconfig.cli.arguments import Invocation, refuse_unknown_command, synopsis
from netconfig.cli.command import Command
from netconfig.cli.flags import COMMON_FLAGS
from netconfig.cli.link_options import link_options
from netconfig.cli.table import CHOICES, COMMANDS, PROGRAM, find_command, subcommands

_WIDTH = 120
# A longer term has its meaning on the next line.
_MAX_TERM_WIDTH = 58


def show(invocation: Invocation) -> None:
    command, words = find_command(invocation.words)
    if command is PROGRAM:
        refuse_unknown_command(words)
    text = help_text(command)
    invocation.print({"help": text}, [text])


def version(invocation: Invocation) -> None:
    invocation.print({"version": __version__}, [f"netconfig {__version__}"])


def help_text(command: Command) -> str:
    """Describe a command and the subcommands directly below it."""
    rows = [*([command] if command.handler else []), *subcommands(command).values()]
    usage = "usage:" + _columns({_usage(row): row.summary for row in rows}, indent=7)[6:]
    if command is PROGRAM:
        purpose = "netconfig puts your own traffic through emulated links. Other users' traffic is not touched."
        return "\n\n".join([purpose, usage, *_flag_lists([command]), command.details.format(options=_options())])
    details = command.details or COMMANDS[command.name.rpartition(" ")[0] or command.name].details
    has_link = "LINK" in usage or "SELECTOR" in usage
    terms = "'netconfig --help' describes TYPE, SELECTOR and LINK." if has_link else ""
    return "\n\n".join(filter(None, (usage, *_flag_lists(rows), terms, details)))


def _usage(command: Command) -> str:
    if command.handler:
        return re.sub("[A-Z]+", lambda word: _spell_out(word[0]), synopsis(command))
    words = list(subcommands(command))
    return f"{synopsis(command)} {'|'.join(words if len(words) <= 4 else [*words[:3], '...'])}"


def _spell_out(placeholder: str) -> str:
    """Give a placeholder's choices in its place. TYPE has a paragraph of its own."""
    return "|".join(CHOICES[placeholder]) if placeholder in CHOICES and placeholder != "TYPE" else placeholder


def _flag_lists(rows: list[Command]) -> list[str]:
    """Return a paragraph for each heading."""
    lists: dict[str, dict[str, str]] = {"flags": {}}
    for flag in (*(flag for row in rows for flag in row.flags), *COMMON_FLAGS):
        lists.setdefault(flag.heading, {})[flag.usage] = flag.summary
    return [f"{heading}:\n{_columns(flags, indent=2)}" for heading, flags in lists.items()]


def _columns(meanings: dict[str, str], *, indent: int) -> str:
    width = max((len(term) for term in meanings if len(term) <= _MAX_TERM_WIDTH), default=10)
    margin = " " * (indent + width + 3)
    lines = []
    for term, meaning in meanings.items():
        start = (" " * indent + term).ljust(len(margin))
        if len(term) > width:
            lines.append(start.rstrip())
            start = margin
        lines += textwrap.wrap(meaning, _WIDTH, initial_indent=start, subsequent_indent=margin, break_on_hyphens=False)
    return "\n".join(lines)


def _options() -> str:
    """List the engine's link options, each with an example, on lines of their own."""
    # The no-break space keeps an option and its example on one line.
    uses = ("\xa0".join(filter(None, (option["name"], option["example"]))) for option in link_options())
    lines = textwrap.wrap(", ".join(uses), _WIDTH - 10, break_on_hyphens=False)
    return "".join(f"\n{'':10}{line}" for line in lines).replace("\xa0", " ")
