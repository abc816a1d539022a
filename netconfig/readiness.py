"""How our daemons say that they serve."""

import logging
import os
import socket
from contextlib import suppress

log = logging.getLogger(__name__)


def announce_ready() -> None:
    with suppress(OSError):
        os.write(1, b"ready\n")
    if address := os.environ.get("NOTIFY_SOCKET"):
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
                systemd.sendto(b"READY=1", "\0" + address[1:] if address.startswith("@") else address)
        except OSError as error:
            log.warning("cannot notify systemd at %s: %s", address, error)
