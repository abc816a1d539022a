"""The kernels that the tests can boot."""

import platform
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.support.installation import CHECKOUT

_DEBIAN_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


@dataclass(frozen=True)
class Kernel:
    name: str
    suite: str
    # For the backport, the least that it can be.
    version: tuple[int, int]
    machine: str = platform.machine()

    @property
    def architecture(self) -> str:
        return _DEBIAN_ARCHITECTURES[self.machine]

    @property
    def is_foreign(self) -> bool:
        """Whether this machine's programs are of no use to it."""
        return self.machine != platform.machine()

    @property
    def directory(self) -> Path:
        return CHECKOUT / "build/kernels" / f"{self.suite}-{self.architecture}"

    @property
    def release(self) -> str:
        (modules,) = (self.directory / "lib/modules").iterdir()
        return modules.name

    @property
    def root(self) -> Path:
        """The programs that its guest runs."""
        return CHECKOUT / "build/kernels" / f"root-{self.architecture}" if self.is_foreign else Path("/")

    def fetch(self) -> None:
        """Gets whatever is not here yet."""
        subprocess.run([CHECKOUT / "scripts/fetch-kernel", self.suite, self.architecture, self.directory], check=True)
        if self.is_foreign:
            subprocess.run([CHECKOUT / "scripts/make-guest-root", self.architecture, self.root], check=True)


# Those with the longest tests start first.
IN_CI = [
    Kernel("6.1", "bookworm", (6, 1)),
    Kernel("5.10", "bullseye", (5, 10)),
    Kernel("backport", "trixie-backports", (6, 13)),
    Kernel("6.12", "trixie", (6, 12)),
]
KERNELS = {kernel.name: kernel for kernel in [*IN_CI, Kernel("6.1-arm64", "bookworm", (6, 1), "aarch64")]}
