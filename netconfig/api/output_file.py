"""A file that the user named for a result. It is checked before the work, and written wholly or not at all."""

from __future__ import annotations

import errno
import json
import os
import stat
from collections.abc import Iterable
from contextlib import suppress

from netconfig.shared.errors import InvalidInputError, NetconfigError, quote
from netconfig.shared.record import Json

# These name a stream that is already open, whose file must not be replaced under its other writers.
_STREAMS = {"-": 1, "/dev/stdout": 1, "/dev/stderr": 2}
_STREAM_DIRECTORIES = ("/dev/fd/", "/proc/self/fd/")


class OutputFile:
    """A file for a result. `kind` names the result in messages. `mode` is for a new file, before the umask."""

    def __init__(self, path: str | os.PathLike[str], kind: str, mode: int = 0o666) -> None:
        self._name = os.fspath(path)
        self._kind = kind
        self._mode = mode
        self._stream = _stream_number(self._name)
        try:
            self._path = os.path.realpath(self._name)
            self._in_place = self._check()
        except (OSError, ValueError) as error:
            is_missing = isinstance(error, FileNotFoundError)
            remedy = "create its directory first" if is_missing else "name a file that you may write"
            raise InvalidInputError("bad_file", self._complaint(error, remedy)) from None

    def write_json(self, document: Json) -> None:
        self.write([json.dumps(document, indent=2).encode() + b"\n"])

    def write(self, chunks: Iterable[bytes]) -> None:
        try:
            if self._in_place:
                with open(self._path if self._stream is None else os.dup(self._stream), "wb") as file:
                    for chunk in chunks:
                        # Whoever reads a capture wants each part as it comes.
                        file.write(chunk)
                        file.flush()
            else:
                self._replace(chunks)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise NetconfigError("write_failed", self._complaint(error, "make room, or name another file")) from None

    def _check(self) -> bool:
        """Return whether the file must be written where it is: a stream, a device, or one in a closed directory."""
        if self._stream is not None:
            os.write(self._stream, b"")
            return True
        if not self._name or self._name.endswith("/") or os.path.isdir(self._path):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        try:
            found = os.stat(self._path)
        except FileNotFoundError:
            self._probe()
            return False
        if not os.access(self._path, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        if not stat.S_ISREG(found.st_mode) or found.st_uid != os.geteuid():
            return True
        try:
            self._probe()
        except PermissionError:
            return True
        return False

    def _probe(self) -> None:
        # Removed at once, so that nothing is left if we are killed. One byte finds a full disk.
        temporary, descriptor = self._create_beside()
        try:
            os.unlink(temporary)
            os.write(descriptor, b"\n")
        finally:
            os.close(descriptor)

    def _replace(self, chunks: Iterable[bytes]) -> None:
        temporary, descriptor = self._create_beside()
        try:
            with open(descriptor, "wb") as file:
                with suppress(FileNotFoundError):
                    os.fchmod(descriptor, os.stat(self._path).st_mode & self._mode)
                file.writelines(chunks)
                file.flush()
                os.fsync(descriptor)
            os.replace(temporary, self._path)
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary)
            raise

    def _create_beside(self) -> tuple[str, int]:
        temporary = os.path.join(os.path.dirname(self._path), f".netconfig-{os.urandom(6).hex()}")
        return temporary, os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, self._mode)

    def _complaint(self, error: Exception, remedy: str) -> str:
        cause = getattr(error, "strerror", None) or error
        return f"cannot write the {self._kind} to {quote(self._name)} ({cause}): {remedy}"


def _stream_number(name: str) -> int | None:
    directory, slash, number = name.rpartition("/")
    if directory + slash in _STREAM_DIRECTORIES and number.isascii() and number.isdigit() and len(number) < 10:
        return int(number)
    return _STREAMS.get(name)
