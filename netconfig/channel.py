"""Carries one request to the backend and brings back its reply."""

from __future__ import annotations

import json
import os
import socket
from contextlib import suppress

from netconfig.errors import NotPermittedError, UnavailableError, quote

TYPE_CHECKING = False
if TYPE_CHECKING:
    from netconfig.reports import Json

PROTOCOL_VERSION = 1
DEFAULT_SOCKET = "/run/netconfig/netconfig.sock"


def find_socket() -> str:
    return os.environ.get("NETCONFIG_SOCKET") or DEFAULT_SOCKET


def exchange(socket_path: str, request: Json, timeout: float) -> Json:
    """Return the backend's reply, which may be a refusal."""
    where = socket_path if socket_path.isprintable() else quote(socket_path)
    with socket.socket(socket.AF_UNIX) as channel:
        channel.settimeout(timeout)
        try:
            channel.connect(socket_path)
        except PermissionError:
            message = f"you may not reach netconfigd at {where}: ask the administrator to open its directory to you"
            raise NotPermittedError("not_permitted", message) from None
        except BlockingIOError:
            raise _unavailable(f"netconfigd at {where} is too busy to answer: try again") from None
        except OSError as error:
            raise _unavailable(
                f"the backend, netconfigd, is not running at {where} ({error.strerror or error}): ask the "
                "administrator to start it, or set NETCONFIG_SOCKET to its socket"
            ) from None
        try:
            # A backend that refuses early hangs up on the rest, and its reply says why.
            with suppress(ConnectionError):
                channel.sendall(json.dumps({"version": PROTOCOL_VERSION, **request}).encode() + b"\n")
            with channel.makefile("rb") as replies:
                line = replies.readline()
        except TimeoutError:
            raise _unanswered(f"netconfigd did not answer in {timeout:g} s") from None
        except OSError:
            line = b""
    if not line.endswith(b"\n"):
        raise _unanswered("netconfigd stopped before it answered")
    return _decode(line, where)


def _decode(line: bytes, where: str) -> Json:
    try:
        reply = json.loads(line)
    except ValueError:
        reply = None
    if not isinstance(reply, dict) or not {"version", "ok"} <= reply.keys() or not _is_whole(reply):
        raise _unavailable(f"what answers at {where} is not netconfigd: set NETCONFIG_SOCKET to its netconfig.sock")
    return reply


def _is_whole(reply: Json) -> bool:
    error = reply.get("error")
    return bool(reply["ok"]) or (isinstance(error, dict) and {"code", "message"} <= error.keys())


def _unavailable(message: str) -> UnavailableError:
    return UnavailableError("backend_unavailable", message)


def _unanswered(problem: str) -> UnavailableError:
    return UnavailableError(
        "no_reply", f"{problem}: a change was made wholly or not at all, and 'netconfig show' will tell which"
    )
