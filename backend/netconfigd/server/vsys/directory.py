"""Puts a socket in a directory that a sliver may control, without trusting anything that is in it."""

import errno
import os
import secrets
import socket
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from netconfig.shared.protocol import DIRECTORY_SOCKET
from netconfigd.server.listener import BACKLOG

# O_PATH opens nothing, so not even a FIFO or a device would notice.
_STEP = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW

FileId = tuple[int, int]


@dataclass(frozen=True)
class Directory:
    descriptor: int
    status: os.stat_result
    # Every user of the node can pass through to it.
    is_public: bool

    @property
    def id(self) -> FileId:
        return self.status.st_dev, self.status.st_ino

    def socket_id(self) -> FileId | None:
        try:
            found = os.lstat(DIRECTORY_SOCKET, dir_fd=self.descriptor)
        except FileNotFoundError:
            return None
        return found.st_dev, found.st_ino

    def listen(self) -> tuple[socket.socket, FileId]:
        """Make the socket where the sliver cannot swap it for a link, then move it over whatever has its name."""
        with self._workshop() as workshop, ExitStack() as undo:
            listening = undo.enter_context(socket.socket(socket.AF_UNIX))
            listening.bind(f"/proc/self/fd/{workshop}/{DIRECTORY_SOCKET}")
            undo.callback(os.unlink, DIRECTORY_SOCKET, dir_fd=workshop)
            # Whoever reaches the socket is the sliver. So where the path keeps nobody out, its mode must.
            os.chmod(DIRECTORY_SOCKET, 0o600 if self.is_public else 0o666, dir_fd=workshop)
            os.chown(DIRECTORY_SOCKET, self.status.st_uid, self.status.st_gid, dir_fd=workshop)
            listening.listen(BACKLOG)
            made = os.lstat(DIRECTORY_SOCKET, dir_fd=workshop)
            os.rename(DIRECTORY_SOCKET, DIRECTORY_SOCKET, src_dir_fd=workshop, dst_dir_fd=self.descriptor)
            undo.pop_all()
        return listening, (made.st_dev, made.st_ino)

    @contextmanager
    def _workshop(self) -> Iterator[int]:
        name = f".netconfig-{secrets.token_hex(8)}"
        os.mkdir(name, 0o700, dir_fd=self.descriptor)
        try:
            with _step(name, self.descriptor) as workshop:
                status = os.fstat(workshop)
                if status.st_uid != os.geteuid() or status.st_mode & 0o077:
                    raise OSError(errno.EPERM, "a private directory cannot be made in it")
                yield workshop
        finally:
            with suppress(OSError):
                os.rmdir(name, dir_fd=self.descriptor)


@contextmanager
def open_directory(path: str) -> Iterator[Directory]:
    """Follow no link on the way, since a sliver may own any part of the path, and point it at another's directory."""
    with ExitStack() as steps:
        descriptor, is_public = None, True
        for name in PurePosixPath(path).parts:
            try:
                descriptor = steps.enter_context(_step(name, descriptor))
            except NotADirectoryError:
                raise OSError(errno.ENOTDIR, f"{name!r} is a link or a file, and links are not followed") from None
            is_public = is_public and bool(os.fstat(descriptor).st_mode & stat.S_IXOTH)
        assert descriptor is not None
        yield Directory(descriptor, os.fstat(descriptor), is_public)


def remove_socket(path: str, made: FileId) -> None:
    with suppress(OSError), open_directory(path) as directory:
        if directory.socket_id() == made:
            os.unlink(DIRECTORY_SOCKET, dir_fd=directory.descriptor)


@contextmanager
def _step(name: str, parent: int | None) -> Iterator[int]:
    descriptor = os.open(name, _STEP, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
