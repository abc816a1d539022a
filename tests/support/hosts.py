"""Throw-away hosts, and the users who run programs and own sockets on them."""

import ctypes
import json
import os
import platform
import select
import shlex
import signal
import socket
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support.cgroups import Cgroup, temporary_cgroup
from tests.support.channel import Channel
from tests.support.checks import wait_until
from tests.support.installation import public_directory
from tests.support.slowness import SLOWNESS

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
SOCKET_TIMEOUT = 5 * SLOWNESS
_CLONE_NEWNET = 0x40000000
_SYS_SETRESUID = {"x86_64": 117, "aarch64": 147}
_libc = ctypes.CDLL(None, use_errno=True)
# The cgroups are bound, since a new mount of them would reset the options of the machine's own.
_HOLD = """
mount -n -t tmpfs -o mode=755 tmpfs /run
mkdir /run/cgroups
mount -n --rbind /sys/fs/cgroup /run/cgroups
mount -n -t sysfs sysfs /sys
mount -n --move /run/cgroups /sys/fs/cgroup
rmdir /run/cgroups
echo ready
exec cat
"""

# A string is split as a shell would split it, but no shell runs.
Command = str | list[str]


def read_line(process: "subprocess.Popen[str]", timeout: float = 30) -> str:
    """The first line that a started program prints, or nothing if it ends or stays silent."""
    assert process.stdout is not None
    waiting = select.poll()
    waiting.register(process.stdout, select.POLLIN)
    return process.stdout.readline().strip() if waiting.poll(1000 * timeout * SLOWNESS) else ""


class Host:
    """A network namespace with its own /sys and /run, and a directory that all its users can read.

    The namespace has no name. It lasts while a process is in it, so even a killed test run leaves none behind.
    """

    def __init__(self, pid: int | None = None) -> None:
        """Makes the namespaces, unless `pid` names a process in throw-away ones that another program made."""
        self.environment = {"PATH": SYSTEM_PATH, "LC_ALL": "C.UTF-8"}
        self.root = User(self, 0)
        self.cleanup = ExitStack()
        self.directory = self.cleanup.enter_context(public_directory())
        self.pid = pid or self._make_namespaces()
        self._namespace = os.readlink(f"/proc/{self.pid}/ns/net")
        assert self._namespace != os.readlink("/proc/self/ns/net"), "a host must not be the machine itself"
        self.run("ip link set lo up")
        self.sysctl("net.ipv4.ping_group_range", "0 2147483647")
        self.sysctl("net.ipv6.conf.default.accept_dad", 0)

    def _make_namespaces(self) -> int:
        holder = subprocess.Popen(
            ["unshare", "--net", "--mount", "sh", "-ec", _HOLD],
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.cleanup.enter_context(holder)
        if read_line(holder) != "ready":
            self.cleanup.close()
            raise PermissionError("cannot make a network namespace: this needs root, as `make test-live` arranges")
        return holder.pid

    def close(self) -> None:
        wait_until("the host's processes are gone", self._kill_processes)
        self.cleanup.close()

    def _kill_processes(self) -> bool:
        processes = self.processes()
        for pid in processes:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return not processes

    def processes(self) -> list[int]:
        """All that was started on this host, also by its daemons."""
        found = []
        for link in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if os.readlink(link / "ns/net") == self._namespace:
                    found.append(int(link.name))
        return [pid for pid in found if pid != os.getpid()]

    def user(self, uid: int, cgroup: Cgroup | None = None) -> "User":
        return User(self, uid, cgroup)

    def add_cgroup(self) -> Cgroup:
        """A cgroup below the test's own, which goes with the host."""
        return self.cleanup.enter_context(temporary_cgroup())

    def run(self, *commands: Command) -> str:
        """Runs commands as root, in turn, and gives what they printed. Each must succeed."""
        return "".join(self.root.run(command).stdout for command in commands)

    def sysctl(self, name: str, value: object) -> None:
        assert name.startswith("net."), "only these belong to the namespace"
        with self.root.acting():
            Path("/proc/sys", *name.split(".")).write_text(str(value))

    def write(self, name: str, text: str) -> Path:
        """Makes a file that every user can read."""
        path = self.directory / name
        path.write_text(text)
        path.chmod(0o644)
        return path

    def name_hosts(self, addresses: Mapping[str, str]) -> None:
        """Gives this host an /etc/hosts of its own."""
        hosts = self.write("hosts", "".join(f"{address} {name}\n" for name, address in addresses.items()))
        self.run(f"mount --bind {hosts} /etc/hosts")


@dataclass(frozen=True)
class User:
    """A uid on a host. It needs no account. Its programs and sockets are in `cgroup`, if it has one."""

    host: Host
    uid: int
    cgroup: Cgroup | None = None

    def argv(self, command: Command) -> list[str]:
        identity = [f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups"]
        words = shlex.split(command) if isinstance(command, str) else command
        enter = ["nsenter", f"--target={self.host.pid}", "--net", "--mount"]
        if self.cgroup:
            enter = ["sh", "-c", 'echo 0 >"$0" && exec "$@"', str(self.cgroup.path / "cgroup.procs"), *enter]
        return [*enter, "setpriv", *identity, "--pdeathsig=TERM", *words]

    def run(
        self, command: Command, *, check: bool = True, timeout: float = 60, env: Mapping[str, str] | None = None
    ) -> "subprocess.CompletedProcess[str]":
        result = subprocess.run(
            self.argv(command),
            env={**self.host.environment, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout * SLOWNESS,
        )
        assert result.returncode == 0 or not check, (
            f"{command!r}, run by uid {self.uid}, exited with {result.returncode}:\n{result.stdout}{result.stderr}"
        )
        return result

    def start(self, command: Command, *, env: Mapping[str, str] | None = None) -> "subprocess.Popen[str]":
        """Starts a program, which ends with the host at the latest. Its stdout is a pipe, and its stderr is ours."""
        process = subprocess.Popen(
            self.argv(command),
            env={**self.host.environment, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        )
        return self.host.cleanup.enter_context(process)

    def netconfig(self, arguments: str, *, check: bool = True) -> "subprocess.CompletedProcess[str]":
        return self.run(f"netconfig {arguments}", check=check)

    def channel(self) -> Channel:
        """A connection to the node's backend, for requests that are too many, or too odd, for the command."""
        # The backend sees the effective uid, which `acting` leaves alone. The bare call changes only this thread's.
        with self.acting():
            _set_effective_uid(self.uid)
            try:
                connection = self._adopt(socket.socket(socket.AF_UNIX))
                connection.connect(self.host.environment["NETCONFIG_SOCKET"])
            finally:
                _set_effective_uid(0)
        return Channel(connection)

    def links(self) -> list[dict[str, Any]]:
        links: list[dict[str, Any]] = json.loads(self.netconfig("show --json").stdout)["links"]
        return links

    def link(self) -> dict[str, Any]:
        """The user's only link."""
        (link,) = self.links()
        return link

    @contextmanager
    def acting(self) -> Iterator[None]:
        """Meanwhile, the sockets that this thread opens or accepts are on the user's host, and belong to the user."""
        with (
            self.cgroup.entered() if self.cgroup else nullcontext(),
            open("/proc/thread-self/ns/net") as ours,
            open(f"/proc/{self.host.pid}/ns/net") as theirs,
        ):
            _enter(theirs.fileno())
            previous_uid = _libc.setfsuid(self.uid)
            try:
                yield
            finally:
                _libc.setfsuid(previous_uid)
                _enter(ours.fileno())

    def open_socket(self, family: int, kind: int, protocol: int = 0) -> socket.socket:
        """A socket of this user's, for the test to drive. It is closed with the host at the latest."""
        with self.acting():
            return self._adopt(socket.socket(family, kind, protocol))

    def accept(self, listener: socket.socket) -> socket.socket:
        with self.acting():
            return self._adopt(listener.accept()[0])

    def _adopt(self, opened: socket.socket) -> socket.socket:
        opened.settimeout(SOCKET_TIMEOUT)
        return self.host.cleanup.enter_context(opened)


def _set_effective_uid(uid: int) -> None:
    if _libc.syscall(_SYS_SETRESUID[platform.machine()], -1, uid, -1) != 0:
        raise OSError(ctypes.get_errno(), f"cannot become uid {uid}")


def _enter(namespace: int) -> None:
    if _libc.setns(namespace, _CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot enter the network namespace")
