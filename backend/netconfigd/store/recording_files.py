"""The directory of recordings. A file has its hash for a name only once it is whole, checked and synced."""

import hashlib
import logging
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from netconfigd.errors import RequestError
from netconfigd.store import orphans
from netconfigd.store.directories import sync

# Uploads never take the disk's last room, which the database needs.
SPARE_BYTES = 256 * 1024 * 1024

log = logging.getLogger(__name__)


class RecordingFiles:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        # For each unfinished file, its length and its hash so far. One that is not here starts over.
        self._unfinished: dict[str, tuple[int, hashlib._Hash]] = {}

    def has(self, sha256: str, size: int) -> bool:
        try:
            return (self._directory / sha256).stat().st_size == size
        except OSError:
            return False

    def read(self, sha256: str, offset: int, count: int) -> bytes:
        try:
            with open(self._directory / sha256, "rb") as file:
                return os.pread(file.fileno(), count, offset)
        except OSError as error:
            message = f"netconfigd cannot read the trace ({error.strerror}): tell the administrator"
            raise RequestError("storage_failed", message) from None

    def append(self, sliver_id: int, sha256: str, size: int, offset: int, content: bytes) -> int:
        """Add what comes at the end of an unfinished file, ignore anything else, and return the file's length.

        It waits for the disk, so it is not for the worker's thread.
        """
        if offset + len(content) > size:
            raise RequestError("bad_trace", f"the upload runs past its stated size of {size} bytes: try again")
        name = _unfinished_name(sliver_id, sha256)
        length, digest = self._unfinished.pop(name, (0, hashlib.sha256()))
        try:
            self._directory.mkdir(0o700, exist_ok=True)
            if shutil.disk_usage(self._directory).free < size - length + SPARE_BYTES:
                raise RequestError(
                    "storage_failed", "the node's disk has no room for this trace: tell the administrator"
                )
            if offset == length and content:
                self._write(self._directory / name, length, content)
                digest.update(content)
                length += len(content)
            if length < size:
                self._unfinished[name] = length, digest
            elif digest.hexdigest() != sha256:
                raise RequestError("bad_trace", "what was uploaded does not have the stated hash: try again")
            else:
                os.replace(self._directory / name, self._directory / sha256)
                sync(self._directory)
                sync(self._directory.parent)
        except OSError as error:
            message = f"netconfigd cannot store the trace ({error.strerror}), so nothing was changed"
            raise RequestError("storage_failed", f"{message}: tell the administrator") from None
        return length

    def remove(self, sliver_id: int, sha256: str, stated_sizes: Mapping[int, int], *, for_good: bool) -> None:
        """Follow the dropping of a row. `stated_sizes` has the size that each remaining row of that hash states.

        One that states another size has not paid for the file.
        """
        unused = [] if sliver_id in stated_sizes else [_unfinished_name(sliver_id, sha256)]
        for name in unused:
            self._unfinished.pop(name, None)
        if not any(self.has(sha256, size) for size in stated_sizes.values()):
            unused.append(sha256)
        paths = [self._directory / name for name in unused]
        try:
            if not for_good:
                orphans.set_aside(self._directory.parent, paths, "has lapsed while netconfigd was not running")
            for path in paths:
                path.unlink(missing_ok=True)
        except OSError as error:
            log.error("cannot remove an unused trace from %s: %s", self._directory, error.strerror)

    def check_files(self, rows: Sequence[tuple[int, str, int]]) -> None:
        """Set aside the files that no row names, and bring back those that one does.

        A row is a sliver, a hash and a size.
        """
        state_dir, hashes = self._directory.parent, {sha256 for _, sha256, _ in rows}
        named = hashes | {_unfinished_name(sliver_id, sha256) for sliver_id, sha256, _ in rows}
        try:
            present = {path.name for path in self._directory.glob("*")}
            unnamed = [self._directory / name for name in sorted(present - named)]
            orphans.set_aside(state_dir, unnamed, "is not in the database")
            for path in (self._directory / sha256 for sha256 in hashes - present):
                for orphan in orphans.find(state_dir, path)[:1]:
                    self._directory.mkdir(0o700, exist_ok=True)
                    orphan.rename(path)
                    log.info("%s is in the database again, and is back from %s", path, orphan)
        except OSError as error:
            log.error("cannot sort the traces in %s: %s", self._directory, error.strerror)

    @staticmethod
    def _write(path: Path, offset: int, content: bytes) -> None:
        # Each part is synced, so that the database's own syncs never wait behind a whole trace.
        with open(path, "r+b" if offset else "wb") as file:
            file.seek(offset)
            file.write(content)
            file.flush()
            os.fdatasync(file.fileno())


def _unfinished_name(sliver_id: int, sha256: str) -> str:
    return f"{sha256}.{sliver_id}.part"
