"""Puts our backends in a vsys daemon's backend directory, in the way that it notices."""

import os
import shlex
from importlib import resources
from pathlib import Path

from netconfig.shared.text import parse_file
from netconfigd.server.vsys.conf import parse_acl

BACKENDS = ("ipfw-be", "fd_netconfig")

_PACKAGED_COMMAND = "/usr/local/sbin/netconfig-vsys"
_SIGNATURE = b"\n# Installed by netconfig."


def install(directory: Path, acl: Path, command: list[str]) -> list[str]:
    """Return the slices that get the backends. `command` is what the backends are to run."""
    slices = parse_file(acl, parse_acl)
    _check_ours(directory)
    os.umask(0o022)
    for name in BACKENDS:
        # vsys reads the ACL only when the program is created, and does not notice a program that is renamed into place.
        draft = directory / f".{name}.acl"
        draft.write_text("".join(f"{each}\n" for each in slices))
        draft.replace(directory / f"{name}.acl")
        script = resources.files("netconfig_vsys_backends").joinpath(name).read_text()
        (directory / name).unlink(missing_ok=True)
        with open(os.open(directory / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o755), "w") as program:
            program.write(script.replace(_PACKAGED_COMMAND, shlex.join(command)))
    return slices


def uninstall(directory: Path) -> None:
    _check_ours(directory)
    for name in BACKENDS:
        if (directory / name).exists():
            (directory / name).unlink()
            (directory / f"{name}.acl").unlink(missing_ok=True)


def _check_ours(directory: Path) -> None:
    if not directory.is_dir():
        raise ValueError(f"{directory} is not a directory: give the one that vsys has after -backend")
    for path in (directory / name for name in BACKENDS):
        if os.path.lexists(path) and not (path.is_file() and _SIGNATURE in path.read_bytes()):
            raise ValueError(f"{path} is not netconfig's, so nothing was changed: move it away first")
