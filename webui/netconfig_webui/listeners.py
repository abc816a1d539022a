"""The sockets on which the dashboard listens: those that systemd holds for it, and those that it is told to open."""

import errno
import os
import socket
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from netconfig.shared.protocol import DEFAULT_DASHBOARD_URL

DEFAULT_PLACE = urlsplit(DEFAULT_DASHBOARD_URL).netloc

_FIRST_PASSED_DESCRIPTOR = 3
_BACKLOG = 4096


def open_listeners(places: Sequence[str]) -> list[socket.socket]:
    """Raise ValueError, with the remedy, if a place cannot be had."""
    passed = _passed_by_systemd()
    held = set(map(place_of, passed))
    wanted = places or ([] if passed else [DEFAULT_PLACE])
    remedy = "set ListenStream with 'systemctl edit netconfig-web.socket'" if passed else "choose another --listen"
    return passed + [_listen(place, remedy) for place in wanted if place not in held]


def place_of(listener: socket.socket) -> str:
    """Name a socket as --listen does."""
    if listener.family == socket.AF_UNIX:
        return str(listener.getsockname())
    host, port = listener.getsockname()[:2]
    return f"[{host}]:{port}" if listener.family == socket.AF_INET6 else f"{host}:{port}"


def _passed_by_systemd() -> list[socket.socket]:
    count = int(os.environ.get("LISTEN_FDS", 0)) if os.environ.get("LISTEN_PID") == str(os.getpid()) else 0
    return [socket.socket(fileno=_FIRST_PASSED_DESCRIPTOR + place) for place in range(count)]


def _listen(place: str, remedy: str) -> socket.socket:
    try:
        return _listen_at_path(Path(place)) if "/" in place else _listen_at_port(place)
    except socket.gaierror:
        cause = "no such host"
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
    raise ValueError(f"cannot listen on {place} ({cause}): {remedy}")


def _listen_at_port(place: str) -> socket.socket:
    host, _, port = place.rpartition(":")
    if not host or not (port.isascii() and port.isdigit()) or int(port) > 65535:
        examples = "127.0.0.1:8470, [::]:8470 or ./dashboard.sock"
        raise ValueError(f"--listen {place!r} is not HOST:PORT or a path: write one such as {examples}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    address = socket.getaddrinfo(host.strip("[]"), port, family, socket.SOCK_STREAM)[0][4]
    return socket.create_server(address, family=family, backlog=_BACKLOG)


def _listen_at_path(path: Path) -> socket.socket:
    if _is_abandoned_socket(path):
        path.unlink()
    elif path.exists() and not path.is_socket():
        raise OSError("a file or directory has that name")
    listener = socket.create_server(str(path), family=socket.AF_UNIX, backlog=_BACKLOG)
    # As on a port, anyone may connect, and a token decides the rest.
    path.chmod(0o666)
    return listener


def _is_abandoned_socket(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        return path.is_socket() and probe.connect_ex(str(path)) == errno.ECONNREFUSED
