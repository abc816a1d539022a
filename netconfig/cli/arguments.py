"""Reads a command line by the table of commands. The backend reads selectors, times and links.

Flags may stand anywhere among free-form words, which argparse does not handle well, and importing it is slow.
"""

from collections.abc import Iterable

from netconfig.api.client import Client
from netconfig.cli.command import Command
from netconfig.cli.flags import COMMON_FLAGS
from netconfig.cli.printing import print_note, print_progress, print_result
from netconfig.cli.table import CHOICES, COMMANDS, HINTS, PROGRAM, find_command, subcommands
from netconfig.shared.errors import InvalidInputError, quote
from netconfig.shared.flags import refuse_extra, unknown_word, usage_error, whole_number
from netconfig.shared.record import Json

_FLAGS = [flag for row in COMMANDS.values() for flag in (*COMMON_FLAGS, *row.flags)]
_KNOWN = {flag.name for flag in _FLAGS}
# Flags must be told from words before the command is known. Only a command's first word can make an exception.
_TAKING_VALUE = {flag.name for flag in _FLAGS if flag.example}


class Invocation:
    """One use of a command: its flags and operands, and where its result goes."""

    def __init__(self, command: Command, flags: dict[str, str], words: list[str], after_dashes: list[str]) -> None:
        self.command = command
        self.flags = flags
        self.words = words
        # Empty, unless the command's operands have a `--`.
        self.after_dashes = after_dashes
        # For a handler that serves several subcommands.
        self.subcommand = command.name.rpartition(" ")[2]
        self.json = "--json" in flags
        self.dry_run = "--dry-run" in flags
        self.lifetime = flags.get("-t")

    def client(self) -> Client:
        return Client(sliver=self.flags.get("--sliver"), on_progress=print_progress)

    def number(self, flag: str) -> int | None:
        return whole_number(flag, self.flags[flag]) if flag in self.flags else None

    def did(self, event: str) -> str:
        return f"would have {event}" if self.dry_run else event

    def print(self, fields: Json, lines: list[str], notes: Iterable[str] = ()) -> None:
        """Print the result: `fields` for --json, and otherwise `lines` and `notes`."""
        ending = ["dry run: nothing was changed"] if self.dry_run else []
        print_result(fields, [*lines, *(f"note: {note}" for note in notes), *ending], as_json=self.json)

    def warn(self, notes: Iterable[str]) -> None:
        """Print notes on stderr, except for --json, whose result holds them."""
        for note in () if self.json else notes:
            print_note(f"note: {note}")


def parse(arguments: list[str]) -> Invocation:
    end = arguments.index("--") if "--" in arguments else len(arguments)
    for argument in arguments[:end]:
        if not argument.isprintable():
            raise usage_error(f"{quote(argument)} holds a control character or is not UTF-8: type it as plain text")
    given, typed = split_flags(arguments[:end])
    flags = dict(given)
    command, words = find_command(typed)
    if command.name == "help":
        return Invocation(command, flags, words, [])
    if "--help" in flags:
        return Invocation(COMMANDS["help"], flags, command.name.split(), [])
    if "--version" in flags:
        return Invocation(PROGRAM._replace(handler="help.version"), flags, [], [])

    command = _settle(command, words)
    # A report stands for the link, and may stand for the command.
    has_operands = "--like" not in flags
    if has_operands and " -- " in command.operands and not arguments[end + 1 :]:
        raise usage_error(f"'{command.name}' needs -- and a command after it: write '{synopsis(command)}'")
    _check_flags(command, given)
    after_dashes = arguments[end + 1 :]
    if "-- " not in command.operands:
        words, after_dashes = words + after_dashes, []
    if "--sliver" in flags and command.operands.lstrip("[").startswith("SLIVER"):
        words = [flags["--sliver"], *words]
    if has_operands and len(command.forms) == 1:
        words = _check_operands(command, words)
    for flag in command.flags:
        if flag.required and flag.name not in flags:
            raise usage_error(f"'{command.name}' needs {flag.usage}: add {flag.name} {flag.example}")
    return Invocation(command, flags, words, after_dashes)


def split_flags(arguments: list[str]) -> tuple[list[tuple[str, str]], list[str]]:
    """Return the flags with their values, unchecked, and the other words."""
    flags = []
    words = []
    named = COMMANDS.get(next((each.lower() for each in arguments if not each.startswith("-")), ""), PROGRAM)
    taking_value = _TAKING_VALUE - {flag.name for flag in named.flags if not flag.example}
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, value = argument.partition("=")
        if name in taking_value:
            flags.append((name, value if equals else next(remaining, "")))
        elif argument.startswith("--") or (argument.startswith("-") and argument[1:2].isalpha()):
            flags.append(("--help" if argument == "-h" else argument, ""))
        else:
            # This includes the likes of -5ms, which is a bad value and not a flag.
            words.append(argument)
    return flags, words


def synopsis(command: Command) -> str:
    required = (flag.usage for flag in command.flags if flag.required)
    return " ".join(filter(None, ("netconfig", command.name, command.operands, *required)))


def refuse_unknown_command(words: list[str]) -> None:
    """Refuse the words that follow the program's name, if they begin neither with a command nor with a link type."""
    if words and words[0].lower() not in (known := (*CHOICES["TYPE"], *subcommands(PROGRAM))):
        raise unknown_word("command", words[0], known)


def refuse_after(command: Command, words: list[str]) -> None:
    """Refuse any words that are left over after the command's operands."""
    takes_time = any(flag.name == "-t" for flag in command.flags)
    form = f"{command.name} {command.operands}".strip()
    refuse_extra(words, form, ", or put -t before it if it is a time" if takes_time else "")


def _settle(command: Command, words: list[str]) -> Command:
    """Return the command to run: this one, or its default subcommand."""
    if command is PROGRAM:
        if not words:
            raise usage_error("no command given: try 'netconfig client 443 profile 3g', or see 'netconfig --help'")
        refuse_unknown_command(words)
    if command.handler:
        return command
    below = subcommands(command)
    if words:
        raise unknown_word(f"{command.name} command", words[0], below)
    if not command.default:
        *others, last = below
        raise usage_error(
            f"'{command.name}' needs {', '.join(others)} or {last} after it: see 'netconfig {command.name} --help'"
        )
    return below[command.default]


def _check_flags(command: Command, given: list[tuple[str, str]]) -> None:
    accepted = {flag.name: flag for flag in (*command.flags, *COMMON_FLAGS)}
    seen = set()
    for name, value in given:
        if name not in _KNOWN:
            raise unknown_word("flag", name, accepted)
        if name not in accepted:
            raise usage_error(f"{name} has no meaning for '{command.name or 'config'}': leave it out")
        if example := accepted[name].example:
            if not value or value.startswith("--"):
                raise usage_error(f"{name} needs a value after it, such as {name} {example}")
            if name in seen:
                raise usage_error(f"{name} is given twice: keep one")
        seen.add(name)


def _check_operands(command: Command, words: list[str]) -> list[str]:
    """Return the words, in lower case where they are one of a placeholder's choices."""
    (form,) = command.forms
    checked = list(words)
    for place, (operand, word) in enumerate(zip(form, words, strict=False)):
        if choices := CHOICES.get(placeholder := operand.strip("[]")):
            if word.lower() not in choices:
                raise unknown_word("link type" if placeholder == "TYPE" else placeholder.lower(), word, choices)
            checked[place] = word.lower()
    required = [operand for operand in form if not operand.startswith("[")]
    if len(words) < len(required):
        raise missing_operand(command, required[len(words)])
    if "LINK" not in command.operands and "..." not in command.operands:
        refuse_after(command, words[len(form) :])
    return checked


def missing_operand(command: Command, operand: str) -> InvalidInputError:
    hint = f"one of {', '.join(CHOICES[operand])}" if operand in CHOICES else HINTS.get(operand)
    lack = f"{operand}, {hint}" if hint else operand
    forms = [command] if command is PROGRAM else [command, *subcommands(command).values()]
    remedy = " or ".join(f"'{synopsis(each)}'" for each in forms)
    return usage_error(f"the command lacks its {lack}: write {remedy}")
