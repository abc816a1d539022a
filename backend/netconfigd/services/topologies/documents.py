"""Checks the outside of what a topology's requests bring. The engine checks the plan and the changes themselves."""

import re
from dataclasses import dataclass, field

from netconfig.shared.errors import quote
from netconfig.shared.record import Json
from netconfig.shared.text import MAX_FILE_BYTES
from netconfigd.errors import RequestError
from netconfigd.sources import check_sources

MAX_TABLES = 1000
MAX_CHANGES = 10_000
MAX_SEED = 2**53


@dataclass(frozen=True)
class Document:
    plan: str = ""
    keeper: str = ""
    seed: int = 0
    # In their canonical form, by their canonical names.
    tables: dict[str, str] = field(default_factory=dict)
    changes: list[Json] = field(default_factory=list)
    at_unix_ns: int = 0
    sources: dict[str, str] = field(default_factory=dict)


def check_name(name: str) -> str:
    if not re.fullmatch("[A-Za-z0-9][A-Za-z0-9_.-]{0,62}", name):
        raise _refusal(f"{quote(name)} cannot name a topology: use 1 to 63 letters, digits, dots, - and _")
    return name


def read_document(fields: Json, *known: str) -> Document:
    for name, value in fields.items():
        if name not in known or type(value) is not type(getattr(Document(), name)):
            raise _refusal(
                f"the document's field {quote(name)} is unknown or of the wrong type: use the netconfig command"
            )
    document = Document(**fields)
    if not re.fullmatch("[0-9a-f]{0,64}", document.keeper) or not document.plan.isascii():
        raise _refusal("the keeper's address or the plan is malformed: use the netconfig command")
    if not (0 <= document.seed < MAX_SEED and 0 <= document.at_unix_ns < 2**63):
        raise _refusal(f"a seed is from 0 to {MAX_SEED - 1}, and a time is in ns since 1970")
    if len(document.tables) > MAX_TABLES or len(document.changes) > MAX_CHANGES:
        raise _refusal(f"a request brings at most {MAX_TABLES} tables and {MAX_CHANGES} changes: send fewer")
    if not all(isinstance(text, str) and len(text) <= MAX_FILE_BYTES for text in document.tables.values()):
        raise _refusal(f"a table is a text of at most {MAX_FILE_BYTES} bytes")
    check_sources(document.sources)
    return document


def key_of(change: Json) -> str:
    """Return the key under which an accepted change is stored. It replaces an earlier change with that key."""
    return f"{change['kind']} {change.get('edge', change.get('node', ''))}"


def _refusal(message: str) -> RequestError:
    return RequestError("bad_topology", message)
