"""Asks the kernel who is at the other end of a Unix socket."""

import errno
import os
import re
import select
import socket
import struct
from typing import Protocol

from netconfigd.linux import cgroups
from netconfigd.model import Actor, Caller

_UCRED = struct.Struct("iII")
_SO_PEERPIDFD = 77
_MAX_NAME_CHARACTERS = 64


class Connection(Protocol):
    def getsockopt(self, level: int, optname: int, buflen: int, /) -> bytes: ...


def caller_of(connection: Connection, sliver: str | None = None) -> Caller:
    """Call this as soon as the connection is accepted. `sliver` names the channel's owner, if it has one."""
    pid, uid, _ = _UCRED.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED.size))
    # In this order, since a process that has ended is listed in the root cgroup.
    cgroup, is_contained = cgroups.path_of(pid), uid == 0 and _is_contained(pid)
    sudo_user = _sudo_user(pid) if uid == 0 and not is_contained else None
    if not (started := cgroups.start_of(pid)) or _has_ended(connection):
        # A process outside our pid namespace has the pid 0.
        return Caller(uid, pid, sliver, is_contained=pid != 0)
    return Caller(uid, pid, sliver, cgroup, started, is_contained, sudo_user)


def _sudo_user(pid: int) -> Actor | None:
    """Return who has started one of root's processes with sudo. Only root can put this in such an environment."""
    try:
        with open(f"/proc/{pid}/environ", "rb") as file:
            variables = dict(each.partition(b"=")[::2] for each in file.read().split(b"\0"))
    except OSError:
        return None
    if not re.fullmatch(b"[1-9][0-9]{0,9}", uid := variables.get(b"SUDO_UID", b"")):
        return None
    name = variables.get(b"SUDO_USER", b"").decode(errors="replace")[:_MAX_NAME_CHARACTERS]
    return Actor(int(uid), name if name and name.isprintable() else None, "sudo")


def _is_contained(pid: int) -> bool:
    try:
        return _confines(str(pid)) != _confines("self")
    except OSError:
        return True


def _confines(process: str) -> tuple[object, ...]:
    """Return what confines a process. Mount and network namespaces do not count: many services have their own."""
    root = os.stat(f"/proc/{process}/root")
    return root.st_dev, root.st_ino, *(os.readlink(f"/proc/{process}/{name}") for name in ("root", "ns/pid", "ns/user"))


def _has_ended(connection: Connection) -> bool:
    """Say whether the peer's pid may be another process's by now. A kernel before Linux 6.5 cannot tell."""
    try:
        (descriptor,) = struct.unpack("i", connection.getsockopt(socket.SOL_SOCKET, _SO_PEERPIDFD, 4))
    except OSError as error:
        return error.errno != errno.ENOPROTOOPT
    try:
        watch = select.poll()
        watch.register(descriptor, select.POLLIN)
        return bool(watch.poll(0))
    finally:
        os.close(descriptor)
