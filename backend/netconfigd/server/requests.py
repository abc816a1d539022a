"""The channel's encoding: one line of JSON each way. Nothing past here sees a value of the wrong type or size."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from netconfig.shared.errors import NetconfigError, quote
from netconfig.shared.operations import OPERATIONS, Request
from netconfig.shared.protocol import PROTOCOL_VERSION
from netconfig.shared.record import Json, Record, alternatives, json_fields
from netconfig.shared.text import MAX_FILE_BYTES
from netconfigd.access.request_limits import (
    MAX_COMMAND_CHARACTERS,
    MAX_NUMBER,
    MAX_PART_BYTES,
    MAX_PROFILE_FILES,
    MAX_TABLE_FILES,
    MAX_TEXT_CHARACTERS,
    MAX_VALUES,
    MAX_WORDS,
)
from netconfigd.errors import RequestError
from netconfigd.sources import check_sources

_DATA_MARK = b'"data": "'


def decode_request(line: bytes, pause: Callable[[], None] | None = None) -> Request[Any]:
    """Read and check a request. `pause` is called at each number and object, so that other threads can run."""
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
    if not isinstance(op, str) or op not in OPERATIONS:
        raise _malformed(
            "the request's op must be one of those in the manual's page on the backend, such as show_links"
        )
    fields = {name: value for name, value in message.items() if value is not None}
    kind = OPERATIONS[op]
    for name, value in fields.items():
        if name not in kind.field_types():
            raise _malformed(f"{op} takes no field {quote(name)}: leave it out")
        _check_field(name, alternatives(kind.field_types()[name])[0], value)
    if missing := kind.required_fields().difference(fields):
        raise _malformed(f"{op} needs the field {min(missing)}")
    return kind(**fields)


def reading_cost(line: bytes) -> int:
    """Return how many bytes of any JSON take as long to read. An upload's one long string is far quicker."""
    start = line.find(_DATA_MARK) + len(_DATA_MARK)
    plain = max(0, line.find(b'"', start) - start) if start >= len(_DATA_MARK) else 0
    return len(line) - plain + plain // 32


def encode_reply(reply: Record) -> bytes:
    return _line({"version": PROTOCOL_VERSION, "ok": True, **json_fields(reply)})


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
    return json.dumps(message, separators=(",", ":"), default=json_fields).encode() + b"\n"


def _check_field(name: str, kind: Any, value: Any) -> None:
    if kind is bool:
        if not isinstance(value, bool):
            raise _malformed(f"{name} must be true or false")
    elif kind is int:
        if type(value) is not int or not 0 <= value <= MAX_NUMBER:
            raise _malformed(f"{name} must be a whole number from 0 to {MAX_NUMBER}")
    elif kind == list[str]:
        if not isinstance(value, list) or len(value) > MAX_WORDS:
            raise _malformed(f"{'a link' if name == 'words' else name} must be a list of at most {MAX_WORDS} words")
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
    elif name == "sources":
        check_sources(value)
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
