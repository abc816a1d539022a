"""Turns this process into a command that runs on one of a topology's hosts."""

import os
import signal
import socket
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from netconfig.shared.errors import NetconfigError, quote
from netconfig.topology import linux
from netconfig.topology.keeping import borrow

# Any directory would do. It is covered only for a moment, and only for this process.
_SCRATCH = "/dev"
_NOT_FOUND_STATUS, _NOT_RUNNABLE_STATUS = 127, 126


def enter(keeper: str, node: str, *, net_admin: bool) -> str:
    """Move this process to a node, and return the node's name.

    The process must have one thread. It keeps its uid, and loses the namespace's capabilities at exec.
    """
    name, (users, network, hosts) = borrow(keeper, node)
    try:
        linux.enter(users, linux.NEW_USER)
        linux.enter(network, linux.NEW_NET)
        linux.unshare(linux.NEW_MOUNT | linux.NEW_UTS)
        socket.sethostname(name)
        _cover_files(os.pread(hosts, os.fstat(hosts).st_size, 0))
        if net_admin:
            linux.keep_network_capabilities()
    except OSError as error:
        message = f"cannot enter {quote(name)} ({error.strerror}): run 'netconfig doctor', or tell the administrator"
        raise NetconfigError("namespaces_failed", message) from None
    return name


def become(keeper: str, topology: str, node: str, command: list[str], *, net_admin: bool) -> NoReturn:
    """Run a command in a node, in place of this process."""
    name = enter(keeper, node, net_admin=net_admin)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, {**os.environ, "NETCONFIG_TOPOLOGY": topology, "NETCONFIG_NODE": name})
    except (OSError, ValueError) as error:
        failure = NetconfigError(
            "bad_command", f"cannot run {quote(command[0])} ({getattr(error, 'strerror', error)}): check its name"
        )
        failure.exit_status = _NOT_FOUND_STATUS if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE_STATUS
        raise failure from None


def _cover_files(hosts: bytes) -> None:
    linux.mount("tmpfs", _SCRATCH, "tmpfs")
    Path(_SCRATCH, "hosts").write_bytes(hosts)
    linux.mount(f"{_SCRATCH}/hosts", "/etc/hosts", flags=linux.BIND)
    # The rest only keeps the node's own names and interfaces out of sight, where that is allowed.
    with suppress(OSError):
        os.mkdir(f"{_SCRATCH}/sys")
        linux.mount("sysfs", f"{_SCRATCH}/sys", "sysfs")
        for directory in ("class/net", "devices/virtual/net"):
            linux.mount(f"{_SCRATCH}/sys/{directory}", f"/sys/{directory}", flags=linux.BIND)
    # The node's name server may have the address of one of the topology's nodes.
    with suppress(OSError):
        Path(_SCRATCH, "resolv.conf").touch()
        linux.mount(f"{_SCRATCH}/resolv.conf", "/etc/resolv.conf", flags=linux.BIND)
    with suppress(OSError):
        linux.mount("tmpfs", "/run/nscd", "tmpfs")
    linux.unmount(_SCRATCH)
