"""How a vsys backend gives netconfigd a connection, with the name of the slice that it came from.

It is one message, `KIND NAME`, with the descriptor attached. The backend gives up root's rights by this: whatever
comes on that connection is the slice's.
"""

import socket
from pathlib import Path

from netconfig.shared.errors import NotPermittedError, UnavailableError

SOCKET_NAME = "vsys.sock"
# The caller's own connection, whose peer the kernel can name, and one on which a backend relays from FIFOs.
DIRECT, RELAYED = "direct", "relayed"
TAKEN = b"taken"
MAX_MESSAGE_BYTES = 1024
TIMEOUT_SECONDS = 30


def hand_over(run_dir: Path, kind: str, sliver: str, connection: socket.socket) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as reception:
        reception.settimeout(TIMEOUT_SECONDS)
        try:
            reception.connect(str(run_dir / SOCKET_NAME))
            socket.send_fds(reception, [f"{kind} {sliver}".encode(errors="replace")], [connection.fileno()])
            verdict = reception.recv(MAX_MESSAGE_BYTES)
        except OSError as error:
            raise _unavailable(error.strerror or str(error)) from None
    if not verdict:
        raise _unavailable("it hung up")
    if verdict != TAKEN:
        raise NotPermittedError("not_permitted", verdict.decode(errors="replace"))


def _unavailable(cause: str) -> UnavailableError:
    message = f"the backend, netconfigd, is not running behind vsys ({cause}): ask the administrator to start it"
    return UnavailableError("backend_unavailable", message)
