"""A whole Debian system under QEMU, with its own kernel and systemd. Its one NIC leads to a throw-away host."""

import platform
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tests.support.checks import wait_until
from tests.support.hosts import Host
from tests.support.installation import CHECKOUT
from tests.support.lab import NODE_V4, PEER_V4, bring_up

# The emulated processor is some twenty times slower than a real one.
_SECONDS = 600


class System:
    """The guest is NODE_V4, and `peer` is PEER_V4. Its users are root, alice, who may use sudo, and bob."""

    def __init__(self, peer: Host, image: Path) -> None:
        self.peer = peer
        self._ssh = ["ssh", "-F", "none", "-i", str(image / "key"), "-o", "LogLevel=ERROR", "-o", "ConnectTimeout=20"]
        self._ssh += ["-o", "UserKnownHostsFile=/dev/null", "-o", "StrictHostKeyChecking=no"]
        peer.run("ip tuntap add tap0 mode tap")
        bring_up(peer, "tap0", PEER_V4)
        assert platform.machine() == "x86_64", "the system's board and console are those of x86-64"
        peer.root.start(
            [
                *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "Nehalem", "-smp", "2", "-m", "3G"),
                *("-display", "none", "-monitor", "none", "-serial", f"file:{image}/console.log"),
                *("-kernel", f"{image}/vmlinuz", "-initrd", f"{image}/initrd"),
                *("-append", "root=/dev/vda rw console=ttyS0 quiet mitigations=off"),
                *("-drive", f"file={image}/disk,format=raw,if=virtio,snapshot=on"),
                *("-nic", "tap,ifname=tap0,script=no,downscript=no,model=virtio-net-pci"),
            ]
        )
        self._boot_id = ""
        self._await_boot()

    def ssh(self, user: str, *options: str) -> list[str]:
        return [*self._ssh, *options, f"{user}@{NODE_V4}"]

    def attempt(self, script: str, user: str = "root") -> "subprocess.CompletedProcess[str]":
        return self.peer.root.run([*self.ssh(user), script], check=False, timeout=_SECONDS)

    def run(self, script: str, user: str = "root") -> str:
        result = self.attempt(script, user)
        assert result.returncode == 0, f"{script!r}, as {user}: {result.stdout}{result.stderr}"
        return result.stdout

    def put(self, file: Path) -> str:
        """Copies a file to the system, and gives its path there."""
        copy = self.peer.root.argv([*self.ssh("root"), f"cat >/var/tmp/{file.name}"])
        subprocess.run(copy, input=file.read_bytes(), check=True, timeout=_SECONDS)
        return f"/var/tmp/{file.name}"

    def reboot(self) -> None:
        self.attempt("systemctl reboot")
        self._await_boot()

    def _await_boot(self) -> None:
        def new_boot_id() -> str | None:
            found = self.attempt("cat /proc/sys/kernel/random/boot_id").stdout
            return None if found == self._boot_id else found

        self._boot_id = wait_until("the system has booted", new_boot_id, _SECONDS)
        state = self.attempt("systemctl is-system-running --wait; systemctl --failed").stdout
        assert state.startswith("running"), state


@contextmanager
def running_system(suite: str) -> Iterator[System]:
    image = CHECKOUT / "build/system" / suite
    subprocess.run([CHECKOUT / "scripts/make-system-image", suite, image], check=True)
    with closing(Host()) as peer:
        yield System(peer, image)
