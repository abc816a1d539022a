"""Reads the file that `netconfig export` writes. The backend judges its content; this finds the line that it means."""

from __future__ import annotations

import json
import os
import re
import sys

from netconfig.shared.errors import InvalidInputError, NetconfigError, quote
from netconfig.shared.names import resolve_selector
from netconfig.shared.records import Applied
from netconfig.shared.text import MalformedError, decode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from netconfig.shared.record import Json

    Place = tuple[str, ...]

# A request holds 6 MiB and the recordings take 43, and a file may be twice that as UTF-16.
MAX_EXPORT_BYTES = 100 * 1024 * 1024
MAX_DEPTH = 16

_FORMAT = "netconfig-export"
_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[][{},]|[^][{},:"\s]+')


def apply_export(source: Json | str | os.PathLike[str], send: Callable[[Json], Applied]) -> Applied:
    """Send a document, or the one in a file. A refusal that is about the file gains its name and the line."""
    if isinstance(source, dict):
        return send(_resolve_names(source))
    name = os.fspath(source)
    text = _read(name)
    document = parse_export(text, name)
    try:
        return send(_resolve_names(document))
    except NetconfigError as error:
        if "at" not in error.details:
            raise
        where = _where(name, _line_of(text, error.details["at"]))
        raise type(error)(error.code, f"{where}: {error}", **error.details) from None


def parse_export(text: str, name: str) -> Json:
    if not text.strip():
        raise _refusal(name, 1, "it is empty: give it the output of 'netconfig export'")
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise _refusal(name, error.lineno, _explain(error)) from None
    except (RecursionError, ValueError):
        raise _refusal(name, None, "it holds a value too deep or a number too long: export it again") from None
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        cause = f'it is not an export, which has "format": "{_FORMAT}": make one with \'netconfig export\''
        raise _refusal(name, _line_of(text, "format"), cause)
    seen = set()
    for place, offset in _places(text):
        if len(place) > MAX_DEPTH:
            raise _refusal(name, _line(text, offset), f"values are nested over {MAX_DEPTH} deep: export it again")
        # JSON readers keep the last of two, which would drop a pipe or all the links without a word.
        if place in seen:
            raise _refusal(name, _line(text, offset), f"the key {quote(place[-1])} appears twice: keep one")
        seen.add(place)
    return document


def _read(name: str) -> str:
    try:
        # A pipe is welcome, as from `<(ssh node netconfig export)`.
        with open(sys.stdin.fileno() if name == "-" and sys.stdin else name, "rb", closefd=name != "-") as file:
            content = file.read(MAX_EXPORT_BYTES + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise _refusal(name, None, f"it cannot be read ({cause}): check its path and permissions") from None
    if len(content) > MAX_EXPORT_BYTES:
        raise _refusal(name, None, f"it is larger than the limit of {MAX_EXPORT_BYTES} bytes: use fewer tables")
    try:
        return decode(content)
    except MalformedError as error:
        raise _refusal(name, error.line, f"it {error}") from None


def _resolve_names(document: Json) -> Json:
    """Resolve the names of hosts and services, which an edited file may hold as a command may."""
    links = document.get("links")
    if not isinstance(links, list):
        return document
    resolved = []
    for index, link in enumerate(links):
        if isinstance(link, dict) and type(link.get("selector")) in (str, int):
            try:
                link = link | {"selector": resolve_selector(str(link["selector"]))}
            except InvalidInputError as error:
                raise InvalidInputError(error.code, error.message, at=f"links/{index}/selector") from None
        resolved.append(link)
    return document | {"links": resolved}


def _places(text: str) -> Iterator[tuple[Place, int]]:
    """Give every member and element of a valid JSON text: the keys and indexes that lead to it, and its offset."""
    steps: list[str] = []
    brackets: list[str] = []
    at_start = False
    for token in _TOKEN.finditer(text):
        word = token[0]
        if word in "]}":
            del steps[-1], brackets[-1]
        elif at_start:
            steps[-1] = json.loads(word) if brackets[-1] == "{" else str(int(steps[-1]) + 1)
            yield tuple(steps), token.start()
        at_start = word in "[{,"
        if word in "[{":
            steps.append("-1")
            brackets.append(word)


def _line_of(text: str, wanted: str) -> int:
    """Return the line of a place such as links/2/pipes, or of the nearest place around it that the text has."""
    depth, offset = 0, len(text) - len(text.lstrip())
    for place, start in _places(text):
        if depth < len(place) <= MAX_DEPTH and f"{wanted}/".startswith("/".join(place) + "/"):
            depth, offset = len(place), start
    return _line(text, offset)


def _line(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _explain(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :].lstrip()
    if not rest:
        return "it ends before the document does: copy it again in full"
    if (before.endswith(",") and rest[0] in "]}") or "trailing comma" in error.msg:
        return "JSON allows no comma before a closing bracket: remove it"
    if rest.startswith(("#", "//", "/*")):
        return "JSON allows no comments: remove it"
    found = quote(rest.partition("\n")[0][:20])
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    return f"it is not JSON at {found} ({cause[0].lower()}{cause[1:]}): mend it, or export it again"


def _where(name: str, line: int | None) -> str:
    return ("standard input" if name == "-" else f"file {quote(name)}") + (f" line {line}" if line else "")


def _refusal(name: str, line: int | None, cause: str) -> InvalidInputError:
    return InvalidInputError("bad_file", f"{_where(name, line)}: {cause}")
