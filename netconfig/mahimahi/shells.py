"""Turns the arguments of Mahimahi's shells into a link and a command."""

import getopt
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from netconfig.shared.errors import InvalidInputError, quote
from netconfig.shared.units import NUMBER

# What may leave at each line of a trace, and what each packet counts besides its IP bytes.
OPPORTUNITY_BYTES = 1504
FRAMING_BYTES = 4
# By our name for each direction.
LINK_NAMES = {"out": "uplink", "in": "downlink"}
UNSUPPORTED = ("mm-meter", "mm-webrecord", "mm-webreplay")

_FULL_PACKET = OPPORTUNITY_BYTES - FRAMING_BYTES
_LEAST_STAY_SECONDS = 0.001
_LINK_OPTIONS = [f"{name}-{option}=" for name in LINK_NAMES.values() for option in ("log", "queue", "queue-args")]
_METERS = ["meter-uplink", "meter-downlink", "meter-uplink-delay", "meter-downlink-delay", "meter-all"]
# Each queue's own arguments, with our option for each.
_QUEUES: dict[str, dict[str, str]] = {
    "infinite": {},
    "droptail": {},
    "drophead": {},
    "codel": {"target": "target", "interval": "interval"},
    "pie": {"qdelay_ref": "target", "max_burst": "max_burst"},
}
_QUEUE_ARGUMENTS = ("packets", "bytes", "target", "interval", "qdelay_ref", "max_burst")


@dataclass(frozen=True)
class TracedSide:
    """One direction of mm-link."""

    trace: str
    log: str | None
    queue: str


@dataclass(frozen=True)
class Shell:
    """`prompt` is its part of MAHIMAHI_SHELL_PREFIX. `tables` are texts that the words cite."""

    words: list[str]
    command: list[str]
    prompt: str
    tables: dict[str, str] = field(default_factory=dict)
    sides: dict[str, TracedSide] = field(default_factory=dict)
    ends_with_trace: bool = False


def read_shell(program: str, arguments: list[str]) -> Shell:
    if program in UNSUPPORTED:
        raise _refusal(f"{program} is not supported: netconfig has {', '.join(SHELLS)}")
    if program not in SHELLS:
        raise _refusal(f"{quote(program)} is none of Mahimahi's shells: netconfig has {', '.join(SHELLS)}")
    read, operands = SHELLS[program]
    try:
        return read(arguments)
    except IndexError:
        raise _refusal(f"an argument is missing: write {program} {operands} [COMMAND...]") from None


def _delay(arguments: list[str]) -> Shell:
    if not re.fullmatch(r"\+?[0-9]{1,9}", arguments[0]):
        raise _refusal(f"the delay {quote(arguments[0])} is not a whole number of milliseconds: write one such as 20")
    delay = int(arguments[0])
    return Shell(["IN", "delay", f"{delay}ms", "OUT", "delay", f"{delay}ms"], arguments[1:], f"[delay {delay} ms] ")


def _loss(arguments: list[str]) -> Shell:
    side, rate = _side(arguments[0]), _number("loss rate", arguments[1])
    if rate > 1:
        raise _refusal(f"the loss rate is from 0 to 1: write {rate / 100:g} for {rate:g} %")
    prompt = f"[loss {arguments[0].removesuffix('link')}={arguments[1]}] "
    return Shell([side, "plr", f"{rate:.9f}"], arguments[2:], prompt)


def _switching(name: str, distribution: str, arguments: list[str]) -> Shell:
    """Return a link that starts on, and drops every packet while it is off."""
    side, on, off = _side(arguments[0]), _number("on-time", arguments[1]), _number("off-time", arguments[2])
    if not (on or off):
        raise _refusal("the on-time and the off-time cannot both be zero")
    if 0 < min(on, off) < _LEAST_STAY_SECONDS:
        raise _refusal(f"times between zero and {_LEAST_STAY_SECONDS} s are not supported: write a longer one")
    prompt = f"[{name} ({arguments[0].removesuffix('link')}) on={arguments[1]}s off={arguments[2]}s] "
    if not (on and off):
        return Shell([side, "up" if on else "down"], arguments[3:], prompt)
    states = (("on", "up", on), ("off", "down", off))
    graph = "".join(f"state {state}\nlink {link}\ndwell {distribution} {time:.6f}s\n" for state, link, time in states)
    return Shell([side, "trace", "on-off.states"], arguments[3:], prompt, {"on-off.states": graph})


def _link(arguments: list[str]) -> Shell:
    try:
        # As in Mahimahi, an option is one wherever it stands, unless that is after a "--".
        given, operands = getopt.gnu_getopt(arguments, "u:d:", [*_LINK_OPTIONS, *_METERS, "once"])
    except getopt.GetoptError as error:
        raise _refusal(f"{error.msg}: if it belongs to the command, put -- before that") from None
    options = {{"-u": "--uplink-log", "-d": "--downlink-log"}.get(name, name)[2:]: value for name, value in given}
    for meter in options.keys() & _METERS:
        raise _refusal(
            f"--{meter} is not supported, since there are no live graphs: use --uplink-log or --downlink-log"
        )
    words, sides = [], {}
    for place, (direction, name) in enumerate(LINK_NAMES.items()):
        # The ./ keeps a file's name from being taken for an option.
        trace = operands[place] if "/" in operands[place] else f"./{operands[place]}"
        queue, limits = options.get(f"{name}-queue", "infinite"), options.get(f"{name}-queue-args", "")
        words += [direction.upper(), "trace", trace, "trace-opportunity", str(OPPORTUNITY_BYTES)]
        words += ["overhead", str(FRAMING_BYTES), *_queue(name, queue, limits)]
        sides[direction] = TracedSide(
            trace, options.get(f"{name}-log") or None, f"{queue} [{limits}]".removesuffix(" []")
        )
    return Shell(words, operands[2:], "[link] ", sides=sides, ends_with_trace="once" in options)


def _queue(name: str, kind: str, text: str) -> list[str]:
    if kind not in _QUEUES:
        raise _refusal(f"--{name}-queue {quote(kind)} is not supported: write one of {', '.join(_QUEUES)}")
    values = _queue_arguments(name, text)
    if kind == "infinite":
        if values:
            raise _refusal(f"an infinite queue takes no arguments: add --{name}-queue=droptail")
        return ["queue", "unlimited"]
    packets, size = values.get("packets"), values.get("bytes")
    if not (packets or size):
        raise _refusal(f"a {kind} queue needs a limit: add --{name}-queue-args=packets=100, or bytes=150000")
    # Mahimahi counts the packet that waits for the next opportunity, which for us is on the link. Our limit in bytes is
    # what the queue may hold before an arrival, and theirs what it may hold after one.
    if size and (not packets or size < packets * OPPORTUNITY_BYTES):
        words = ["queue", f"{max(1, size * _FULL_PACKET // OPPORTUNITY_BYTES - 2 * _FULL_PACKET)}B"]
    else:
        words = ["queue", str(max(1, (packets or 0) - 1))]
    words += [kind, *(["tupdate", "30ms"] if kind == "pie" else [])]
    for theirs, ours in _QUEUES[kind].items():
        if not values.get(theirs):
            raise _refusal(
                f"a {kind} queue needs {' and '.join(_QUEUES[kind])}, in ms: add them to --{name}-queue-args"
            )
        words += [ours, f"{values[theirs]}ms"]
    return words


def _queue_arguments(name: str, text: str) -> dict[str, int]:
    # Programs that build a command line without a shell pass the quotes along, and Mahimahi overlooks them.
    values = {}
    for word in filter(None, re.split(r"""[\s,;"']+""", text)):
        key, _, value = word.partition("=")
        if key not in _QUEUE_ARGUMENTS or not re.fullmatch("[0-9]{1,12}", value):
            known = ", ".join(_QUEUE_ARGUMENTS)
            raise _refusal(f"--{name}-queue-args {quote(word)} is not supported: write NAME=NUMBER with {known}")
        values[key] = int(value)
    return values


def _side(word: str) -> str:
    for direction, name in LINK_NAMES.items():
        if word == name:
            return direction.upper()
    raise _refusal(f"{quote(word)} is no direction: write uplink or downlink")


def _number(what: str, word: str) -> float:
    if not re.fullmatch(NUMBER, word):
        raise _refusal(f"the {what} {quote(word)} is not a number of zero or more: write one such as 0.5")
    return float(word)


def _refusal(message: str) -> InvalidInputError:
    return InvalidInputError("usage", message)


# Each with what reads its arguments, and its operands.
SHELLS: dict[str, tuple[Callable[[list[str]], Shell], str]] = {
    "mm-delay": (_delay, "MILLISECONDS"),
    "mm-link": (_link, "UPLINK-TRACE DOWNLINK-TRACE [OPTIONS] [--]"),
    "mm-loss": (_loss, "uplink|downlink RATE"),
    "mm-onoff": (lambda words: _switching("onoff", "exponential", words), "uplink|downlink MEAN-ON MEAN-OFF"),
    "mm-intermittent": (lambda words: _switching("intermittent", "", words), "uplink|downlink ON OFF"),
}
