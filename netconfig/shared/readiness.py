"""How our daemons say that they serve."""

import logging
import os
import socket
from contextlib import suppress

log = logging.getLogger(__name__)


def announce_ready() -> None:
    _announce("ready", "READY=1")


def announce_trouble(line: str) -> None:
    """Say why the daemon is not ready, to whoever waits for that."""
    _announce(line, f"STATUS={line}")


def withdraw_trouble() -> None:
    _notify_systemd("STATUS=")


def _announce(line: str, state: str) -> None:
    with suppress(OSError):
        os.write(1, f"{line}\n".encode())
    _notify_systemd(state)


def _notify_systemd(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
                systemd.sendto(state.encode(), "\0" + address[1:] if address.startswith("@") else address)
        except OSError as error:
            log.warning("cannot notify systemd at %s: %s", address, error)
