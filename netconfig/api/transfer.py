"""Carries a trace's recording to the backend and back, in parts."""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterator

from netconfig.api.backend import Backend
from netconfig.shared import operations as ops
from netconfig.shared.errors import UnavailableError

# Takes an offset and a count.
ReadPart = Callable[[int, int], bytes]
# Takes the bytes that have arrived, and those of the whole.
OnProgress = Callable[[int, int], object]

# The backend starts an upload over when it restarts.
_MAX_RESTARTS = 3


def upload(backend: Backend, sha256: str, size: int, read: ReadPart, on_progress: OnProgress | None) -> None:
    reply = backend.call(ops.UploadTrace(name=sha256, size=size))
    restarts = 0
    while (offset := reply.received) < size:
        part = base64.b64encode(read(offset, reply.part_bytes)).decode()
        reply = backend.call(ops.UploadTrace(name=sha256, size=size, offset=offset, data=part))
        if (restarts := restarts + (reply.received <= offset)) > _MAX_RESTARTS:
            raise UnavailableError("no_reply", "the trace's upload keeps starting over: tell the administrator")
        if on_progress:
            on_progress(reply.received, size)


def download(backend: Backend, sha256: str, most_bytes: int | None = None) -> Iterator[bytes]:
    """Give nothing of a recording that is larger than `most_bytes`."""
    offset, size = 0, 1
    while offset < size:
        reply = backend.call(ops.FetchTrace(name=sha256, offset=offset))
        part, size = base64.b64decode(reply.data), reply.size
        if not part or (most_bytes is not None and size > most_bytes):
            return
        yield part
        offset += len(part)
