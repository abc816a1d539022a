"""The channel's wire format: one line of JSON each way. Nothing past here sees a value of the wrong type or size."""

import json
from dataclasses import dataclass, field
from typing import Any

from netconfigd.errors import RequestError, quote
from netconfigd.model import Json

PROTOCOL_VERSION = 1
MAX_REQUEST_BYTES = 256 * 1024
MAX_WORDS = 200
MAX_TEXT_CHARACTERS = 4096
MAX_PROFILE_FILES = 3

_LINK_FIELDS = ("type", "selector", "dry_run")
_FIELDS_BY_OP = {
    "config": (*_LINK_FIELDS, "lifetime", "words", "profile_files"),
    "refresh": (*_LINK_FIELDS, "lifetime"),
    "reset": (*_LINK_FIELDS, "lifetime"),
    "delete": _LINK_FIELDS,
    "delete_all": ("dry_run",),
    "show_links": (),
    "show_rules": (),
    "show_pipes": (),
}


@dataclass(frozen=True)
class Request:
    op: str
    sliver: str | None = None
    type: str = ""
    selector: str = ""
    lifetime: str | None = None
    words: list[str] = field(default_factory=list)
    profile_files: dict[str, str] = field(default_factory=dict)
    dry_run: bool = False


def decode_request(line: bytes) -> Request:
    try:
        message = json.loads(line.decode())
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
        raise _malformed(f"the request's op must be one of {', '.join(_FIELDS_BY_OP)}")
    fields = {name: value for name, value in message.items() if value is not None}
    for name, value in fields.items():
        if name != "sliver" and name not in _FIELDS_BY_OP[op]:
            raise _malformed(f"{op} takes no field {quote(name)}: leave it out")
        _check_field(name, value)
    return Request(op, **fields)


def encode_reply(result: Json) -> bytes:
    return _line({"version": PROTOCOL_VERSION, "ok": True, **result})


def encode_refusal(error: RequestError) -> bytes:
    description = {"code": error.code, "message": str(error), **error.details}
    return _line({"version": PROTOCOL_VERSION, "ok": False, "error": description})


def _line(message: Json) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


def _check_field(name: str, value: Any) -> None:
    if name == "dry_run":
        if not isinstance(value, bool):
            raise _malformed("dry_run must be true or false")
    elif name == "words":
        if not isinstance(value, list) or len(value) > MAX_WORDS:
            raise _malformed(f"a link must be a list of at most {MAX_WORDS} words")
        for word in value:
            _check_text("word", word)
    elif name == "profile_files":
        if not isinstance(value, dict) or not all(isinstance(text, str) for text in value.values()):
            raise _malformed("profile_files must map names to texts")
        if len(value) > MAX_PROFILE_FILES:
            raise _malformed(f"a link can use at most {MAX_PROFILE_FILES} profile files")
    else:
        _check_text(name, value)


def _check_text(what: str, value: object) -> None:
    if not isinstance(value, str):
        raise _malformed(f"a {what} must be text")
    if len(value) > MAX_TEXT_CHARACTERS:
        raise _malformed(f"{what} {quote(value)} is longer than the limit of {MAX_TEXT_CHARACTERS} characters")
    if not value.isprintable():
        raise _malformed(f"{what} {quote(value)} holds a control character or is not UTF-8: type it as plain text")


def _malformed(message: str) -> RequestError:
    return RequestError("bad_request", message)
