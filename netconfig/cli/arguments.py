"""Reads the command line, as far as the client must. The backend reads selectors, times and links.

Flags may stand anywhere among free-form words, which argparse does not handle well, and importing it is slow.
"""

from netconfig.api.load import Load
from netconfig.shared.errors import InvalidInputError, quote

LINK_TYPES = ("client", "server", "service")

# Commands that have a module of their own in netconfig.commands, and read their own words.
FAMILIES = (
    *("run", "report", "export", "apply", "quota", "doctor", "login", "admin"),
    *("trace", "fit", "capture", "plot", "topology", "completion"),
)

LINK_VERBS = ("config", "delete", "refresh", "reset")
COMMANDS = (*LINK_TYPES, *LINK_VERBS, "show", "profile", "simulate", *FAMILIES, "help")
SUBJECTS = ("links", "rules", "pipes")
PROFILE_FORMS = {"list": (), "show": ("NAME",), "add": ("NAME", "FILE"), "delete": ("NAME",)}
_SIMULATE_SWITCHES = ("--poisson", "--ecn", "--fates")
_SIMULATE_EXAMPLES = {
    "--load": "80%",
    "--size": "1500",
    "--packets": "10000",
    "--time": "10s",
    "--flows": "4",
    "--arrivals": "arrivals.txt",
    "--seed": "7",
}
_SWITCHES = ("--json", "--dry-run", "--watch", "--help", "--version", *_SIMULATE_SWITCHES)
_VALUE_EXAMPLES = {"-t": "2hours", "--sliver": "alice", **_SIMULATE_EXAMPLES}
_LINK_STARTS = ("in", "out", "shared", "profile")
_VERBS_BY_FLAG = {
    "-t": ("config", "refresh", "reset"),
    "--dry-run": (*LINK_VERBS, "delete all", "profile add", "profile delete"),
    "--watch": ("show",),
    **dict.fromkeys((*_SIMULATE_SWITCHES, *_SIMULATE_EXAMPLES), ("simulate",)),
}


class Command:
    """`verb` is config, refresh, reset, delete, "delete all", show, "profile ACTION", simulate, help or version."""

    def __init__(self, flags: dict[str, str]) -> None:
        self.verb = "help"
        self.subject = ""
        self.type = ""
        self.selector = ""
        self.words: list[str] = []
        self.lifetime = flags.get("-t")
        self.sliver = flags.get("--sliver")
        self.json = "--json" in flags
        self.dry_run = "--dry-run" in flags
        self.watch = "--watch" in flags
        self.fates = "--fates" in flags
        self.seed: int | None = None
        self.load = Load()


def flags_of(verb: str) -> dict[str, bool]:
    """The flags that a `Command` with this verb accepts, each with whether it takes a value. With no verb, all."""
    flags = (*_SWITCHES, *_VALUE_EXAMPLES)
    return {flag: flag in _VALUE_EXAMPLES for flag in flags if not verb or verb in _VERBS_BY_FLAG.get(flag, (verb,))}


def find_family(arguments: list[str]) -> tuple[str, list[str]] | None:
    """If the command is one of FAMILIES, return it and the other arguments. `help run` is `run --help`."""
    before: list[str] = []
    remaining = enumerate(arguments)
    for index, word in remaining:
        if word.lower() in FAMILIES:
            return word.lower(), [*before, *arguments[index + 1 :]]
        if word == "--" or not (word.startswith("-") or word.lower() == "help"):
            break
        before.append("--help" if word.lower() == "help" else word)
        if word in ("-t", "--sliver"):
            before.append(next(remaining, (0, ""))[1])
    return None


def parse_arguments(arguments: list[str]) -> Command:
    flags, words = take_flags(arguments, _SWITCHES, _VALUE_EXAMPLES)
    command = Command(flags)
    is_help = bool(words) and words[0].lower() == "help"
    if is_help and words[1:] and words[1].lower() not in COMMANDS:
        raise unknown_word("command", words[1], COMMANDS)
    if is_help or "--help" in flags:
        return command
    if "--version" in flags:
        command.verb = "version"
        return command
    if not words:
        raise usage_error("no command given: try 'netconfig client 443 profile 3g', or see 'netconfig --help'")

    first, rest = words[0].lower(), words[1:]
    if first == "show":
        _read_show(command, rest)
    elif first == "profile":
        _read_profile(command, rest)
    elif first == "simulate":
        _read_simulate(command, rest, flags)
    elif first == "delete" and rest and rest[0].lower() == "all":
        command.verb = "delete all"
        refuse_extra(rest[1:], "delete all")
    elif first in LINK_VERBS:
        _read_link(command, first, rest)
    elif first in LINK_TYPES:
        _read_link(command, "config", words)
        # Scripts that say `config` may leave out both directions. Typed without it, that is most likely a slip.
        if not command.words:
            raise usage_error(
                f"{quote(' '.join(words))} does not say what the link is: add profile 3g, or IN delay 10ms"
            )
    else:
        raise unknown_word("command", words[0], COMMANDS)

    for flag, verbs in _VERBS_BY_FLAG.items():
        if flag in flags and command.verb not in verbs:
            raise usage_error(f"{flag} has no meaning for '{command.verb}': leave it out")
    return command


def take_flags(
    arguments: list[str], switches: tuple[str, ...], value_examples: dict[str, str]
) -> tuple[dict[str, str], list[str]]:
    """Part flags from words. The flags that take a value are the keys of `value_examples`."""
    for argument in arguments:
        if not argument.isprintable():
            raise usage_error(f"{quote(argument)} holds a control character or is not UTF-8: type it as plain text")
    flags: dict[str, str] = {}
    words = []
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, value = argument.partition("=")
        if name in value_examples:
            value = value if equals else next(remaining, "")
            if not value or value.startswith("--"):
                raise usage_error(f"{name} needs a value after it, such as {name} {value_examples[name]}")
            if name in flags:
                raise usage_error(f"{name} is given twice: keep one")
            flags[name] = value
        elif argument in switches or argument == "-h":
            flags["--help" if argument == "-h" else argument] = ""
        elif argument.startswith("--") or (argument.startswith("-") and argument[1:2].isalpha()):
            raise unknown_word("flag", argument, (*value_examples, *switches))
        else:
            # This includes the likes of -5ms, which is a bad value and not a flag.
            words.append(argument)
    return flags, words


def _read_show(command: Command, words: list[str]) -> None:
    command.verb = "show"
    command.subject = words[0].lower() if words else "links"
    if command.subject not in SUBJECTS:
        raise unknown_word("thing to show", words[0], SUBJECTS)
    refuse_extra(words[1:], f"show {command.subject}")


def _read_profile(command: Command, words: list[str]) -> None:
    action = words[0].lower() if words else "list"
    if action not in PROFILE_FORMS:
        raise unknown_word("profile command", words[0], tuple(PROFILE_FORMS))
    command.verb, command.words = f"profile {action}", words[1:]
    operands = PROFILE_FORMS[action]
    form = " ".join((command.verb, *operands))
    if len(command.words) < len(operands):
        raise usage_error(f"'{command.verb}' lacks its {operands[len(command.words)]}: write '{form}'")
    refuse_extra(command.words[len(operands) :], form)


def _read_simulate(command: Command, words: list[str], flags: dict[str, str]) -> None:
    if not words or words[0].lower() in LINK_TYPES:
        raise usage_error("'simulate' takes a link, with no type or selector, such as 'simulate profile 3g'")
    command.verb, command.words = "simulate", words
    if seed := flags.get("--seed"):
        if not (seed.isascii() and seed.isdigit() and len(seed) <= 20):
            raise usage_error(f"--seed {quote(seed)} is not a whole number of at most 20 digits: write, for example, 7")
        command.seed = int(seed)
    command.load = Load(
        flags.get("--load"),
        size=flags.get("--size"),
        packets=flags.get("--packets"),
        time=flags.get("--time"),
        poisson="--poisson" in flags,
        flows=flags.get("--flows"),
        ecn="--ecn" in flags,
        arrivals=flags.get("--arrivals"),
    )


def _read_link(command: Command, verb: str, words: list[str]) -> None:
    if not words:
        alternative = ", or 'delete all'" if verb == "delete" else ""
        raise usage_error(f"'{verb}' needs a link's type and selector, such as '{verb} client 80'{alternative}")
    command.verb, command.type = verb, words[0].lower()
    if command.type not in LINK_TYPES:
        raise unknown_word("link type", words[0], LINK_TYPES)
    if len(words) < 2 or words[1].lower() in _LINK_STARTS:
        raise usage_error(f"'{command.type}' needs a selector after it, such as 80,443@example.org, or any")
    command.selector, command.words = words[1], words[2:]
    # NEPI repeats the link's options after `refresh`.
    repeats_link = verb == "refresh" and command.words and command.words[0].lower() in _LINK_STARTS
    if verb != "config" and not repeats_link:
        refuse_extra(command.words, f"{verb} {command.type} SELECTOR")


def whole_number(what: str, text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= 15):
        raise usage_error(f"{what} {quote(text)} is not a whole number of at most 15 digits: write, for example, 7")
    return int(text)


def refuse_extra(words: list[str], form: str) -> None:
    if words:
        hint = ", or put -t before it if it is a time" if form.startswith(("refresh", "reset")) else ""
        raise usage_error(f"unexpected {quote(words[0])} after '{form}': leave it out{hint}")


def unknown_word(what: str, word: str, choices: tuple[str, ...]) -> InvalidInputError:
    import difflib

    close = difflib.get_close_matches(word.lower()[:40], choices, n=1, cutoff=0.7)
    advice = f"did you mean '{close[0]}'?" if close else f"write one of {', '.join(choices)}"
    return usage_error(f"unknown {what} {quote(word)}: {advice}")


def usage_error(message: str) -> InvalidInputError:
    return InvalidInputError("usage", message)
