"""Takes a trace's recording in parts, and hands it back. The disk is used away from the worker."""

import base64
from functools import partial

from netconfig.shared import operations as ops
from netconfigd.access.request_limits import MAX_PART_BYTES
from netconfigd.core import Core
from netconfigd.errors import RequestError
from netconfigd.model import Context
from netconfigd.serving import serves

_UPLOAD_FIELDS_BYTES = 1024


class TraceTransfer:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._recordings = core.recordings

    @serves(ops.UploadTrace)
    async def upload(self, context: Context, request: ops.UploadTrace) -> ops.Uploaded:
        core = self._core
        owner = context.owner
        sha256 = request.name
        size = request.size
        sliver, is_whole = await core.worker.run_for(
            owner, lambda: core.transactions.reserve_upload(owner, sha256, size)
        )
        received = size if is_whole else await core.aside.run(partial(self._append, sliver.id, request))
        if received == size and not is_whole:
            await core.worker.run_for(owner, lambda: self._recordings.complete(sliver, sha256))
        room = (core.policy.limits(owner).request_bytes - _UPLOAD_FIELDS_BYTES) // 4 * 3
        return ops.Uploaded(received=received, part_bytes=min(room, MAX_PART_BYTES))

    @serves(ops.FetchTrace)
    async def fetch(self, context: Context, request: ops.FetchTrace) -> ops.TracePart:
        core, owner = self._core, context.owner
        size = await core.worker.run_for(owner, lambda: self._recordings.size_of(owner, request.name))
        part = await core.aside.run(partial(self._recordings.files.read, request.name, request.offset, MAX_PART_BYTES))
        return ops.TracePart(size=size, data=base64.b64encode(part).decode())

    def _append(self, sliver_id: int, request: ops.UploadTrace) -> int:
        try:
            content = base64.b64decode(request.data)
        except ValueError:
            raise RequestError("bad_request", "data must be base64") from None
        return self._recordings.files.append(sliver_id, request.name, request.size, request.offset, content)
