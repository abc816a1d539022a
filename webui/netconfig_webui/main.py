"""The `netconfig-web` program."""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Sequence
from ipaddress import ip_address
from pathlib import Path

from netconfig import __version__
from netconfig.shared.readiness import announce_ready
from netconfig_webui.app import create_app
from netconfig_webui.fleet import Fleet, read_fleet
from netconfig_webui.listeners import DEFAULT_PLACE, open_listeners, place_of
from netconfig_webui.server import Server

log = logging.getLogger(__name__)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse_arguments(argv)
    logging.basicConfig(level=logging.INFO, format="netconfig-web: %(message)s")
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    try:
        fleet = Fleet(read_fleet(arguments.fleet) if arguments.fleet else [])
        listeners = open_listeners(arguments.listen or [])
    except ValueError as error:
        log.error("%s", error)
        return 1
    if os.geteuid() == 0:
        log.warning("this needs no privileges, and runs as root: give it a user of its own")
    server = Server(create_app(fleet), listeners, arguments.trusted_proxy and str(arguments.trusted_proxy))
    for place in map(place_of, listeners):
        log.info("listening on %s", place if "/" in place else f"http://{place}")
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
    parser.add_argument(
        "--listen",
        action="append",
        metavar="HOST:PORT|PATH",
        help=f"an address or a Unix socket; may be repeated. Default: those that systemd passes, or {DEFAULT_PLACE}",
    )
    parser.add_argument("--fleet", type=Path, metavar="FILE", help="the nodes of the fleet page, and their tokens")
    parser.add_argument(
        "--trusted-proxy",
        type=ip_address,
        metavar="ADDRESS",
        help="the IP address of a TLS proxy whose X-Forwarded headers count",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    return parser.parse_args(argv)
