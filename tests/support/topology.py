"""A user's topology that is up, and its hosts as the tests' traffic helpers take them."""

import json
import os
import signal
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from tests.support.checks import wait_until
from tests.support.hosts import Host, User, read_line
from tests.support.lab import Lab, bring_up, join, wait_for_carrier
from tests.support.node import Node
from tests.support.traffic import Flow, tcp_flow, udp_flow

PAIR = 'version = 1\nedges = [{ from = "a", to = "b", link = "delay 5ms" }]\n[hosts.a]\n[hosts.b]\n'


class VirtualHost(Host):
    """It lasts while a process that `topology exec` started does."""

    def __init__(self, user: User, pid: int) -> None:
        self.environment, self.directory, self.pid = user.host.environment, user.host.directory, pid
        self.cleanup: ExitStack = user.host.cleanup
        self.root = User(self, 0)


class Topology:
    def __init__(self, user: User, source: str | Path, name: str = "t", flags: str = "") -> None:
        """`source` is a map's file, or the text of one."""
        self.user, self.name = user, name
        self._hosts: dict[str, User] = {}
        self._port = 7000
        user.host.cleanup.callback(end_processes, user)
        path = source if isinstance(source, Path) else user.host.write(f"{name}.map", source)
        start = time.monotonic()
        user.run(f"netconfig topology up {path} --name {name} {flags}", timeout=600)
        self.seconds = time.monotonic() - start
        self.nodes = {node["name"]: node for node in self.show()["nodes"]}

    def command(self, action: str, words: str = "", *, check: bool = True) -> "subprocess.CompletedProcess[str]":
        return self.user.netconfig(f"topology {action} {self.name} {words}", check=check)

    def show(self) -> dict[str, Any]:
        shown: dict[str, Any] = json.loads(self.command("show", "--json").stdout)["topology"]
        return shown

    def run(self, host: str, command: str, *, check: bool = True) -> "subprocess.CompletedProcess[str]":
        return self.command("exec", f"{host} -- {command}", check=check)

    def on(self, host: str) -> User:
        """The user on that host, for sockets that the test drives."""
        if host not in self._hosts:
            holder = self.user.start(
                f"netconfig topology exec {self.name} {host} -- sh -c 'echo ready; exec sleep 3600'"
            )
            self.user.host.cleanup.callback(holder.kill)
            assert read_line(holder) == "ready"
            self._hosts[host] = VirtualHost(self.user, holder.pid).user(self.user.uid)
        return self._hosts[host]

    def flow(
        self, client: str, server: str, *, tcp: bool = False, field: str = "address", far: "Topology | None" = None
    ) -> Flow:
        """`far` has the server, where that is on another machine."""
        self._port += 1
        ends = self.on(client), (far or self).on(server)
        return (tcp_flow if tcp else udp_flow)(*ends, self.nodes[server][field], self._port)


def processes_of(user: User) -> list[int]:
    """All that the user started on the node, in whatever namespace."""
    found, sign = [], os.fsencode(user.host.environment["DUMMYNET_SOCKET"])
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (
                f"\nUid:\t{user.uid}\t" in (process / "status").read_text()
                and sign in (process / "environ").read_bytes()
            ):
                found.append(int(process.name))
    return found


def end_processes(user: User) -> None:
    def are_gone() -> bool:
        for pid in (left := processes_of(user)):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return not left

    wait_until("the topology's processes are gone", are_gone)


def make_fleet(lab: Lab, names: list[str]) -> list[Node]:
    """Nodes on one switch, the lab's peer, each of which lists them all. Their backends are not started."""
    lab.peer.run("ip link add switch up type bridge")
    machines = "".join(f'{name} = "203.0.113.{number}"\n' for number, name in enumerate(names, 1))
    nodes = [lab.node, *(lab.add_node() for _ in names[1:])]
    for number, (name, node) in enumerate(zip(names, nodes, strict=True), 1):
        join(node, lab.peer, port := f"fleet{number}")
        lab.peer.run(f"ip link set {port} master switch up")
        bring_up(node, port, f"203.0.113.{number}")
        wait_for_carrier(port, node, lab.peer)
        node.write("fleet.key", "a key that only this test knows of").chmod(0o600)
        node.write_policy(f'[fleet]\nname = "{name}"\n[fleet.machines]\n{machines}')
    return nodes


def await_machines(*parts: Topology) -> None:
    def have_joined() -> bool:
        return all(each["state"] in ("here", "ok") for part in parts for each in part.show()["machines"])

    wait_until("every machine has joined", have_joined)
