"""The product, installed outside the checkout where unprivileged users can run it."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]


@contextmanager
def public_directory() -> Iterator[Path]:
    """A temporary directory that every user can read, which one under the caller's $TMPDIR may not be."""
    with tempfile.TemporaryDirectory(prefix="netconfig-", dir="/tmp") as name:
        directory = Path(name)
        directory.chmod(0o755)
        yield directory


@contextmanager
def installed_programs() -> Iterator[Path]:
    """Installs the wheel that `make wheel` built, and gives the directory of its programs."""
    with public_directory() as environment:
        subprocess.run([CHECKOUT / "scripts/install-wheel", environment], check=True)
        yield environment / "bin"
