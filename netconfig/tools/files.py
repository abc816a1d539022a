"""Opens a user's data file, which may be gzipped or a pipe, and streams it as bytes or lines within limits."""

import gzip
import io
import os
import stat
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, islice
from typing import BinaryIO

from netconfig.shared.errors import InvalidInputError, quote
from netconfig.tools.tables.cells import is_blank

MAX_BYTES = 16 * 2**30
MAX_LINE_CHARACTERS = 65536
CHUNK_BYTES = 256 * 1024

# What a text may hold: so much in any case, and so much more for each entry.
_SPARE_LINES = 200_000
_SPARE_CHARACTERS = 4 * 2**20
_LINES_FOR_ENTRY = 16
_CHARACTERS_FOR_ENTRY = 8192
# A prime, so that it keeps step with no pattern of lines.
_SAMPLE_STEP = 31
_LINES_BETWEEN_COUNTS = 64

# Some lines, and the number of the first.
Batch = tuple[int, list[str]]

# With the flags, which tell it from an action trace that happens to start alike.
_GZIP = tuple(b"\x1f\x8b\x08" + bytes([flags]) for flags in range(32))
_STANDARD_INPUT = ("-", "/dev/stdin")
# A shell gives such a name for <(command), so that pipe is no mistake.
_OPEN_STREAMS = ("/dev/fd/", "/proc/self/fd/")


def file_name(path: str) -> str:
    return "standard input" if path == "-" else f"file {quote(path)}"


def refusal(path: str, problem: str, line: int | None = None) -> InvalidInputError:
    """Return the error for a fault in a file. `problem` gives the cause, a colon and the remedy."""
    return InvalidInputError("bad_trace", f"{file_name(path)}{'' if line is None else f', line {line}'}: {problem}")


@contextmanager
def open_chunks(path: str, *, content: bytes | None = None, max_bytes: int = MAX_BYTES) -> Iterator[Iterator[bytes]]:
    """Give the unzipped bytes, CHUNK_BYTES at a time but for the last. With `content`, nothing is opened."""
    with ExitStack() as stack:
        file = io.BytesIO(content) if content is not None else stack.enter_context(_open(path))
        yield _chunks(file, path, max_bytes)


def split_lines(texts: Iterable[str], path: str) -> Iterator[Batch]:
    number = 1
    rest = ""
    padding = Padding(path)
    for text in texts:
        if "\0" in text:
            line = number + text.count("\n", 0, text.index("\0"))
            raise refusal(path, "this is not text: save the file as UTF-8", line)
        lines = (rest + text).split("\n")
        if max(map(len, lines)) > MAX_LINE_CHARACTERS:
            line = number + next(at for at, each in enumerate(lines) if len(each) > MAX_LINE_CHARACTERS)
            problem = f"the line is longer than the limit of {MAX_LINE_CHARACTERS} characters"
            raise refusal(path, f"{problem}: put each entry on a line of its own", line)
        rest = lines.pop()
        padding.note(len(lines), len(text), count_filled(lines))
        if lines:
            yield number, lines
            number += len(lines)
    if rest:
        yield number, [rest]


class Padding:
    """Refuses a text that grows without adding data, as a small compressed file can do for hours."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._lines = 0
        self._characters = 0
        self._entries = 0

    def note(self, lines: int, characters: int, entries: int) -> None:
        """Count more of the text, and the entries that it has added."""
        self._lines += lines
        self._characters += characters
        self._entries += entries
        most_lines = _SPARE_LINES + _LINES_FOR_ENTRY * self._entries
        if self._lines > most_lines or self._characters > _SPARE_CHARACTERS + _CHARACTERS_FOR_ENTRY * self._entries:
            problem = "nearly all of it is blank lines, comments or other text that holds no data: remove that"
            raise refusal(self._path, problem)


def count_filled(lines: list[str]) -> int:
    """Estimate how many are not blank. Looking at each would double the time that a long trace takes."""
    sample = lines[:: _SAMPLE_STEP if len(lines) > _SAMPLE_STEP**2 else 1]
    return len(lines) * sum(not is_blank(line) for line in sample) // max(1, len(sample))


def without_padding(
    lines: Iterable[tuple[int, str]], path: str, count_entries: Callable[[], int]
) -> Iterator[tuple[int, str]]:
    """Pass lines on to a reader that skips some, and refuse padding. `count_entries` says what it has found so far."""
    padding = Padding(path)
    lines = iter(lines)
    entries = 0
    while some := list(islice(lines, _LINES_BETWEEN_COUNTS)):
        yield from some
        before, entries = entries, count_entries()
        padding.note(len(some), sum(len(text) for _, text in some), entries - before)


def numbered(batches: Iterable[Batch]) -> Iterator[tuple[int, str]]:
    return chain.from_iterable(enumerate(lines, first) for first, lines in batches)


def starting_at(batches: Iterable[Batch], line: int) -> Iterator[Batch]:
    for first, lines in batches:
        if first + len(lines) > line:
            yield max(first, line), lines[max(0, line - first) :]


def is_same_file(path: str, other: str) -> bool:
    return "-" not in (path, other) and os.path.isfile(path) and os.path.isfile(other) and os.path.samefile(path, other)


def _open(path: str) -> BinaryIO:
    try:
        if path in _STANDARD_INPUT:
            return open(0, "rb", closefd=False)
        # Checked before opening, as opening a FIFO would wait for ever.
        mode = os.stat(path).st_mode
        if not (stat.S_ISREG(mode) or (stat.S_ISFIFO(mode) and path.startswith(_OPEN_STREAMS))):
            raise refusal(path, "it is not a regular file: give the path of one, or - for standard input")
        return open(path, "rb")
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from None


def _chunks(file: BinaryIO, path: str, max_bytes: int) -> Iterator[bytes]:
    size = 0
    try:
        head = file.read(CHUNK_BYTES)
        chunks: Iterator[bytes] = chain([head], iter(partial(file.read, CHUNK_BYTES), b""))
        for chunk in _unzipped(head, file) if head.startswith(_GZIP) else chunks:
            size += len(chunk)
            if size > max_bytes:
                limit = f"{max_bytes >> 30} GiB" if max_bytes >> 30 else f"{max_bytes / 2**20:g} MiB"
                raise refusal(path, f"it holds more than the limit of {limit}: shorten it")
            yield chunk
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise refusal(path, "its gzip data is damaged or cut short: copy or compress the file again") from None
    except OSError as error:
        raise _unreadable(path, error) from None


def _unzipped(head: bytes, file: BinaryIO) -> Iterator[bytes]:
    with gzip.GzipFile(fileobj=_Rejoined(head, file), mode="rb") as unzipped:
        yield from iter(partial(unzipped.read, CHUNK_BYTES), b"")


class _Rejoined(io.BytesIO):
    """Gives the bytes that were read to recognise a file, and then the rest, since a pipe cannot be rewound."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        super().__init__(head)
        self._rest = rest

    def read(self, size: int | None = -1, /) -> bytes:
        start = super().read(size)
        return start + self._rest.read(-1 if size is None or size < 0 else size - len(start))


def _unreadable(path: str, error: Exception) -> InvalidInputError:
    cause = getattr(error, "strerror", None) or error
    return refusal(path, f"it cannot be read ({cause}): check its path and permissions")
