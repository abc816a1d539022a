"""Room on the disk that is kept back, so that links can be deleted and users stopped when the disk is full."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

RESERVE_BYTES = 16 * 1024 * 1024

_PAGE_BYTES = 4096


class Reserve:
    """A file that holds nothing. Without a directory, there is none."""

    def __init__(self, state_dir: Path | None = None) -> None:
        self._path = state_dir and state_dir / "reserve"

    @contextmanager
    def drawn_on(self) -> Iterator[None]:
        """Lend the reserved space to the block if the disk is nearly full, and then take back what is left."""
        if not self._path or shutil.disk_usage(self._path.parent).free >= RESERVE_BYTES:
            yield
            return
        with suppress(OSError):
            os.truncate(self._path, 0)
        try:
            yield
        finally:
            self.fill()

    def fill(self) -> None:
        """Take as much of its size as the disk has room for."""
        if not self._path:
            return
        with suppress(OSError), open(self._path, "ab") as file:
            size = min(RESERVE_BYTES, shutil.disk_usage(self._path.parent).total // 8)
            step = size
            while step >= _PAGE_BYTES and (held := os.fstat(file.fileno()).st_size) < size:
                try:
                    os.posix_fallocate(file.fileno(), held, min(step, size - held))
                except OSError:
                    step //= 2
