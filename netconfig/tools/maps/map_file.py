"""Opens a map's file, unpacks it, and words what is wrong with it."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from netconfig.shared.errors import InvalidInputError
from netconfig.shared.text import decode_stream
from netconfig.tools.files import CHUNK_BYTES, Padding, count_filled, file_name, open_chunks
from netconfig.tools.maps.map import MAX_EDGES, MAX_NODES
from netconfig.tools.tables.cells import is_blank

MAX_FILE_BYTES = 128 * 2**20

_BZIP2 = re.compile(rb"BZh[1-9]")
_XZ = b"\xfd7zXZ\0"
_MAX_CAUSE_CHARACTERS = 200
_SPARE_LINES = 10_000
_FEW_LINES = 100


@dataclass(frozen=True)
class MapFile:
    path: str
    # Unpacked. XML names its own encoding, so it is read from this.
    content: bytes
    text: str

    @property
    def name(self) -> str:
        return file_name(self.path)

    def data_lines(self, most: int) -> list[tuple[int, str]]:
        """Return the lines that are neither blank nor comments, each with its number."""
        if self.text.count("\n") > most + _SPARE_LINES:
            raise refusal(self.name, f"it has more lines than the limit of {MAX_EDGES} edges allows: shorten it")
        return [(number, line) for number, line in enumerate(self.text.split("\n"), 1) if not is_blank(line)]


def open_map(path: str, content: bytes | None = None) -> MapFile:
    """Read a whole file. With `content`, `path` is only a name for messages."""
    name = file_name(path)
    try:
        with open_chunks(path, content=content, max_bytes=MAX_FILE_BYTES) as chunks:
            content = _unpacked(b"".join(chunks), name, MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise refusal(name, f"it holds more than the limit of {MAX_FILE_BYTES / 2**20:g} MiB: shorten it")
        return MapFile(path, content, "".join(_checked_text(path, content)))
    except InvalidInputError as error:
        raise InvalidInputError("bad_map", error.message) from None


def _checked_text(path: str, content: bytes) -> Iterator[str]:
    """Decode piece by piece, and refuse what is not text, or holds no data, as soon as that shows."""
    padding = Padding(path)
    for piece in decode_stream(content[start : start + CHUNK_BYTES] for start in range(0, len(content), CHUNK_BYTES)):
        if "\0" in piece:
            raise refusal(file_name(path), "it is not text: save it as UTF-8. Only gzip, bzip2 and xz are unpacked")
        lines = piece.split("\n")
        # XML and JSON may have all of their entries on one line.
        marks = sum(map(piece.count, "<{[")) if len(lines) < _FEW_LINES else 0
        padding.note(len(lines), len(piece), count_filled(lines) + marks)
        yield piece


def read_head(path: str, size: int) -> str:
    """Return the start of a file of any length, or nothing if it cannot be read."""
    try:
        with open_chunks(path) as chunks:
            # bzip2 gives nothing before it has a whole block, of up to 900 kB.
            head = b"".join(islice(chunks, 4))
        return "".join(decode_stream([_unpacked(head, path, size)[:size]]))
    except InvalidInputError:
        return ""


def refusal(name: str, problem: str, place: str = "") -> InvalidInputError:
    """Return the error for a fault in a map. `problem` gives the cause, a colon and the remedy."""
    return InvalidInputError("bad_map", f"{name}{place and ', '}{place}: {problem}")


def check_size(name: str, nodes: int = 0, edges: int = 0) -> None:
    for what, count, most in (("nodes", nodes, MAX_NODES), ("edges", edges, MAX_EDGES)):
        if count > most:
            raise refusal(name, f"{count} {what} are more than the limit of {most}: make the map smaller")


def plain_cause(error: Exception) -> str:
    """Shorten a library's complaint, which may quote any amount of the file, to one printable line."""
    text = str(error) or type(error).__name__
    if len(text) > _MAX_CAUSE_CHARACTERS:
        text = f"{text[: _MAX_CAUSE_CHARACTERS // 2]}...{text[-_MAX_CAUSE_CHARACTERS // 2 :]}"
    return "".join(character if character.isprintable() else " " for character in text)


def _unpacked(content: bytes, name: str, most: int) -> bytes:
    if not _BZIP2.match(content) and not content.startswith(_XZ):
        return content
    import bz2
    import lzma

    packed = io.BytesIO(content)
    try:
        with lzma.LZMAFile(packed) if content.startswith(_XZ) else bz2.BZ2File(packed) as file:
            return file.read(most)
    except (OSError, EOFError, MemoryError, lzma.LZMAError):
        raise refusal(name, "its compressed data is damaged or cut short: copy or compress it again") from None
