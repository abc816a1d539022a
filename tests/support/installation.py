"""The product, installed outside the checkout where unprivileged users can run it."""

import fcntl
import os
import shlex
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]


@contextmanager
def public_directory() -> Iterator[Path]:
    """A temporary directory that every user can read."""
    preferred = Path(tempfile.gettempdir())
    reachable = all(step.stat().st_mode & stat.S_IXOTH for step in (preferred, *preferred.parents))
    with tempfile.TemporaryDirectory(prefix="netconfig-", dir=preferred if reachable else "/tmp") as name:
        directory = Path(name)
        directory.chmod(0o755)
        yield directory


@contextmanager
def installed_programs(extra: str = "") -> Iterator[Path]:
    """Installs the wheel that `make wheel` built, with that extra, and gives the directory of its programs."""
    with public_directory() as environment:
        yield install_once(environment, extra)


def install_once(environment: Path, extra: str = "") -> Path:
    """Of several processes that name the same directory, one installs and the others wait."""
    environment.mkdir(exist_ok=True)
    environment.chmod(0o755)
    with (environment / "installed").open("a") as note:
        fcntl.flock(note, fcntl.LOCK_EX)
        if not note.seek(0, os.SEEK_END):
            subprocess.run([CHECKOUT / "scripts/install-wheel", environment, extra], check=True)
            note.write("whole\n")
    return environment / "bin"


def make_command(arguments: str, checkout: Path = CHECKOUT) -> str:
    """For a test that runs as root: the caller's `make` has built all there is to build, and root must not."""
    built = "--assume-old=wheel --assume-old=local-bundle --assume-old=network-tools"
    return f"make --no-print-directory --directory={shlex.quote(str(checkout))} {built} {arguments}"
