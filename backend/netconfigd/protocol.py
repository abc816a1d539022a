"""The channel's wire format: one line of JSON each way. Nothing past here sees a value of the wrong type or size."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from netconfig.errors import NetconfigError, quote
from netconfig.formats.profile import Definition
from netconfig.formats.text import MAX_FILE_BYTES
from netconfigd.errors import RequestError
from netconfigd.model import LINK_TYPES, Json, LinkKey
from netconfigd.selector import parse_selector

PROTOCOL_VERSION = 1
MAX_WORDS = 200
MAX_TEXT_CHARACTERS = 4096
MAX_PROFILE_FILES = 3
MAX_TABLE_FILES = 8
MAX_COMMAND_CHARACTERS = 20_000
MAX_NUMBER = 2**48
# Nothing else runs while texts and lists are read. This is room for the largest matrix of cross traffic.
MAX_VALUES = 1_100_000
# Of a recording, in one request or reply.
MAX_PART_BYTES = 1024 * 1024

_DATA_MARK = b'"data": "'
_LINK_FIELDS = ("type", "selector", "dry_run")
_FILE_FIELDS = ("profile_files", "files")
_AUDIT_FIELDS = ("search", "action", "since", "before", "limit")
_FIELDS_BY_OP = {
    "config": (*_LINK_FIELDS, "lifetime", "words", *_FILE_FIELDS, "with_replaced_files"),
    "refresh": (*_LINK_FIELDS, "lifetime"),
    "reset": (*_LINK_FIELDS, "lifetime"),
    "delete": _LINK_FIELDS,
    "delete_all": ("dry_run",),
    "show_links": (),
    "show_rules": (),
    "show_pipes": (),
    "profile_list": (),
    "profile_show": ("name", *_FILE_FIELDS),
    "profile_add": ("name", *_FILE_FIELDS, "dry_run"),
    "profile_delete": ("name", "dry_run"),
    "profile_fetch": ("name",),
    "table_fetch": ("name",),
    "trace_upload": ("name", "size", "offset", "data"),
    "trace_fetch": ("name", "offset"),
    "capture": ("type", "selector", "run", "id", "limit", "stop"),
    "run_start": ("selector", "words", "command", "guard", "tolerance", *_FILE_FIELDS, "dry_run"),
    "run_traffic": ("run",),
    "run_finish": ("run",),
    "report_list": (),
    "report_fetch": ("id", "run", "type", "selector"),
    "topology_up": ("name", "document", "lifetime", "dry_run"),
    "topology_attach": ("name", "keeper"),
    "topology_list": (),
    "topology_show": ("name",),
    "topology_plan": ("name",),
    "topology_keeper": ("name",),
    "topology_path": ("name", "source", "destination"),
    "topology_change": ("name", "document", "dry_run"),
    "topology_refresh": ("name", "lifetime", "dry_run"),
    "topology_down": ("name", "dry_run"),
    "export": (),
    "apply": ("document", "lifetime", "prune", "dry_run"),
    "usage": (),
    "doctor": (),
    "health": (),
    "node": (),
    "link_list": ("search", "offset", "limit"),
    "link_digest": ("limit",),
    "link_fetch": ("name",),
    "link_series": ("name", "since"),
    "history": _AUDIT_FIELDS,
    "login": ("api", "read_only", "name", "lifetime"),
    "login_redeem": (),
    "logout": (),
    "whoami": (),
    "token_list": (),
    "token_revoke": ("id", "dry_run"),
    "admin_ruleset": ("offset", "limit"),
    "admin_slivers": ("search", "offset", "limit"),
    "admin_audit": _AUDIT_FIELDS,
    "admin_remove": (*_LINK_FIELDS, "run"),
    "admin_suspend": ("reason", "dry_run"),
    "admin_resume": ("dry_run",),
    "admin_entries": ("search", "offset", "limit"),
    "admin_entry_set": ("match", "words", "replaces", "dry_run"),
    "admin_entry_delete": ("match", "dry_run"),
    "admin_entries_zero": ("dry_run",),
    "admin_entries_enable": ("dry_run",),
    "admin_entries_disable": ("dry_run",),
    "admin_backup": ("dry_run",),
    "admin_restore": ("dry_run",),
    "admin_forget": ("dry_run",),
    "admin_reload": ("dry_run",),
}


@dataclass(frozen=True)
class Request:
    op: str
    sliver: str | None = None
    type: str = ""
    selector: str = ""
    lifetime: str | None = None
    words: list[str] = field(default_factory=list)
    name: str = ""
    profile_files: dict[str, Definition] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    with_replaced_files: bool = False
    dry_run: bool = False
    command: list[str] = field(default_factory=list)
    guard: int | None = None
    tolerance: str | None = None
    run: int | None = None
    id: int | None = None
    document: Json = field(default_factory=dict)
    search: str | None = None
    action: str | None = None
    since: int | None = None
    before: int | None = None
    limit: int | None = None
    offset: int | None = None
    reason: str = ""
    api: bool = False
    read_only: bool = False
    size: int = 0
    # Base64.
    data: str = ""
    stop: bool = False
    prune: bool = False
    match: str = ""
    keeper: str = ""
    replaces: str | None = None
    source: int = 0
    destination: int = 0


def decode_request(line: bytes, pause: Callable[[], None] | None = None) -> Request:
    """`pause` is called at each number and object, since Python lets no other thread run while it reads plain JSON."""
    if _count_values(line) > MAX_VALUES:
        raise _malformed(f"the request holds more than the limit of {MAX_VALUES} values: send fewer")
    try:
        message = json.loads(line.decode(), **(_pausing_hooks(pause) if pause else {}))
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise _malformed("a request is one line of JSON, holding an object: use the netconfig command")
    version = message.pop("version", None)
    if type(version) is not int or version != PROTOCOL_VERSION:
        raise RequestError(
            "unsupported_version",
            f"this netconfigd speaks version {PROTOCOL_VERSION} of the channel protocol, and the request does not: "
            "use the netconfig that was installed with it",
        )
    op = message.pop("op", None)
    if not isinstance(op, str) or op not in _FIELDS_BY_OP:
        raise _malformed(
            "the request's op must be one of those in the manual's page on the backend, such as show_links"
        )
    fields = {name: value for name, value in message.items() if value is not None}
    for name, value in fields.items():
        if name != "sliver" and name not in _FIELDS_BY_OP[op]:
            raise _malformed(f"{op} takes no field {quote(name)}: leave it out")
        _check_field(name, value)
    return Request(op, **fields)


def reading_cost(line: bytes) -> int:
    """Return how many bytes of any JSON take as long to read. An upload's one long string is far quicker."""
    start = line.find(_DATA_MARK) + len(_DATA_MARK)
    plain = max(0, line.find(b'"', start) - start) if start >= len(_DATA_MARK) else 0
    return len(line) - plain + plain // 32


def link_key(written_type: str, selector: str) -> LinkKey:
    for link_type in LINK_TYPES:
        if written_type.lower() == link_type:
            return LinkKey(link_type, parse_selector(selector))
    raise RequestError("bad_link", f"unknown link type {quote(written_type)}: write client, server or service")


def encode_reply(result: Json) -> bytes:
    return _line({"version": PROTOCOL_VERSION, "ok": True, **result})


def encode_refusal(error: NetconfigError) -> bytes:
    description = {"code": error.code, "message": str(error), **error.details}
    return _line({"version": PROTOCOL_VERSION, "ok": False, "error": description})


def _pausing_hooks(pause: Callable[[], None]) -> dict[str, Any]:
    def read(convert: Callable[[Any], object], value: object) -> object:
        pause()
        return convert(value)

    return {"parse_int": partial(read, int), "parse_float": partial(read, float), "object_hook": partial(read, dict)}


def _count_values(line: bytes) -> int:
    """Return about how many a line of JSON holds, without reading it. A short one counts as none."""
    if len(line) <= MAX_VALUES:
        return 0
    plain = line.replace(b"\\\\", b"").replace(b'\\"', b"")
    # Each text costs as much as several numbers.
    if (texts := 4 * plain.count(b'"')) > MAX_VALUES:
        return texts
    outside = b"".join(plain.split(b'"')[::2])
    return texts + sum(map(outside.count, (b",", b"[", b"{")))


def _line(message: Json) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


def _check_field(name: str, value: Any) -> None:
    if name in ("dry_run", "with_replaced_files", "api", "read_only", "stop", "prune"):
        if not isinstance(value, bool):
            raise _malformed(f"{name} must be true or false")
    elif name in ("run", "guard", "id", "since", "before", "offset", "limit", "size", "source", "destination"):
        if type(value) is not int or not 0 <= value <= MAX_NUMBER:
            raise _malformed(f"{name} must be a whole number from 0 to {MAX_NUMBER}")
    elif name in ("words", "command"):
        if not isinstance(value, list) or len(value) > MAX_WORDS:
            raise _malformed(f"a {'link' if name == 'words' else name} must be a list of at most {MAX_WORDS} words")
        for word in value:
            _check_text("word", word)
        if name == "command" and sum(map(len, value)) > MAX_COMMAND_CHARACTERS:
            raise _malformed(f"the command is longer than the limit of {MAX_COMMAND_CHARACTERS} characters")
    elif name == "data":
        if not isinstance(value, str) or len(value) > 2 * MAX_PART_BYTES:
            raise _malformed(f"data must be at most {MAX_PART_BYTES} bytes, in base64")
    elif name == "document":
        if not isinstance(value, dict):
            raise _malformed("a document must be an object, as 'netconfig export' writes it")
    elif name == "profile_files":
        # A definition's keys are checked as those of a file are, once it is used.
        _check_files(name, value, (str, dict), MAX_PROFILE_FILES)
    elif name == "files":
        _check_files(name, value, (str,), MAX_TABLE_FILES)
        for path, text in value.items():
            # A lone surrogate is dropped here, so it shows as a change of length.
            content = text.encode(errors="ignore")
            if len(content) > MAX_FILE_BYTES or len(content.decode()) != len(text):
                raise _malformed(f"table file {quote(path)} must be UTF-8 text of at most {MAX_FILE_BYTES} bytes")
    else:
        _check_text(name, value)


def _check_files(what: str, files: Any, kinds: tuple[type, ...], most: int) -> None:
    if not isinstance(files, dict) or not all(isinstance(content, kinds) for content in files.values()):
        raise _malformed(f"{what} must map names to texts")
    if len(files) > most:
        raise _malformed(f"a request can carry at most {most} {what.replace('_', ' ')}")
    for path in files:
        _check_text("file name", path)


def _check_text(what: str, value: object) -> None:
    if not isinstance(value, str):
        raise _malformed(f"a {what} must be text")
    if len(value) > MAX_TEXT_CHARACTERS:
        raise _malformed(f"{what} {quote(value)} is longer than the limit of {MAX_TEXT_CHARACTERS} characters")
    if not value.isprintable():
        raise _malformed(f"{what} {quote(value)} holds a control character or is not UTF-8: type it as plain text")


def _malformed(message: str) -> RequestError:
    return RequestError("bad_request", message)
