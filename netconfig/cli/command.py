"""The types of the rows in the table of commands."""

from typing import NamedTuple


class Flag(NamedTuple):
    """A flag, such as Flag("--to SELECTOR", "only this traffic", "443"). One with an example takes a value."""

    usage: str
    summary: str
    example: str = ""
    required: bool = False
    # Help lists the flag under this.
    heading: str = "flags"

    @property
    def name(self) -> str:
        return self.usage.partition(" ")[0]


class Command(NamedTuple):
    """A command or a subcommand, such as Command("trace info", "FILE", "describe it", "trace.info").

    In `operands`, a word in capitals is a placeholder and one in lower case stands for itself. Brackets mark what is
    optional. LINK, and a placeholder with dots after it, are any number of words. What follows `--` is passed on
    unread. The parser checks the operands, unless ` | ` separates several forms, which the handler must tell apart.
    """

    name: str
    operands: str
    summary: str
    # MODULE.FUNCTION in netconfig.cli.commands. It takes an Invocation, and may return an exit status.
    handler: str = ""
    flags: tuple[Flag, ...] = ()
    # The rest of its help. A subcommand without any shows its parent's.
    details: str = ""
    # The subcommand that is meant when none is typed.
    default: str = ""

    @property
    def forms(self) -> list[list[str]]:
        """The operands before any `--`, for each form."""
        return [form.split() for form in self.operands.partition("-- ")[0].rstrip("[").split(" | ")]


def under(heading: str, *flags: Flag) -> tuple[Flag, ...]:
    return tuple(flag._replace(heading=heading) for flag in flags)


def flag_names(*flags: Flag) -> set[str]:
    return {flag.name for flag in flags}
