"""The recordings of an export's traces. They are large, so they travel apart from the rest of the document."""

import base64
from collections.abc import Callable
from contextlib import suppress

from netconfig.api.backend import Backend
from netconfig.api.transfer import download
from netconfig.shared.errors import InvalidInputError
from netconfig.shared.operations import Exported
from netconfig.shared.record import Json
from netconfig.shared.records import Applied

MAX_RECORDINGS_BYTES = 32 * 1024 * 1024


def add_recordings(exported: Exported, backend: Backend) -> Json:
    """Return the document with its recordings. One that does not fit, or that the node has lost, is null."""
    recordings = {}
    room = MAX_RECORDINGS_BYTES
    for sha256 in exported.recordings:
        content = b""
        with suppress(InvalidInputError):
            content = b"".join(download(backend, sha256, room))
        recordings[sha256] = base64.b64encode(content).decode() or None
        room -= len(content)
    return exported.document | ({"recordings": recordings} if recordings else {})


def send_with_recordings(document: Json, backend: Backend, send: Callable[[Json], Applied]) -> Applied:
    rest = dict(document)
    encoded = rest.pop("recordings", {})
    try:
        contents = {name: base64.b64decode(text, validate=True) for name, text in encoded.items() if text is not None}
    except (AttributeError, TypeError, ValueError):
        message = '"recordings" has been altered: leave it as it was exported'
        raise InvalidInputError("bad_file", message, at="recordings") from None
    recordings = {name: (len(each), _reader(each)) for name, each in contents.items()}
    try:
        return backend.with_uploads(lambda: send(rest), recordings)
    except InvalidInputError as error:
        if "recording" not in error.details or error.details["recording"] in recordings:
            raise
        problem = "the export lacks one of its traces, which was too large or lost"
        remedy = "set any link from that trace's own file, so that this node has it, and apply again"
        raise InvalidInputError(error.code, f"{problem}: {remedy}", **error.details) from None


def _reader(content: bytes) -> Callable[[int, int], bytes]:
    return lambda offset, count: content[offset : offset + count]
