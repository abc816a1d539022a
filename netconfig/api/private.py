"""The backend that runs privately where no service is installed, for only as long as it is needed.

Whoever needs it holds a *lease*, which is a connection to a socket in its directory. The first to ask starts it. It
removes that directory and ends once it has no lease, no run and no topology. `netconfigd.server.private` is the other
side.
"""

from __future__ import annotations

import fcntl
import os
import socket
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from netconfig.shared.errors import NotPermittedError, UnavailableError, quote
from netconfig.shared.private_directory import LEASE_GRANTED, LEASE_SOCKET, RUN_DIRECTORY, clear_away, remove_contents
from netconfig.shared.protocol import unavailable
from netconfig.shared.records import Mode

DIRECTORY_VARIABLE = "NETCONFIG_TMPDIR"

_PLAIN_RUN_NEEDS_MORE = (
    "no service is installed here, and a plain run shapes the machine's own interfaces, which needs root. Either "
    "start it with sudo, or give it both ends of its traffic, which needs no root: --server 'COMMAND' for "
    "'netconfig run', and 'server' in a sweep's file or in Client.run"
)
# Loading the classifier takes seconds on a slow machine.
_START_SECONDS = 60
_STOP_SECONDS = 20
_RETRY_SECONDS = 0.01
_STANDARD_STREAMS = 3
# A socket's path has 107 bytes at most, and the backend's take this many below its directory.
_MAX_DIRECTORY_BYTES = 80


class PrivateBackend(NamedTuple):
    directory: str
    mode: Mode

    @classmethod
    def for_topologies(cls) -> PrivateBackend:
        """Return the caller's own. It is not below TMPDIR, which may differ between a user's sessions."""
        parent = os.path.abspath(os.environ.get(DIRECTORY_VARIABLE) or "/tmp")
        return cls(os.path.join(parent, f"netconfig-private-{os.geteuid()}"), "private")

    @classmethod
    def for_interfaces(cls) -> PrivateBackend:
        """Return that of this network namespace, which can have only one engine."""
        if os.geteuid() != 0:
            raise unavailable(_PLAIN_RUN_NEEDS_MORE)
        return cls(f"/run/netconfig-private-{os.stat('/proc/self/ns/net').st_ino}", "private-root")

    @property
    def socket_path(self) -> str:
        return os.path.join(self.directory, RUN_DIRECTORY, "netconfig.sock")

    @contextmanager
    def leased(self) -> Iterator[None]:
        """Keep the backend running during the block. If it ends with the block, wait until it has gone."""
        with self._take_lease() as lease:
            try:
                yield
            finally:
                with suppress(OSError):
                    lease.settimeout(_STOP_SECONDS)
                    lease.shutdown(socket.SHUT_WR)
                    lease.recv(1)

    @property
    def _lease_path(self) -> str:
        return os.path.join(self.directory, LEASE_SOCKET)

    def _take_lease(self) -> socket.socket:
        if len(os.fsencode(self.directory)) > _MAX_DIRECTORY_BYTES:
            raise self._unusable("its path is too long for a socket")
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            with ExitStack() as undo:
                lease = undo.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
                lease.settimeout(_START_SECONDS)
                try:
                    answer = self._ask_for_lease(lease)
                except (ConnectionError, FileNotFoundError, TimeoutError):
                    # Another caller is just starting the backend, or it is just ending.
                    answer = b""
                except OSError as error:
                    raise self._unusable(error.strerror or str(error)) from None
                if answer == LEASE_GRANTED:
                    undo.pop_all()
                    return lease
                if answer:
                    # It has cleared up when it hangs up.
                    with suppress(OSError):
                        lease.recv(1)
                    raise self._failure(answer.decode(errors="replace"))
            time.sleep(_RETRY_SECONDS)
        raise unavailable(f"the private backend in {quote(self.directory)} does not answer: end its netconfigd")

    def _ask_for_lease(self, lease: socket.socket) -> bytes:
        with self._opened_directory() as directory:
            try:
                # The backend inherits the lock, and holds it for as long as it lives.
                fcntl.flock(directory, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                lease.connect(self._lease_path)
            else:
                if not os.path.samestat(os.fstat(directory), os.stat(self.directory)):
                    return b""
                self._start(directory, lease)
        return lease.recv(4096)

    @contextmanager
    def _opened_directory(self) -> Iterator[int]:
        try:
            os.mkdir(self.directory, 0o700)
            # Whatever the umask.
            os.chmod(self.directory, 0o700)
        except FileExistsError:
            pass
        except OSError as error:
            raise self._unusable(error.strerror or str(error)) from None
        opened = os.open(self.directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        # If the caller has closed its standard streams, the backend's own would take the lock's place.
        directory = fcntl.fcntl(opened, fcntl.F_DUPFD_CLOEXEC, _STANDARD_STREAMS)
        os.close(opened)
        try:
            found = os.fstat(directory)
            if found.st_uid != os.geteuid() or found.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
                raise self._unusable("it is not yours alone")
            yield directory
        finally:
            os.close(directory)

    def _start(self, directory: int, lease: socket.socket) -> None:
        """Start the backend with `lease` waiting on its socket, so that it is needed from its first moment."""
        import subprocess

        from netconfig.shared.programs import find_program

        try:
            if (program := find_program("netconfigd")) is None:
                raise self._failure("netconfigd is not beside netconfig: install the netconfig-emulator wheel")
            # If a backend was killed, its topologies ended with it. Root's has left cgroups, which its records name.
            if self.mode == "private":
                remove_contents(self.directory)
            with suppress(FileNotFoundError):
                os.unlink(self._lease_path)
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
                listener.bind(self._lease_path)
                os.chmod(self._lease_path, 0o600)
                listener.listen(socket.SOMAXCONN)
                lease.connect(self._lease_path)
                started = subprocess.run(
                    [program, "--private", self.mode],
                    stdin=listener.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    pass_fds=[directory],
                    cwd="/",
                    start_new_session=True,
                )
            if started.returncode != 0:
                last_words = started.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                raise self._failure(last_words or f"netconfigd ended with status {started.returncode}")
        except BaseException:
            clear_away(self.directory)
            raise

    def _failure(self, cause: str) -> UnavailableError | NotPermittedError:
        from netconfig.topology.keeping import probe

        cause = cause.removeprefix("no emulation: ").rstrip(".")
        if self.mode == "private-root":
            remedy = "A run with --server, started without sudo, needs less of the kernel"
            return unavailable(f"the engine cannot shape this machine's interfaces: {cause}. {remedy}")
        # The keeper knows which of the machine's settings forbids namespaces.
        if "namespace" in cause and (problem := probe()):
            return NotPermittedError("not_permitted", problem)
        return unavailable(f"the private backend cannot start: {cause}")

    def _unusable(self, why: str) -> UnavailableError:
        is_movable = self.mode == "private"
        remedy = f"set {DIRECTORY_VARIABLE} to a directory of your own" if is_movable else "run this as the real root"
        return unavailable(f"the private backend cannot use {quote(self.directory)} ({why}): {remedy}")
