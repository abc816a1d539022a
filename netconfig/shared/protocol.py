"""What all ways to the backend share: one line of JSON each way, and what to say when none comes back."""

from __future__ import annotations

import json
import socket
import time
from contextlib import contextmanager, suppress

from netconfig.shared.errors import UnavailableError
from netconfig.shared.record import json_fields

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from netconfig.shared.record import Json

PROTOCOL_VERSION = 1
# A request may start with this, a token and a blank.
TOKEN_PREFIX = b"token "
# The socket in a sliver's vsys directory.
DIRECTORY_SOCKET = "netconfig.control"
# A run with a server is a topology with these two hosts, named by this and the run's id.
RUN_HOSTS = ("client", "server")
# The MTU of a topology's hosts where no pipe sets one.
ETHERNET_MTU = 1500
RUN_TOPOLOGY = "run-{}"
DEFAULT_DASHBOARD_URL = "http://127.0.0.1:8470"


def encode_line(message: Json) -> bytes:
    return json.dumps(message, default=json_fields).encode() + b"\n"


def converse(channel: socket.socket, request: bytes, timeout: float, descriptors: Sequence[int] = ()) -> bytes:
    channel.settimeout(timeout)
    try:
        # A backend that refuses early hangs up on the rest, and its reply says why.
        with suppress(ConnectionError):
            channel.sendall(request[socket.send_fds(channel, [request[:1]], descriptors) if descriptors else 0 :])
        with channel.makefile("rb") as replies:
            line = replies.readline()
    except TimeoutError:
        raise unanswered(f"netconfigd did not answer in {timeout:g} s") from None
    except OSError:
        line = b""
    if not line.endswith(b"\n"):
        raise unanswered("netconfigd stopped before it answered")
    return line


def decode_reply(line: bytes, where: str) -> Json:
    try:
        reply = json.loads(line)
    except ValueError:
        reply = None
    if not isinstance(reply, dict) or not {"version", "ok"} <= reply.keys() or not _is_whole(reply):
        raise unavailable(f"what answers at {where} is not netconfigd: set NETCONFIG_SOCKET to its netconfig.sock")
    return reply


def ask_patiently(ask: Callable[[], Json], timeout: float) -> Json:
    """Ask again for as long as the only objection is the request rate, so that a script is slowed and does not fail."""
    deadline = time.monotonic() + timeout
    while True:
        reply = ask()
        if reply["ok"] or "retry_after" not in reply["error"]:
            return reply
        if time.monotonic() + (pause := float(reply["error"]["retry_after"])) > deadline:
            return reply
        time.sleep(pause)


def unavailable(message: str) -> UnavailableError:
    return UnavailableError("backend_unavailable", message)


def unanswered(problem: str) -> UnavailableError:
    return UnavailableError("no_reply", problem)


@contextmanager
def explaining_silence(*, may_change: bool) -> Iterator[None]:
    """Add to a request's `no_reply` whether it may have changed anything."""
    try:
        yield
    except UnavailableError as error:
        if error.code != "no_reply":
            raise
        doubt = "a change was made wholly or not at all, and 'netconfig show' will tell which"
        raise unanswered(f"{error}: {doubt if may_change else 'nothing was changed, so try again'}") from None


def _is_whole(reply: Json) -> bool:
    error = reply.get("error")
    return bool(reply["ok"]) or (isinstance(error, dict) and {"code", "message"} <= error.keys())
