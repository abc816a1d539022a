"""A machine on which no service is installed, and what its private backends leave behind."""

from contextlib import suppress
from pathlib import Path

from tests.support.hosts import Host, User
from tests.support.node import Node

# Where a service on the machine that runs the tests would show.
_SERVICE_DIRECTORIES = (
    "/opt/netconfig",
    "/etc/netconfigd",
    "/usr/local/lib/systemd",
    "/usr/lib/systemd",
    "/etc/systemd",
)


def without_service(node: Node) -> Path:
    """Makes the node such a machine. Gives the directory of its private backends, in which every user may write."""
    for directory in _SERVICE_DIRECTORIES:
        if Path(directory).is_dir():
            node.run(f"mount -t tmpfs -o mode=755 tmpfs {directory}")
    temporary = node.directory / "tmp"
    temporary.mkdir()
    temporary.chmod(0o1777)
    del node.environment["NETCONFIG_SOCKET"]
    node.environment["NETCONFIG_TMPDIR"] = str(temporary)
    return temporary


def under_sudo(user: User) -> dict[str, str]:
    """What sudo adds to root's environment."""
    return {"SUDO_UID": str(user.uid), "SUDO_GID": str(user.uid), "SUDO_USER": f"user{user.uid}"}


def daemons(node: Host) -> dict[str, int]:
    """The pids of the node's private backends, engines and keepers, by program. They may be in any namespace."""
    found, sign = {}, node.environment["NETCONFIG_TMPDIR"].encode()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            words = (process / "cmdline").read_text(errors="replace").split("\0")
            names = {Path(word).name for word in words} & {"netconfigd", "dummynetd", "netconfig-keeper"}
            if names and sign in (process / "environ").read_bytes():
                found[names.pop()] = int(process.name)
    return found
