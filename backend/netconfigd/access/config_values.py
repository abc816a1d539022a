"""Reads the values of the policy file. Each function raises ValueError, naming the key and what to write."""

import difflib
import logging
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import PurePosixPath

from netconfig.shared.errors import quote
from netconfig.shared.units import BINARY_PREFIXES, DAY_SECONDS, DECIMAL_PREFIXES, parse_size
from netconfigd.access.lifetime import parse_lifetime
from netconfigd.errors import RequestError
from netconfigd.selector import Selector, parse_ports

log = logging.getLogger(__name__)

# The sizes that the first release read: in any letter case, with KB as 1000 bytes.
_RELEASED_SIZE = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,20})?) ?([kmgt]i?|)b")


def table(where: str, value: object, known: Collection[str] | None = None) -> Mapping[str, object]:
    """Check that a table has only `known` keys. `where` is its heading, or nothing for the top of the file."""
    if not isinstance(value, dict):
        raise ValueError(f"{where} must be a table: write that heading, and its settings below it")
    for key in value:
        if known is not None and key not in known:
            close = difflib.get_close_matches(key[:64], known, n=1)
            advice = f"did you mean {close[0]}?" if close else f"the settings are {', '.join(known)}"
            if where and isinstance(value[key], dict):
                advice = 'put a name that has a dot in quotes, as in [slivers."john.doe"]'
            raise ValueError(f"unknown setting {quote(key)}{where and f' in {where}'}: {advice}")
    return value


def flag(key: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{key} must be true or false, without quotes")
    return value


def number(key: str, value: object, least: int, most: int) -> int:
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f"{key} must be a number from {least} to {most}, without quotes")
    return value


def size(key: str, value: object, least: int, most: int) -> int:
    """Read a number of bytes, or a size as a link takes it."""
    if isinstance(value, str):
        with suppress(ValueError):
            if least <= (parsed := parse_size(value)) <= most:
                return parsed
        # A node must start after an upgrade, so what the first release took still loads, with a warning.
        found = _RELEASED_SIZE.fullmatch(value.lower())
        if found and least <= int(float(found[1]) * DECIMAL_PREFIXES[found[2]]) <= most:
            taken = min(most, int(float(found[1]) * BINARY_PREFIXES[found[2]]))
            log.warning("%s = %r is taken as %d bytes: write that number, or a size such as 64MiB", key, value, taken)
            return taken
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f'{key} must be a size such as "64MiB", or a number of bytes, from {least} to {most}')
    return value


def duration(key: str, value: object) -> int:
    if not isinstance(value, str):
        raise ValueError(f'{key} must be a time in quotes, such as "12hours"')
    try:
        return parse_lifetime(value)
    except RequestError as error:
        raise ValueError(f"{key}: {error}") from None


def timeout(key: str, value: object) -> int:
    if (seconds := duration(key, value)) > DAY_SECONDS:
        raise ValueError(f"{key} is a day at most")
    return seconds


def names_and_numbers(key: str, value: object, example: str) -> list[str]:
    if not isinstance(value, list) or not all(type(each) in (int, str) and str(each).isprintable() for each in value):
        raise ValueError(f"{key} must be a list such as {example}")
    return [str(each) for each in value]


def ports(key: str, value: object) -> str:
    listed = names_and_numbers(key, value, '[8080, "9000-9100"]')
    try:
        ranges = parse_ports(",".join(listed)) if listed else ()
    except RequestError as error:
        raise ValueError(f"{key}: {error}") from None
    if listed and not ranges:
        raise ValueError(f"{key}: 'any' would leave nothing to emulate: list the ports")
    return Selector("", ranges, ()).ports_text


def command(key: str, value: object) -> tuple[str, ...]:
    example = '["/usr/local/sbin/on-link", "--quiet"]'
    words = names_and_numbers(key, [value] if isinstance(value, str) else value, example)
    if words and not words[0].startswith("/"):
        raise ValueError(f"{key} must start with a program's full path, such as {example}")
    return tuple(words)


def url(key: str, value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"https?://[][\w.:-]{1,300}(/[\w./~-]{0,200})?", value, re.ASCII):
        raise ValueError(f'{key} must be an address such as "https://node1.example.org"')
    return value.rstrip("/")


def hashes(key: str, value: object) -> frozenset[str]:
    listed = frozenset(text.lower() for text in names_and_numbers(key, value, '["9f86d081..."]'))
    if not all(re.fullmatch("[0-9a-f]{64}", text) for text in listed):
        raise ValueError(f"{key} takes each token's SHA-256, and not the token: use 'printf %s TOKEN | sha256sum'")
    return listed


def cgroup_path(key: str, value: object) -> str:
    path = PurePosixPath(value if isinstance(value, str) and value.isprintable() else "")
    if path.root != "/" or len(path.parts) < 2 or ".." in path.parts or path.is_relative_to("/sys/fs/cgroup"):
        raise ValueError(f'{key} must be a path as /proc/PID/cgroup gives it, such as "/machine.slice/box.scope"')
    return str(path)


def interface(key: str, value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch("[A-Za-z0-9_.+-]{1,15}", value) or value == "lo":
        raise ValueError(f'{key} must name the interface that leads to the container, such as "veth0"')
    return value
