"""Traces."""

import base64

from flask.typing import ResponseReturnValue

from netconfig import Hints, InvalidInputError
from netconfig_webui.api.operations import operation
from netconfig_webui.api.schemas import TEXT, body, text
from netconfig_webui.auth import client, who
from netconfig_webui.slots import Slots

_CONTENT = TEXT | {"description": "The file, gzipped or not, in base64.", "examples": ["MQoyCjUK"]}
_PREVIEW_POINTS = 300

_readers = Slots(3, 2, "too many traces are being read: try again")


@operation(
    "POST /traces",
    "Trace",
    "sliver dry_run",
    body(
        "name content",
        name=text(255, "The file's name, for messages.", "lte.down"),
        content=_CONTENT,
        columns=text(1000, "A table's columns, where its header does not tell them."),
        step=text(40, "How long each row lasts, in a table without times."),
    ),
)
def upload_trace(
    name: str, content: str, sliver: str | None = None, dry_run: bool = False, **hints: str
) -> ResponseReturnValue:
    """Read a trace, describe it and upload it. Within ten minutes, give its `text` among a link's `files`."""
    try:
        raw = base64.b64decode(content, validate=True)
    except ValueError:
        raise InvalidInputError("bad_request", "content must be the file in base64, with no line breaks") from None
    with _readers.taken_by(who().sliver):
        trace = client(sliver).upload_trace(name, Hints(**hints), content=raw, dry_run=dry_run)
        return trace.info() | {"text": trace.text, "preview": trace.preview(_PREVIEW_POINTS)}
