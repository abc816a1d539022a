"""Boots a kernel under software emulation, and runs one job on it. The guest has no network device."""

import lzma
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from tests.guest.kernels import Kernel
from tests.support.hosts import SYSTEM_PATH
from tests.support.installation import CHECKOUT, public_directory

_MEMORY = "4G"
_BOOT_MODULES = ("virtio_pci", "9pnet_virtio", "9p", "overlay")
# For each architecture: QEMU's options, and the serial console.
_BOARDS = {
    "x86_64": (["-cpu", "Nehalem"], "ttyS0"),
    "aarch64": (["-machine", "virt", "-cpu", "neoverse-n1"], "ttyAMA0"),
}


class GuestError(Exception):
    """The guest ended, or was ended, before its job did."""


def run_in_guest(
    kernel: Kernel,
    command: Sequence[str],
    *,
    environment: Mapping[str, str],
    readable: Sequence[Path],
    console: IO[bytes] | None,
    seconds: float,
) -> int:
    """Runs `command` as root in the checkout, and gives its status. `readable` are directories that it needs."""
    with public_directory() as exchange:
        variables = [f"{name}={value}" for name, value in {"PATH": SYSTEM_PATH, "HOME": "/root", **environment}.items()]
        job = [
            "modprobe tun",
            f"cd {shlex.quote(str(CHECKOUT))}",
            shlex.join(["exec", "env", "-i", *variables, *command]),
        ]
        (exchange / "job").write_text(f"PATH={SYSTEM_PATH}\n" + "".join(f"{line}\n" for line in job))
        shares = dict(enumerate([CHECKOUT, *readable]))
        _write_initramfs(kernel, exchange, shares)
        try:
            qemu = _qemu_command(kernel, exchange, shares)
            subprocess.run(qemu, stdin=subprocess.DEVNULL, stdout=console, stderr=console, timeout=seconds, check=True)
            return int((exchange / "status").read_text())
        except subprocess.TimeoutExpired:
            raise GuestError(f"the guest was ended after {seconds:g} s") from None
        except (subprocess.CalledProcessError, FileNotFoundError):
            raise GuestError("the guest stopped before its job ended") from None


def _qemu_command(kernel: Kernel, exchange: Path, shares: Mapping[int, Path]) -> list[str]:
    board, console = _BOARDS[kernel.machine]
    read_only = {"root": kernel.root, "modules": kernel.directory / "lib/modules"}
    read_only |= {f"share{number}": path for number, path in shares.items()}
    file_systems = [f"path={path},mount_tag={tag},readonly=on" for tag, path in read_only.items()]
    file_systems.append(f"path={exchange},mount_tag=exchange")
    return [
        *("setpriv", "--pdeathsig=KILL", f"qemu-system-{kernel.machine}", *board),
        *("-accel", "tcg", "-m", _MEMORY, "-nic", "none", "-no-reboot"),
        # The guest's clock counts instructions while it works, a nanosecond each. So it sees a steady, slow
        # machine, however long the emulation takes and whatever else the host does.
        *("-icount", "shift=0"),
        *("-display", "none", "-monitor", "none", "-serial", "stdio"),
        *("-kernel", str(kernel.directory / "vmlinuz"), "-initrd", str(exchange / "initramfs")),
        # With fixed addresses, QEMU need not translate a program again each time that it starts.
        *("-append", f"console={console} quiet loglevel=3 panic=-1 mitigations=off norandmaps"),
        *(word for each in file_systems for word in ("-virtfs", f"local,security_model=none,multidevs=remap,{each}")),
    ]


def _write_initramfs(kernel: Kernel, exchange: Path, shares: Mapping[int, Path]) -> None:
    with tempfile.TemporaryDirectory() as name:
        stage = Path(name)
        shutil.copy(kernel.directory / "busybox", stage)
        shutil.copy(Path(__file__).with_name("init.sh"), stage / "init")
        (stage / "shares").write_text("".join(f"share{number} {path}\n" for number, path in shares.items()))
        (stage / "exchange-path").write_text(str(exchange))
        (stage / "modules").mkdir()
        for place, module in enumerate(_boot_modules(kernel)):
            code = lzma.decompress(module.read_bytes()) if module.suffix == ".xz" else module.read_bytes()
            (stage / f"modules/{place:02}.ko").write_bytes(code)
        listing = "".join(f"{path.relative_to(stage)}\n" for path in sorted(stage.rglob("*")))
        pack = ["cpio", "--quiet", "--create", "--format=newc", "--owner=0:0", f"--file={exchange}/initramfs"]
        subprocess.run(pack, input=listing, text=True, cwd=stage, check=True)


def _boot_modules(kernel: Kernel) -> list[Path]:
    """Those that the guest needs to reach the others, in the order of loading."""
    where = [f"--dirname={kernel.directory}", f"--set-version={kernel.release}"]
    command = ["modprobe", *where, "--all", "--show-depends", *_BOOT_MODULES]
    steps = map(str.split, subprocess.check_output(command, env={"PATH": SYSTEM_PATH}, text=True).splitlines())
    return list(dict.fromkeys(Path(words[1]) for words in steps if words[0] == "insmod"))
