"""The `netconfig-vsys` program: our backends for a vsys daemon, and their installation."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from netconfigd import __version__
from netconfigd.server.vsys.backends import serve_descriptor, serve_fifos


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse_arguments(argv)
    try:
        if arguments.command == "ipfw-be":
            serve_fifos(arguments.run_dir, arguments.slice)
        elif arguments.command == "fd_netconfig":
            serve_descriptor(arguments.run_dir, arguments.slice, arguments.descriptor)
        else:
            _administer(arguments)
    except (OSError, ValueError) as error:
        print(f"netconfig-vsys: {error}", file=sys.stderr)
        return 1
    return 0


def _administer(arguments: argparse.Namespace) -> None:
    # Imported late, since a backend starts anew for each call.
    from netconfigd.server.vsys.install import BACKENDS, install, uninstall

    names = " and ".join(BACKENDS)
    if arguments.command == "install":
        command = [os.path.abspath(sys.argv[0]), "--run-dir", str(arguments.run_dir.absolute())]
        slices = install(arguments.directory, arguments.acl, command)
        print(f"{names} are in {arguments.directory}, for {len(slices)} {'slice' if len(slices) == 1 else 'slices'}")
    else:
        uninstall(arguments.directory)
        print(f"{names} are no longer in {arguments.directory}")


def _parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="netconfig-vsys", description="Offers netconfig through a vsys daemon.")
    parser.add_argument(
        "--run-dir", type=Path, default="/run/netconfig", metavar="D", help="netconfigd's (default: %(default)s)"
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    install = commands.add_parser("install", help="put both backends in vsys's directory, or change who gets them")
    install.add_argument("--acl", type=Path, required=True, metavar="FILE", help="the slices, one on each line")
    for command in (install, commands.add_parser("uninstall", help="take them out, with their ACLs")):
        command.add_argument("directory", type=Path, help="vsys's backend directory, such as /vsys")
    commands.add_parser("ipfw-be", help="what vsys runs for a call over FIFOs").add_argument("slice")
    direct = commands.add_parser("fd_netconfig", help="what vsys runs for a call over a socket")
    direct.add_argument("slice")
    direct.add_argument("descriptor", type=int)
    return parser.parse_args(argv)
