"""Turns bytes into text, whichever way an editor saved them: UTF-8, or UTF-16 with a byte-order mark; any line ends."""

import codecs
import io
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TypeVar

from netconfig.shared.errors import InvalidInputError, quote

MAX_FILE_BYTES = 1024 * 1024

Parsed = TypeVar("Parsed")


class MalformedError(ValueError):
    """A fault in a text, at a line. The caller adds the file's name."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def is_utf16(head: bytes) -> bool:
    return head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def _encoding(head: bytes) -> str:
    return "utf-16" if is_utf16(head) else "utf-8-sig"


def without_bom(text: str) -> str:
    """Strip the byte-order mark from a text that another program has decoded."""
    return text.removeprefix("\ufeff")


def decode(content: bytes) -> str:
    """Return the text of a file in which every character counts, such as a profile. Raise MalformedError."""
    try:
        text = content.decode(_encoding(content))
    except UnicodeDecodeError as error:
        text = error.object[: error.start].decode(_encoding(content), "replace") + "\0"
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise MalformedError(line, "is not UTF-8 text: save the file as UTF-8")
    return text


def decode_stream(chunks: Iterable[bytes]) -> Iterator[str]:
    """Decode a data file piece by piece. A bad byte becomes U+FFFD, which a title may hold and a number may not."""
    chunks = iter(chunks)
    head = next(chunks, b"")
    characters = codecs.getincrementaldecoder(_encoding(head))("netconfig-replace")
    decoder = io.IncrementalNewlineDecoder(characters, translate=True)
    yield from map(decoder.decode, chain([head], chunks))
    yield decoder.decode(b"", final=True)


def _replace(error: UnicodeError) -> tuple[str, int]:
    """Replace a bad byte. B5 is the micro sign of the Windows code pages, in which spreadsheets save a unit."""
    assert isinstance(error, UnicodeDecodeError)
    return "\u00b5" if error.object[error.start : error.end] == b"\xb5" else "\ufffd", error.end


codecs.register_error("netconfig-replace", _replace)


def parse_file(path: os.PathLike[str], parse: Callable[[str], Parsed]) -> Parsed:
    """Read and parse a file of settings. Every fault is a ValueError that names the file."""
    try:
        return parse(_limited_text(_read(path)))
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def read_text(path: str, kind: str) -> str | None:
    """Read a file that a link names, or return None if there is none. `kind` is "profile" or "table"."""
    try:
        content = _read(path)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    except OSError as error:
        # In a directory that the user cannot search, a misspelt name is the likelier story.
        if os.sep not in path and not os.path.lexists(path):
            return None
        raise _refusal(path, kind, f"cannot be read ({error.strerror}): check its path and permissions") from None
    return checked_text(content, path, kind)


def checked_text(content: bytes | None, path: str, kind: str) -> str:
    """Return the text of a file that a link names, from its content."""
    try:
        return _limited_text(content)
    except ValueError as error:
        raise _refusal(path, kind, str(error).removeprefix("it ")) from None


def _read(path: str | os.PathLike[str]) -> bytes | None:
    """Return a file's bytes, to one past the limit. Only a regular file is opened, as a FIFO would wait for ever."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        return None
    with open(path, "rb") as file:
        return file.read(MAX_FILE_BYTES + 1)


def _limited_text(content: bytes | None) -> str:
    if content is None:
        raise ValueError("it is not a regular file: give the path of a text file")
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_FILE_BYTES} bytes: shorten it")
    try:
        return decode(content)
    except MalformedError as error:
        raise ValueError(f"line {error.line} {error}") from None


def _refusal(path: str, kind: str, problem: str) -> InvalidInputError:
    return InvalidInputError("bad_profile" if kind == "profile" else "bad_link", f"{kind} file {quote(path)} {problem}")


def is_plain_text(text: str) -> bool:
    """Say whether it is safe to print. Emoji and some scripts need the two joiners, which do nothing to a terminal."""
    return text.replace("\u200c", "").replace("\u200d", "").isprintable()


def inert_cell(value: object) -> object:
    """Keep a spreadsheet from running a cell that starts like a formula. A plain number stays one."""
    if not isinstance(value, str) or re.fullmatch(r"[-+]?[0-9.]+", value):
        return value
    return f"'{value}" if value.lstrip().startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20")) else value
