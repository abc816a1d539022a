"""What may come next on a `netconfig` command line. Every shell asks this one module.

Where nothing is offered, the shell offers files.
"""

from __future__ import annotations

from importlib import import_module

from netconfig.api.client import Client
from netconfig.cli.arguments import COMMANDS, FAMILIES, LINK_TYPES, LINK_VERBS, PROFILE_FORMS, SUBJECTS, flags_of
from netconfig.shared.errors import NetconfigError

SHELLS = ("bash", "zsh", "fish")

# The engine's parser decides what these are, and a test compares them with its table.
BARE_OPTIONS = (
    *("spill", "blackhole", "overtake", "noovertake", "atm", "droptail", "codel", "fq_codel", "pie", "ecn", "noecn"),
    *("down", "stalled", "up", "trace-once", "trace-loop", "trace-per-flow"),
)
VALUES_BY_OPTION: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("bw", "delay", "queue", "plr", "burst", "mtu", "seed", "netem"), ()),
    **dict.fromkeys(("jitter", "correlation", "reorder", "gap", "reorder-correlation"), ()),
    **dict.fromkeys(("loss-burst", "loss-correlation", "duplicate", "duplicate-correlation"), ()),
    **dict.fromkeys(("corrupt", "corrupt-correlation", "ber"), ()),
    **dict.fromkeys(("overhead", "cell", "airtime", "slot", "slot-packets", "slot-bytes"), ()),
    **dict.fromkeys(("red", "gred", "drd", "target", "interval", "quantum", "flows"), ()),
    **dict.fromkeys(("tupdate", "alpha", "beta", "max_burst", "max_ecnth"), ()),
    **dict.fromkeys(("ackrate", "cw", "snr", "fading", "coherence", "netload", "collision", "retries"), ()),
    **dict.fromkeys(("trace", "trace-offset", "trace-skip", "trace-seed"), ()),
    "distribution": ("normal", "uniform", "pareto", "paretonormal", "heavytail"),
    "wifi": ("auto", "off", "1", "2", "5.5", "11", "6", "9", "12", "18", "24", "36", "48", "54"),
    "preamble": ("short", "long"),
    "trace-side": ("downlink", "uplink"),
    "trace-start": ("now", "first-packet"),
}

_MAP_ACTIONS = ("check", "convert", "generate")
_NAMED_TOPOLOGY_ACTIONS = (
    *("exec", "show", "path", "refresh", "down"),
    *("set", "reset", "fail", "restore", "move", "cross", "play", "random"),
)
_WORDS_AFTER: dict[tuple[str, ...], tuple[str, ...]] = {
    (): COMMANDS,
    **{(verb,): LINK_TYPES for verb in LINK_VERBS},
    ("delete",): (*LINK_TYPES, "all"),
    ("show",): SUBJECTS,
    ("profile",): tuple(PROFILE_FORMS),
    ("help",): FAMILIES,
    ("report",): ("last", "run", *LINK_TYPES),
    ("capture",): ("run", *LINK_TYPES),
    ("admin",): ("slivers", "audit", "remove", "suspend", "resume", "forget", "backup", "restore", "reload"),
    ("trace",): ("info", "convert", "generate"),
    ("trace", "generate"): ("fgn", "farima", "mwm"),
    ("topology",): (*_MAP_ACTIONS, "up", "list", *_NAMED_TOPOLOGY_ACTIONS),
    ("topology", "generate"): ("star", "ring", "dumbbell", "transit-stub"),
    ("completion",): SHELLS,
}
_DIRECTIONS = ("IN", "OUT", "SHARED")
# A key press must not hang on a backend that does.
_REPLY_SECONDS = 1


def complete(before: list[str], start: str) -> list[str]:
    """The words that begin with `start` and may follow `before`, which leaves out the program's name."""
    if "--" in before:
        return []
    words, open_flag = _without_flags(before)
    if open_flag:
        return []
    try:
        sliver = before[before.index("--sliver") + 1] if "--sliver" in before[:-1] else None
        choices = list(_flags(words)) if start.startswith("-") else _next_words(words, sliver)
    except NetconfigError:
        return []
    return [choice for choice in dict.fromkeys(choices) if choice.lower().startswith(start.lower())]


def _without_flags(arguments: list[str]) -> tuple[list[str], bool]:
    """The words, and whether the last flag still lacks its value."""
    words: list[str] = []
    open_flag = False
    for argument in arguments:
        if open_flag:
            open_flag = False
        elif argument.startswith("-") and argument != "-":
            open_flag = _flags(words).get(argument, False)
        else:
            words.append(argument.lower())
    return words, open_flag


def _flags(words: list[str]) -> dict[str, bool]:
    """The command's flags, each with whether it takes a value."""
    command, action = [*words, "", ""][:2]
    if command not in FAMILIES:
        verb = f"profile {action}" if command == "profile" else "config" if command in LINK_TYPES else command
        return flags_of(verb)
    if (command, action) == ("trace", "generate"):
        command = "trace_generate"
    elif command == "topology" and action in _MAP_ACTIONS:
        command = "topology_maps"
    module = import_module(f"netconfig.cli.commands.{command}")
    flags = dict.fromkeys(module.SWITCHES, False) | dict.fromkeys(module.VALUE_EXAMPLES, True)
    if action and command in ("admin", "topology"):
        flags = {flag: flags[flag] for flag in module.flags_of_action(action)}
    return {"--json": False, "--help": False} | flags


def _next_words(words: list[str], sliver: str | None) -> list[str]:
    if tuple(words) in _WORDS_AFTER:
        return list(_WORDS_AFTER[tuple(words)])
    client = Client(sliver=sliver, timeout=_REPLY_SECONDS)
    match words:
        case ["profile", "show"]:
            return [profile.name for profile in client.profiles()]
        case ["profile", "delete"]:
            return [profile.name for profile in client.profiles() if profile.origin == "stored"]
        case ["topology", action] if action in _NAMED_TOPOLOGY_ACTIONS:
            return [topology.name for topology in client.topologies.all()]
        case ["topology", "set", _, _, *link]:
            # An edge's options need no direction before them.
            return _link_words(client, link if {"in", "out"} & {*link} else ["shared", *link])
        case ["run" | "simulate", *link]:
            return _link_words(client, link)
        case ["config", kind, _, *link] | [kind, _, *link] if kind in LINK_TYPES:
            return _link_words(client, link)
        case ["config" | "delete" | "refresh" | "reset" | "report" | "capture", kind] | [kind] if kind in LINK_TYPES:
            return [link.selector for link in client.links() if link.type == kind and link.run is None]
    return []


def _link_words(client: Client, link: list[str]) -> list[str]:
    if link[-1:] == ["profile"]:
        return [profile.name for profile in client.profiles()]
    if link and link[-1] in VALUES_BY_OPTION:
        return list(VALUES_BY_OPTION[link[-1]])
    used = [direction for direction in _DIRECTIONS if direction.lower() in link]
    if not used:
        return [*_DIRECTIONS, *([] if "profile" in link else ["profile"])]
    others = [] if "SHARED" in used else [direction for direction in ("IN", "OUT") if direction not in used]
    return [*others, "profile", *BARE_OPTIONS, *VALUES_BY_OPTION]
