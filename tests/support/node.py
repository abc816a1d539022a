"""A host on which the installed service runs."""

import json
import os
import socket
import subprocess
from pathlib import Path
from typing import Any

from tests.support.checks import wait_until
from tests.support.hosts import SYSTEM_PATH, Host, read_line

# A policy for what sends more requests or packets than a user may by default.
UNTHROTTLED = "[limits]\nrequests_per_second = 0\npackets_per_second = 0\n"


class Node(Host):
    """Its users find the installed programs on their PATH, and those find this node's daemons."""

    def __init__(self, programs: Path) -> None:
        super().__init__()
        self.run_dir = self.directory / "run"
        self.state_dir = self.directory / "state"
        self.policy_file = self.directory / "policy.toml"
        self.backend: subprocess.Popen[str] | None = None
        self.environment |= {
            "PATH": f"{programs}:{SYSTEM_PATH}",
            "NETCONFIG_SOCKET": str(self.run_dir / "netconfig.sock"),
            "DUMMYNET_SOCKET": str(self.run_dir / "dummynet.sock"),
            # Some tests number a sliver's pipes freely, which needs them all on one worker.
            "DUMMYNET_WORKERS": os.environ.get("DUMMYNET_WORKERS", "1"),
        }

    @property
    def backend_command(self) -> str:
        policy = f" --config {self.policy_file}" if self.policy_file.exists() else ""
        return f"netconfigd --state-dir {self.state_dir} --run-dir {self.run_dir}{policy}"

    def write_policy(self, text: str) -> None:
        """Every backend started from now on reads this file."""
        self.write(self.policy_file.name, text)

    def start_backend(self, options: str = "", log: Path | None = None, says: str = "ready") -> "subprocess.Popen[str]":
        """Starts netconfigd, which starts an engine unless `start_engine` came first. It logs to `log`, or here."""
        command = f"{self.backend_command} {options}"
        self.backend = self._serve(f"sh -c 'exec {command} 2>{log}'" if log else command, says)
        return self.backend

    def stop_backend(self) -> None:
        assert self.backend is not None, "no backend was started"
        stop(self.backend)

    def start_engine(self, attach: str = "auto", wrapper: str = "") -> "subprocess.Popen[str]":
        directories = f"--run-dir {self.run_dir} --state-dir {self.state_dir}/engine"
        return self._serve(f"{wrapper} dummynetd {directories} --attach {attach}")

    def _serve(self, command: str, says: str = "ready") -> "subprocess.Popen[str]":
        daemon = self.root.start(command)
        line = read_line(daemon)
        assert line.partition(":")[0] == says, f"{command!r} printed {line!r} in place of {says!r}"
        return daemon

    def ipfw(self, *commands: str) -> str:
        return self.run(*(f"ipfw {command}" for command in commands))

    def ask_engine(self, op: str, **fields: object) -> dict[str, Any]:
        """One request of docs/engine-protocol.md, which must succeed."""
        with socket.socket(socket.AF_UNIX) as channel, channel.makefile("rw") as stream:
            channel.settimeout(10)
            channel.connect(self.environment["DUMMYNET_SOCKET"])
            print(json.dumps({"version": 1, "op": op, **fields}), file=stream, flush=True)
            reply: dict[str, Any] = json.loads(stream.readline())
        assert reply["ok"], reply
        return reply

    def engine_pid(self) -> int:
        return int(self.ask_engine("status")["pid"])

    def wait_until_attached(self, device: str) -> None:
        wait_until(f"the engine is attached to {device}", lambda: device in self.ask_engine("status")["interfaces"])

    def wait_until_detached(self, device: str) -> None:
        wait_until(f"the engine lets go of {device}", lambda: device not in self.ask_engine("status")["interfaces"])


def admin(node: Node, words: str) -> Any:
    """What `netconfig admin` prints as JSON."""
    return json.loads(node.run(f"netconfig admin {words} --json"))


def stop(daemon: "subprocess.Popen[str]") -> None:
    daemon.terminate()
    status = daemon.wait(timeout=20)
    assert status == 0, f"SIGTERM ended {daemon.args!r} with status {status}"
