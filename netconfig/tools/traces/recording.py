"""The bytes that the engine plays, kept on disk so that a trace of any length takes no memory."""

import hashlib
import os
import sys
import tempfile
import weakref
from array import array
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, Literal, NamedTuple

from netconfig.shared.errors import NetconfigError
from netconfig.tools.files import CHUNK_BYTES

# One side of a preview: "x", and "rate_bps", "delay_ms" and "loss" where the trace has them.
Curves = dict[str, list[float | None] | None]


class EntryError(ValueError):
    """A fault in a trace. `index` counts within the entries just given, or is None for the whole trace."""

    def __init__(self, problem: str, index: int | None = None) -> None:
        super().__init__(problem)
        self.index = index


class Side(NamedTuple):
    """What the engine is told of one recording. The means are None where the trace lacks the quantity."""

    sha256: str
    entries: int
    length_ns: int
    rate_bps: int | None
    delay_ns: int | None
    least_delay_ns: int
    loss: float | None


class Recording:
    """A trace's entries in a temporary file, which closes when the object is collected. Threads may read at once."""

    def __init__(self) -> None:
        try:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        except OSError as error:
            raise _no_room(error) from None
        weakref.finalize(self, _close, self._file)
        self._hash = hashlib.sha256()
        self.size = 0

    @property
    def sha256(self) -> str:
        return self._hash.hexdigest()

    def append(self, content: bytes) -> None:
        try:
            self._file.write(content)
            self._file.flush()
        except OSError as error:
            raise _no_room(error) from None
        self._hash.update(content)
        self.size += len(content)

    def read(self, offset: int, count: int) -> bytes:
        return os.pread(self._file.fileno(), max(0, min(count, self.size - offset)), offset)

    def chunks(self, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        end = self.size if end is None else end
        return (self.read(at, min(CHUNK_BYTES, end - at)) for at in range(start, end, CHUNK_BYTES))


def unpack(code: Literal["I", "Q"], content: bytes, byte_order: str = "little") -> "array[int]":
    values = array(code, content)
    if byte_order != sys.byteorder:
        values.byteswap()
    return values


def pack(values: "array[int]") -> bytes:
    """Return little-endian bytes."""
    return unpack("I" if values.typecode == "I" else "Q", values.tobytes()).tobytes()


def _close(file: BinaryIO) -> None:
    # On a full disk, closing fails again with what append() has already reported.
    with suppress(OSError):
        file.close()


def _no_room(error: OSError) -> NetconfigError:
    message = f"cannot keep the trace in a temporary file ({error.strerror}): set TMPDIR to a directory with room"
    return NetconfigError("write_failed", message)
