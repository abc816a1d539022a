"""Finds a way to the backend, carries one request along it, and brings back the reply.

A path is the node's socket, a sliver's vsys directory, or one of the ways in that such a directory may hold.
"""

from __future__ import annotations

import os
import socket
import struct
import sys
from collections.abc import Sequence

from netconfig.shared.errors import BadTokenError, NotPermittedError, UnavailableError, quote
from netconfig.shared.protocol import (
    DIRECTORY_SOCKET,
    PROTOCOL_VERSION,
    TOKEN_PREFIX,
    ask_patiently,
    converse,
    decode_reply,
    encode_line,
    unavailable,
)
from netconfig.shared.record import Json

DEFAULT_SOCKET = "/run/netconfig/netconfig.sock"
VSYS_DIRECTORY = "/vsys"

_SIGNS_OF_SERVICE = (
    DEFAULT_SOCKET,
    "/run/netconfig/netconfigd.lock",
    "/etc/netconfigd/netconfigd.toml",
    "/opt/netconfig/current",
    *(f"{place}/systemd/system/netconfigd.service" for place in ("/etc", "/usr/local/lib", "/usr/lib")),
)
_VSYS_SOCKETS = (DIRECTORY_SOCKET, "fd_netconfig.control")
# vsys renames the first now and then, so the second is the one to look for.
_FIFOS = ("ipfw-be.in", "ipfw-be.out")
# The refusals that a vsys backend makes up when netconfigd gave it none.
_RELAY_FAILURES = ("backend_unavailable", "no_reply")


def find_socket() -> str:
    if named := os.environ.get("NETCONFIG_SOCKET"):
        return named
    if any(os.path.exists(os.path.join(VSYS_DIRECTORY, name)) for name in _VSYS_SOCKETS):
        return VSYS_DIRECTORY
    # On the node itself, /vsys holds the daemon's backends.
    is_node = os.path.exists(DEFAULT_SOCKET) or os.path.exists(os.path.join(VSYS_DIRECTORY, "ipfw-be"))
    return VSYS_DIRECTORY if not is_node and os.path.isdir(VSYS_DIRECTORY) else DEFAULT_SOCKET


def sign_of_service() -> str | None:
    """Return a path which shows that an administrator has set the service up, whether or not it is running."""
    for path in _SIGNS_OF_SERVICE:
        try:
            os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            # A directory that is closed to this user is the administrator's word too.
            pass
        return path
    # Under another PREFIX, the only sign may be that this program is itself part of a service.
    home, releases, _ = os.path.realpath(sys.prefix).rpartition("/libexec/netconfig/releases/")
    return f"{home}/libexec/netconfig" if releases else None


def is_vsys(path: str) -> bool:
    """Say whether the way itself names the sliver, whoever the caller is."""
    return os.path.basename(_way_in(path)) in (*_VSYS_SOCKETS, *_FIFOS)


def carries_pid(path: str) -> bool:
    """Say whether the backend will learn which process called. FIFOs do not tell."""
    return os.path.basename(_way_in(path)) not in _FIFOS


def exchange(
    socket_path: str,
    request: Json,
    timeout: float,
    token: str | None = None,
    descriptors: Sequence[int] = (),
    is_repeatable: bool = False,
) -> Json:
    """Return the backend's reply, which may be a refusal."""
    path = _way_in(socket_path)
    where = path if path.isprintable() else quote(path)
    line = encode_line({"version": PROTOCOL_VERSION, **request})
    if token is not None:
        if not (token.isascii() and token.replace("_", "").replace("-", "").isalnum() and len(token) < 200):
            raise BadTokenError("bad_token", "this is not a token: get one with 'netconfig login --token'")
        # Whoever serves many tokens must not sleep for one of them, so a refusal for the rate is passed on.
        reply = _ask(path, where, b"%s%s %s" % (TOKEN_PREFIX, token.encode(), line), timeout)
    elif carries_pid(path):
        reply = ask_patiently(lambda: _ask(path, where, line, timeout, descriptors), timeout)
    else:
        from netconfig.api.vsys_fifos import Fifos

        reply = Fifos(os.path.splitext(path)[0], where, timeout).call(line, is_repeatable=is_repeatable)
    if not reply["ok"] and reply["error"]["code"] in _RELAY_FAILURES:
        raise UnavailableError(reply["error"]["code"], reply["error"]["message"])
    return reply


def _way_in(path: str) -> str:
    if not os.path.isdir(path):
        return path
    ways = [os.path.join(path, name) for name in (*_VSYS_SOCKETS, _FIFOS[1])]
    return next(filter(os.path.exists, ways), ways[0])


def _ask(path: str, where: str, line: bytes, timeout: float, descriptors: Sequence[int] = ()) -> Json:
    with socket.socket(socket.AF_UNIX) as channel:
        # Only a blocking connect waits for room in the backlog, which another user may be filling.
        channel.settimeout(None)
        limit = struct.pack("ll", *divmod(max(1, int(timeout * 1e6)), 1_000_000))
        channel.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, limit)
        try:
            channel.connect(path)
        except PermissionError:
            remedy = "use sudo, or ask" if is_vsys(path) else "ask"
            message = (
                f"you may not reach netconfigd at {where}: {remedy} the administrator to open its directory to you"
            )
            raise NotPermittedError("not_permitted", message) from None
        except BlockingIOError:
            raise unavailable(f"netconfigd at {where} is too busy to answer: try again") from None
        except OSError as error:
            remedy = " and to list this sliver in its ACL" if is_vsys(path) else ""
            sign = sign_of_service() if path == DEFAULT_SOCKET else None
            installed = f", though {sign} shows that it was set up here" if sign else ""
            raise unavailable(
                f"the backend, netconfigd, is not running at {where} ({error.strerror or error}){installed}: ask the "
                f"administrator to start it{remedy}, or set NETCONFIG_SOCKET to its socket"
            ) from None
        return decode_reply(converse(channel, line, timeout, descriptors), where)
