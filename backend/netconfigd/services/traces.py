"""A sliver's recordings: uploaded within its quota, cited only by itself, and removed when nothing uses them."""

import re
from collections.abc import Iterable
from dataclasses import replace

from netconfigd.access.limits import check_node_recordings, check_recordings
from netconfigd.access.policy import Policy
from netconfigd.errors import RequestError
from netconfigd.linux.clock import Clock
from netconfigd.model import Owner, Sliver
from netconfigd.store.recording_files import RecordingFiles
from netconfigd.store.recordings import StoredRecording
from netconfigd.store.store import Store

# An upload is kept this long for the request that is to use it.
GRACE_MS = 10 * 60_000


class RecordingService:
    def __init__(self, store: Store, files: RecordingFiles, policy: Policy, clock: Clock) -> None:
        self.files = files
        self._store = store
        self._policy = policy
        self._clock = clock
        self._are_files_pinned = False
        # The database may be an older one, so what falls due at a start is set aside, and not deleted.
        self.is_starting = False

    def check_files(self) -> None:
        """Do this at a start."""
        self.is_starting = True
        self.files.check_files(self._store.recordings.all())

    def pin_files(self) -> None:
        """Remove none until `unpin_files`, since a backup reads them."""
        self._are_files_pinned = True

    def unpin_files(self) -> None:
        self._are_files_pinned = False

    def reserve(self, sliver: Sliver, sha256: str, size: int) -> bool:
        """Make room for an upload, or keep it, and say whether the sliver has the recording already."""
        if not re.fullmatch("[0-9a-f]{64}", sha256) or not size:
            raise RequestError("bad_request", "trace_upload needs a SHA-256 in name, and a size above zero")
        rows, now_ms = self._store.recordings, self._clock()
        old = rows.find(sliver, sha256)
        if old and old.bytes != size:
            raise RequestError("bad_trace", f"you have that recording with {old.bytes} bytes, and not {size}")
        if old is None:
            count, own_bytes = rows.use(sliver)
            check_recordings(self._policy.limits(sliver.owner), count, own_bytes, size)
            check_node_recordings(own_bytes + size, rows.node_bytes() + size, self._policy.config.trace_disk)
        if old is None or old.kept_until_ms < now_ms + GRACE_MS // 2:
            with self._store.transaction():
                self._store.save_sliver(sliver, self._policy.account(sliver.owner))
                rows.save(sliver, StoredRecording(sha256, size, bool(old and old.is_whole), now_ms + GRACE_MS))
        return self._is_usable(old)

    def complete(self, sliver: Sliver, sha256: str) -> None:
        if recording := self._store.recordings.find(sliver, sha256):
            with self._store.transaction():
                self._store.recordings.save(sliver, replace(recording, is_whole=True))

    def size_of(self, owner: Owner, sha256: str) -> int:
        """Refuse a recording that the sliver has not uploaded itself, whoever else has it."""
        sliver = self._store.find_sliver(owner)
        recording = sliver and self._store.recordings.find(sliver, sha256)
        if not (recording and self._is_usable(recording)):
            message = "the trace's recording is not among yours on this node: name the trace's own file"
            raise RequestError("bad_trace", message, recording=sha256)
        return recording.bytes

    def require(self, owner: Owner, hashes: Iterable[str]) -> None:
        for sha256 in hashes:
            self.size_of(owner, sha256)

    def sweep(self) -> None:
        rows, now_ms = self._store.recordings, self._clock()
        for sliver_id in rows.slivers_with_lapsed(now_ms):
            with self._store.transaction(is_removal=True):
                rows.drop_lapsed(sliver_id, now_ms)
        self.remove_files()

    def remove_files(self) -> None:
        """Follow a transaction that may have dropped rows."""
        rows = self._store.recordings
        while rows.dropped and not self._are_files_pinned:
            sliver_id, sha256 = rows.dropped.pop()
            self.files.remove(sliver_id, sha256, rows.stated_sizes(sha256), for_good=not self.is_starting)

    def _is_usable(self, recording: StoredRecording | None) -> bool:
        return recording is not None and recording.is_whole and self.files.has(recording.sha256, recording.bytes)
