"""Throw-away cgroups of version 2, below the one that the tests run in."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support.checks import wait_until


def mount_point() -> Path:
    mounts = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    found = [Path(place) for _, place, kind, *_ in mounts if kind == "cgroup2"]
    assert found, "these tests need cgroup v2, which is not mounted"
    return found[0]


@dataclass(frozen=True)
class Cgroup:
    path: Path

    @staticmethod
    def of(pid: int | str = "self") -> "Cgroup":
        lines = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
        (name,) = (line.removeprefix("0::/") for line in lines if line.startswith("0::/"))
        return Cgroup(mount_point() / name)

    @property
    def name(self) -> str:
        """As /proc/PID/cgroup gives it."""
        return f"/{self.path.relative_to(mount_point())}"

    @property
    def id(self) -> int:
        return self.path.stat().st_ino

    def add_child(self, name: str) -> "Cgroup":
        (self.path / name).mkdir()
        return Cgroup(self.path / name)

    def children(self) -> list["Cgroup"]:
        return [Cgroup(entry) for entry in sorted(self.path.iterdir()) if entry.is_dir()]

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Meanwhile this process, with all its threads, is in the cgroup, and so are the sockets that it opens."""
        home = Cgroup.of()
        (self.path / "cgroup.procs").write_text("0")
        try:
            yield
        finally:
            (home.path / "cgroup.procs").write_text("0")

    def try_to_remove(self) -> bool:
        with suppress(OSError):
            for child in self.children():
                child.try_to_remove()
            self.path.rmdir()
        return not self.path.exists()


@contextmanager
def temporary_cgroup() -> Iterator[Cgroup]:
    cgroup = Cgroup(Path(tempfile.mkdtemp(prefix="netconfig-test-", dir=Cgroup.of().path)))
    cgroup.path.chmod(0o755)
    try:
        yield cgroup
    finally:
        wait_until(f"{cgroup.path} is empty", cgroup.try_to_remove)
