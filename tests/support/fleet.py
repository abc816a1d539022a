"""Throw-away nodes that each boot systemd and sshd from a root file system of their own, and a controller for them."""

import json
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.cgroups import mount_point
from tests.support.checks import wait_until
from tests.support.hosts import SYSTEM_PATH, Host, User
from tests.support.installation import CHECKOUT
from tests.support.lab import ALICE, bring_up

CONTROLLER = "192.0.2.254"
ADMIN = 1000
MONITOR_TOKEN = "0123456789abcdef" * 2
GROUPS = ("mobile", "home", "wireless")

_TOOLS = Path(sys.executable).parent
_RECAP = re.compile(r"^(\S+) +: ok=\d+ +changed=(\d+) +unreachable=(\d+) +failed=(\d+)", re.MULTILINE)


class Machine:
    """`host` owns its network namespace, so a test can open sockets there. `run` works inside the booted system."""

    def __init__(self, number: int, controller: Host, base: Path) -> None:
        self.name, self.address, self.host = f"node{number}", f"192.0.2.{number}", Host()
        controller.cleanup.callback(self.host.close)
        self._nspawn: subprocess.Popen[str] | None = None
        controller.run(
            f"ip link add {self.name} type veth peer name eth0 netns {self.host.pid}",
            f"ip link set {self.name} master br0 up",
        )
        bring_up(self.host, "eth0", self.address)
        self._cgroup = self.host.add_cgroup()
        upper, work, self._root = (self.host.directory / name for name in ("upper", "work", "root"))
        for directory in (upper, work, self._root):
            directory.mkdir(0o755)
        self._add_accounts(upper, base, (controller.directory / "key.pub").read_text())
        overlay = f"mount -t overlay overlay -o lowerdir={base},upperdir={upper},workdir={work} {self._root}"
        # Not every kernel or file system can hold an overlay.
        if self.host.root.run(overlay, check=False).returncode != 0:
            self.host.run(*(f"cp -a {layer}/. {self._root}" for layer in (base, upper)))
        self.host.run(f"mount --bind {mount_point()} /sys/fs/cgroup")
        self.boot()

    def _add_accounts(self, upper: Path, base: Path, key: str) -> None:
        users = {"admin": ADMIN, "alice": ALICE}
        additions = {
            "passwd": "".join(f"{name}:*:{uid}:100::/home/{name}:/bin/sh\n" for name, uid in users.items()),
            "shadow": "".join(f"{name}:*:::::::\n" for name in users),
            "sudoers": "admin ALL=(ALL) NOPASSWD: ALL\n",
            "hosts": f"127.0.0.1 localhost {self.name}\n",
            "ssh/sshd_config": "AuthorizedKeysFile /etc/ssh/key\n",
            "ssh/key": key,
            "hostname": "",
        }
        for name, text in additions.items():
            (upper / "etc" / name).parent.mkdir(parents=True, exist_ok=True)
            original = base / "etc" / name
            (upper / "etc" / name).write_text((original.read_text() if original.exists() else "") + text)
        (upper / "etc/hostname").write_text(self.name)
        for name, uid in users.items():
            (upper / "home" / name).mkdir(parents=True)
            shutil.chown(upper / "home" / name, uid)

    def boot(self) -> None:
        options = ["--quiet", "--boot", "--register=no", "--keep-unit", "--link-journal=no", "--console=passive"]
        options += ["--resolv-conf=off", "--capability=all", "--system-call-filter=bpf", "--rlimit=RLIMIT_NOFILE=8192"]
        options += [f"--machine={self.name}", f"--directory={self._root}", "--bind=/dev/net/tun"]
        # For `make install` and for the packages.
        options.append(f"--bind-ro={CHECKOUT}")
        self._nspawn = self.host.user(0, self._cgroup).start(["systemd-nspawn", *options])

    def wait_until_up(self) -> None:
        def is_up() -> bool:
            assert self._nspawn is not None
            assert self._nspawn.poll() is None, f"{self.name} did not boot"
            return bool(self.host.run("ss -Hltn sport = :22")) and self.run(
                "systemctl is-system-running", check=False
            ).strip() in ("running", "degraded")

        wait_until(f"{self.name} has booted", is_up, timeout=120)

    def shut_down(self) -> None:
        if self._nspawn:
            self._nspawn.send_signal(signal.SIGTERM)
            self._nspawn.wait(60)
            self._nspawn = None
            for child in self._cgroup.children():
                child.try_to_remove()

    @property
    def alice(self) -> User:
        return self.host.user(ALICE)

    def command(self, script: str, uid: int = 0) -> list[str]:
        init = next(self._cgroup.path.glob("payload/init.scope/cgroup.procs")).read_text().split()[0]
        enter = ["nsenter", f"--target={init}", "--all", "setpriv"]
        shell = ["env", "-i", f"PATH=/usr/local/sbin:/usr/local/bin:{SYSTEM_PATH}", "sh", "-c", script]
        return [*enter, f"--reuid={uid}", "--regid=100", "--clear-groups", *shell]

    def put(self, file: Path) -> str:
        """Copies a file to the machine, and gives its path there."""
        subprocess.run(self.command(f"cat >/var/tmp/{file.name}"), input=file.read_bytes(), check=True)
        return f"/var/tmp/{file.name}"

    def run(self, script: str, uid: int = 0, *, check: bool = True) -> str:
        result = subprocess.run(self.command(script, uid), capture_output=True, text=True, timeout=300)
        assert result.returncode == 0 or not check, f"{script!r} on {self.name}: {result.stdout}{result.stderr}"
        return result.stdout


@dataclass(frozen=True)
class Play:
    status: int
    output: str

    def _counted(self, column: int) -> set[str]:
        return {row[0] for row in _RECAP.findall(self.output) if int(row[column])}

    @property
    def changed(self) -> set[str]:
        return self._counted(1)

    @property
    def unreachable(self) -> set[str]:
        return self._counted(2)

    @property
    def failed(self) -> set[str]:
        return self._counted(3)


class Fleet:
    """The controller has the collection that `make collection` built, installed as a user would."""

    def __init__(self, controller: Host, suite: str, count: int) -> None:
        self.controller, home = controller, controller.directory
        controller.run("ip link add br0 type bridge", f"ssh-keygen -q -t ed25519 -N '' -f {home}/key")
        bring_up(controller, "br0", CONTROLLER)
        self.machines = [
            Machine(number, controller, CHECKOUT / "build/fleet" / suite) for number in range(1, count + 1)
        ]
        self.ssh_options = (
            f"-F none -i {home}/key -o UserKnownHostsFile={home}/known -o StrictHostKeyChecking=accept-new"
        )
        controller.environment |= {
            "HOME": str(home),
            "PYTHONDONTWRITEBYTECODE": "1",
            "ANSIBLE_PIPELINING": "true",
            "ANSIBLE_FORKS": "20",
            "ANSIBLE_TIMEOUT": "30",
            "ANSIBLE_PYTHON_INTERPRETER": "auto_silent",
            "ANSIBLE_SSH_COMMON_ARGS": self.ssh_options,
        }
        self.install_collection(CHECKOUT)
        self.hosts = {machine.name: machine.address for machine in self.machines}
        self.variables: dict[str, object] = {
            "netconfig_dashboard_listen": "0.0.0.0:8470",
            "netconfig_dashboard_url": "http://{{ ansible_host }}:8470",
            "netconfig_monitor_token": f"{MONITOR_TOKEN}\n",
            "netconfig_fleet_hosts": "node1",
            "netconfig_prometheus_targets": str(home / "targets.json"),
        }
        for machine in self.machines:
            machine.wait_until_up()

    def install_collection(self, checkout: Path) -> None:
        (collection,) = checkout.glob("dist/netconfig-emulator-*.tar.gz")
        self.controller.run(f"{_TOOLS}/ansible-galaxy collection install --offline --force {collection}")

    @property
    def python(self) -> str:
        return self.machines[0].run("python3 --version").split()[1].rpartition(".")[0]

    def command(self, playbook: str | Path, options: str, user: str, variables: Mapping[str, object]) -> str:
        hosts = {name: {"ansible_host": address} for name, address in self.hosts.items()}
        groups = {group: {"hosts": dict.fromkeys(list(hosts)[index::3])} for index, group in enumerate(GROUPS)}
        inventory = {"all": {"hosts": hosts, "vars": self.variables, "children": groups}}
        files = [
            self.controller.write(*each)
            for each in (("hosts.json", json.dumps(inventory)), ("extra.json", json.dumps(variables)))
        ]
        name = playbook if isinstance(playbook, Path) else f"netconfig.emulator.{playbook}"
        return f"{_TOOLS}/ansible-playbook -i {files[0]} -e @{files[1]} --user {user} {name} {options}"

    def play(
        self, playbook: str | Path, options: str = "", *, user: str = "admin", check: bool = True, **variables: object
    ) -> Play:
        result = self.controller.root.run(self.command(playbook, options, user, variables), check=check, timeout=1200)
        return Play(result.returncode, result.stdout + result.stderr)

    def log_in(self, machine: Machine, script: str) -> "subprocess.Popen[str]":
        """Start a command as alice, over SSH."""
        # ssh would make our stderr non-blocking, which Ansible refuses.
        ssh = ["ssh", *self.ssh_options.split(), f"alice@{machine.address}", script]
        return self.controller.root.start(["sh", "-c", 'exec "$@" 2>>"$HOME/ssh.log"', "sh", *ssh])


@contextmanager
def running_fleet(suite: str, count: int = 3) -> Iterator[Fleet]:
    with closing(Host()) as controller:
        yield Fleet(controller, suite, count)
