"""The part of `Client` that uploads traces, and captures a link's packets."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import TYPE_CHECKING

from netconfig.api.backend import Backend, numeric
from netconfig.shared import operations as ops
from netconfig.shared.errors import LinkNotFoundError
from netconfig.shared.protocol import RUN_TOPOLOGY

if TYPE_CHECKING:
    from netconfig.api.capture import Capture
    from netconfig.tools.traces.hints import Hints
    from netconfig.tools.traces.trace import Trace


class Tracing:
    _backend: Backend

    def upload_trace(
        self,
        file: str | os.PathLike[str],
        hints: Hints | None = None,
        *,
        content: bytes | None = None,
        dry_run: bool = False,
    ) -> Trace:
        """Read a trace, and send its recordings ahead of the link that is to play it. They are kept for ten minutes.

        With `content`, `file` is only a name. The result's `text` then serves as that file's, among a client's `files`.
        """
        from netconfig.tools.traces.reading import read_trace

        if content is None and self._backend.token is not None:
            raise ValueError("a client with a token reads no file: give the content")
        trace = read_trace(os.fspath(file), hints, content=content)
        for sha256, recording in {} if dry_run else trace.recordings.items():
            self._backend.require_service()
            self._backend.upload(sha256, recording.size, recording.read)
        return trace

    def capture(self, type: str, selector: str | int, *, snap_bytes: int | None = None) -> Capture:
        """Start to capture a link's packets, or the first `snap_bytes` of each. Use it in a `with` block."""
        from netconfig.api.capture import Capture

        return Capture.start(self._backend, ops.FetchCapture(type=type, selector=numeric(selector), limit=snap_bytes))

    def capture_run(self, run: int, *, snap_bytes: int | None = None) -> Capture:
        """Like `capture`, for a run's link."""
        from netconfig.api.capture import Capture

        try:
            return Capture.start(self._backend, ops.FetchCapture(run=run, limit=snap_bytes))
        except LinkNotFoundError:
            # It may be a run with a server.
            with suppress(LinkNotFoundError):
                return Capture.start(self._backend, ops.CaptureEdge(name=RUN_TOPOLOGY.format(run), limit=snap_bytes))
            raise
