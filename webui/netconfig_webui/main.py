"""The `netconfig-web` program."""

import argparse
import logging
import os
import signal
import socket
import sys
from collections.abc import Sequence
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from waitress.server import create_server

from netconfig import __version__
from netconfig.shared.protocol import DEFAULT_DASHBOARD_URL
from netconfig.shared.readiness import announce_ready
from netconfig_webui.app import MAX_BODY_BYTES, create_app
from netconfig_webui.fleet import Fleet, read_fleet

THREADS = 16
MAX_CONNECTIONS = 500
MAX_HEADER_BYTES = 32 * 1024
IDLE_SECONDS = 15

log = logging.getLogger(__name__)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse_arguments(argv)
    logging.basicConfig(level=logging.INFO, format="netconfig-web: %(message)s")
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    try:
        fleet = Fleet(read_fleet(arguments.fleet) if arguments.fleet else [])
        listening = _listen(arguments.listen)
    except ValueError as error:
        log.error("%s", error)
        return 1
    if os.geteuid() == 0:
        log.warning("this needs no privileges, and runs as root: give it a user of its own")
    server = create_server(
        create_app(fleet),
        sockets=[listening],
        threads=THREADS,
        ident="netconfig",
        asyncore_use_poll=True,
        connection_limit=MAX_CONNECTIONS,
        channel_timeout=IDLE_SECONDS,
        cleanup_interval=IDLE_SECONDS // 3,
        max_request_header_size=MAX_HEADER_BYTES,
        # With room to spare, so that a body that is only somewhat too large gets a refusal in JSON.
        max_request_body_size=2 * MAX_BODY_BYTES,
        trusted_proxy=arguments.trusted_proxy and str(arguments.trusted_proxy),
        trusted_proxy_headers={"x-forwarded-for", "x-forwarded-proto"} if arguments.trusted_proxy else set(),
    )
    host, port = listening.getsockname()[:2]
    log.info("listening on http://%s:%d", f"[{host}]" if ":" in host else host, port)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    announce_ready()
    server.run()
    return 0


def _parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="netconfig-web",
        description="The dashboard of netconfig, with its API and metrics. Run it as an unprivileged user. "
        "NETCONFIG_SOCKET names the backend's socket, if that is not the usual one.",
    )
    default = urlsplit(DEFAULT_DASHBOARD_URL).netloc
    parser.add_argument("--listen", default=default, metavar="HOST:PORT", help="default: %(default)s")
    parser.add_argument("--fleet", type=Path, metavar="FILE", help="the nodes of the fleet page, and their tokens")
    parser.add_argument(
        "--trusted-proxy",
        type=ip_address,
        metavar="ADDRESS",
        help="the IP address of a TLS proxy whose X-Forwarded headers count",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    return parser.parse_args(argv)


def _listen(place: str) -> socket.socket:
    host, _, port = place.rpartition(":")
    if not host or not (port.isascii() and port.isdigit()) or int(port) > 65535:
        raise ValueError(f"--listen {place!r} is not HOST:PORT: write one such as 127.0.0.1:8470 or [::]:8470")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), int(port)), family=family, backlog=1024)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise ValueError(f"cannot listen on {place} ({cause}): choose another --listen") from None
