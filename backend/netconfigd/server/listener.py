"""Takes connections from a listening socket."""

import asyncio
import logging
import socket
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from netconfigd.errors import StartupError

BACKLOG = 1024

_PAUSE_SECONDS = 0.5

log = logging.getLogger(__name__)


class Listener:
    """Takes one connection in each round of the event loop, so that a flood on one socket starves no other."""

    def __init__(self, listening: socket.socket, on_connection: Callable[[socket.socket], None]) -> None:
        self._socket = listening
        self._on_connection = on_connection
        self._loop = asyncio.get_running_loop()
        self._pause: asyncio.TimerHandle | None = None
        listening.setblocking(False)
        self._resume()

    def close(self) -> None:
        if self._pause:
            self._pause.cancel()
        self._loop.remove_reader(self._socket)
        self._socket.close()

    def _resume(self) -> None:
        self._loop.add_reader(self._socket, self._accept)

    def _accept(self) -> None:
        try:
            connection, _ = self._socket.accept()
        except (BlockingIOError, ConnectionAbortedError):
            return
        except OSError as error:
            log.warning("cannot take a connection just now: %s", error)
            self._loop.remove_reader(self._socket)
            self._pause = self._loop.call_later(_PAUSE_SECONDS, self._resume)
            return
        connection.setblocking(False)
        self._on_connection(connection)


def listen_in_run_dir(path: Path, mode: int, kind: int = socket.SOCK_STREAM) -> socket.socket:
    with ExitStack() as undo:
        listening = undo.enter_context(socket.socket(socket.AF_UNIX, kind))
        try:
            if path.is_socket():
                path.unlink()
            listening.bind(str(path))
            path.chmod(mode)
            listening.listen(BACKLOG)
        except OSError as error:
            raise StartupError(f"cannot listen on {path}: {error}. Choose another --run-dir") from error
        undo.pop_all()
        return listening
