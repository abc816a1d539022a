"""Reads a profile or a table as text, whichever way an editor saved it."""

import codecs
import os
import stat

from netconfig.shared.errors import InvalidInputError, quote
from netconfig.shared.links.malformed import MalformedError

MAX_FILE_BYTES = 1024 * 1024


def read_text(path: str, kind: str) -> str | None:
    """Return None if there is no such file. `kind` is "profile" or "table"."""
    try:
        # Checked before opening, as opening a FIFO would wait for ever.
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise _refusal(path, kind, "is not a regular file: give the path of a text file")
        with open(path, "rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    except OSError as error:
        # In a directory that the user cannot search, a misspelt name is the likelier story.
        if os.sep not in path and not os.path.lexists(path):
            return None
        raise _refusal(path, kind, f"cannot be read ({error.strerror}): check its path and permissions") from None
    return checked_text(content, path, kind)


def checked_text(content: bytes, path: str, kind: str) -> str:
    if len(content) > MAX_FILE_BYTES:
        raise _refusal(path, kind, f"is larger than the limit of {MAX_FILE_BYTES} bytes: shorten it")
    try:
        return decode(content)
    except MalformedError as error:
        raise _refusal(path, kind, f"line {error.line} {error}") from None


def is_plain_text(text: str) -> bool:
    """Say whether it is safe to print. Emoji and some scripts need the two joiners, which do nothing to a terminal."""
    return text.replace("\u200c", "").replace("\u200d", "").isprintable()


def decode(content: bytes) -> str:
    encoding = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        text = content[: error.start].decode(encoding, "replace") + "\0"
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise MalformedError(line, "is not UTF-8 text: save the file as UTF-8")
    return text


def _refusal(path: str, kind: str, problem: str) -> InvalidInputError:
    return InvalidInputError("bad_profile" if kind == "profile" else "bad_link", f"{kind} file {quote(path)} {problem}")
