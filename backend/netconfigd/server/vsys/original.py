"""The one-line request of PlanetLab's ipfw-be, and its replies. The words become an ordinary request's fields."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from netconfig.shared.errors import InvalidInputError, NetconfigError, quote
from netconfig.shared.names import resolve_selector

MAX_LINE_BYTES = 16 * 1024

HELP = """\
usage: [-v] [-q] COMMAND
  config client|server|service PORTS[@ADDRESSES] [-t TIME] IN OPTIONS OUT OPTIONS
  delete client|server|service PORTS[@ADDRESSES]
  refresh client|server|service PORTS[@ADDRESSES] [-t TIME]
  show rules|pipes
  help
-v says more; -q changes nothing, and prints the ipfw commands.
OPTIONS are those of an ipfw pipe, such as: bw 6Mbit/s delay 10ms plr 0.01
Host names and profile files need the netconfig command, which reads them as you."""

_TYPES = ("client", "server", "service")
_LINK_STARTS = ("in", "out", "shared", "profile")
_FILE_ADVICE = " (ipfw-be opens no file: store it with 'netconfig profile add', and give its name)"

Json = dict[str, Any]
# Gives the result of a request, or raises its refusal.
Call = Callable[[Json], Json]


@dataclass(frozen=True)
class OriginalRequest:
    # None asks for help.
    fields: Json | None
    verbose: bool = False


def parse_request(line: bytes) -> OriginalRequest:
    if len(line) > MAX_LINE_BYTES:
        raise _refusal(f"the request is longer than the limit of {MAX_LINE_BYTES} bytes")
    text = line.decode(errors="surrogateescape").rstrip("\r\n").replace("\t", " ")
    if not text.isprintable():
        raise _refusal(f"{quote(text)} holds a control character or is not UTF-8")
    words, flags = text.split(), set()
    while words and words[0] in ("-v", "-q"):
        flags.add(words.pop(0))
    if words and words[0].lower() in _TYPES:
        words.insert(0, "config")
    fields: Json | None
    match words:
        case ["help", *_]:
            fields = None
        case ["show", "rules" | "pipes" as subject]:
            fields = {"op": f"show_{subject}"}
        case ["config" | "delete" | "refresh" as op, link_type, selector, *rest] if link_type.lower() in _TYPES:
            # Service names only. Root looks up no host for a user.
            ports, at, addresses = selector.partition("@")
            fields = {"op": op, "type": link_type, "selector": resolve_selector(ports) + at + addresses}
            fields |= {"dry_run": "-q" in flags, **_read_rest(op, rest)}
        case ["super", *_]:
            raise _refusal("no sliver may use 'super': links expire by themselves, and root has 'netconfig admin'")
        case _:
            raise _refusal(f"{quote(' '.join(words))} is not a command: 'help' lists them")
    return OriginalRequest(fields, "-v" in flags)


def answer(line: bytes, call: Call) -> list[str]:
    try:
        request = parse_request(line)
        if request.fields is None:
            return [HELP]
        return _carry_out(request.fields, request.verbose, call)
    except NetconfigError as error:
        if error.code == "link_not_found":
            return []
        reason = "No sliver present." if error.code == "unknown_sliver" else str(error)
        advice = _FILE_ADVICE if error.details.keys() & {"profile", "file"} else ""
        return [f"ipfw-be aborting (netconfig help): {reason}{advice}"]


def _read_rest(op: str, words: list[str]) -> Json:
    fields: Json = {}
    if "-t" in words and op != "delete":
        at = words.index("-t")
        if words.count("-t") > 1 or at + 1 == len(words):
            raise _refusal("-t needs one time after it, such as -t 2hours")
        fields["lifetime"], words = words[at + 1], words[:at] + words[at + 2 :]
    if op == "config":
        return fields | {"words": words}
    # NEPI repeats the link's options after `refresh`.
    if words and not (op == "refresh" and words[0].lower() in _LINK_STARTS):
        hint = ", or put -t before it if it is a time" if op == "refresh" else ""
        raise _refusal(f"unexpected {quote(words[0])} after the selector: leave it out{hint}")
    return fields


def _carry_out(fields: Json, verbose: bool, call: Call) -> list[str]:
    op = fields["op"]
    if op.startswith("show_"):
        return list(call(fields)[op.removeprefix("show_")])
    # Asked first, so that no refusal can follow a change that was made.
    sliver = call({"op": "usage"})["sliver"] if op == "delete" else {}
    change = call(fields)
    link = f"{fields['type']} {fields['selector']}"
    remarks = [f"{change['action']} {link}", *change["notes"]] if verbose else []
    lines = [f"ipfw-be: {remark}" for remark in remarks]
    if fields["dry_run"]:
        return [*lines, *(f"ipfw {command}" for command in change["commands"])]
    if op == "delete":
        return [*lines, f"removing configuration {sliver['identity' if sliver['kind'] == 'uid' else 'name']} {link}"]
    if op == "refresh":
        return [*lines, f"refreshed timeout for rule {link}"]
    try:
        return lines + _show_link(change["commands"], call)
    except NetconfigError as error:
        return [*lines, f"ipfw-be: {link} is configured, but cannot be shown: {error}"]


def _show_link(commands: list[str], call: Call) -> list[str]:
    """Pick, from the sliver's rules and pipes, those of the link that these commands configured."""
    pipes = {int(found[1]) for command in commands if (found := re.match(r"pipe (\d+) config", command))}
    rules = [(rule, rule.split()) for rule in call({"op": "show_rules"})["rules"]]
    numbers = {words[0] for _, words in rules if words[3:4] == ["pipe"] and int(words[4]) in pipes}
    lines, is_wanted = [rule for rule, words in rules if words and words[0] in numbers], False
    for line in call({"op": "show_pipes"})["pipes"]:
        if heading := re.match(r"(\d+):", line):
            is_wanted = int(heading[1]) in pipes
        if is_wanted:
            lines.append(line)
    return lines


def _refusal(message: str) -> InvalidInputError:
    return InvalidInputError("usage", message)
