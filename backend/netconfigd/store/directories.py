"""The backend's two directories, and the locks that keep a second backend out of them."""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from netconfigd.errors import StartupError

# In the state directory.
DATABASE = "netconfig.db"
TRACES = "traces"
ENGINE_STATE = "engine"
SAVED_RULESET = f"{ENGINE_STATE}/ipfw.rules"


def open_private(path: Path) -> BinaryIO:
    """Open a file for root alone, to read and append, making it if need be."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600)
    return os.fdopen(descriptor, "a+b", buffering=0)


def try_lock(file: BinaryIO) -> bool:
    """Lock a file unless another process has. The lock ends when the last copy of the descriptor is closed."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def claim_directories(state_dir: Path, run_dir: Path) -> Iterator[None]:
    """Make both directories, with the right modes whatever the umask, and hold them for this process."""
    with ExitStack() as locks:
        try:
            for directory, lock_name in ((run_dir, "netconfigd.lock"), (state_dir, "state.lock")):
                _make_directory(directory)
                if not try_lock(locks.enter_context(open_private(directory / lock_name))):
                    raise StartupError(
                        f"another netconfigd is already running with {directory}: stop it first, "
                        "or give this one its own --state-dir and --run-dir"
                    )
            if state_dir.stat().st_mode & stat.S_ISVTX:
                raise StartupError(f"{state_dir} is shared by all users: give --state-dir a directory of its own")
            # Users must be able to pass through to the socket, even if it lies inside the state directory.
            state_dir.chmod(0o711 if run_dir.resolve().is_relative_to(state_dir.resolve()) else 0o700)
            run_dir.chmod(stat.S_IMODE(run_dir.stat().st_mode) | 0o011)
        except OSError as error:
            raise StartupError(
                f"cannot use {error.filename}: {error.strerror}. "
                "Run netconfigd as root, with directories for --state-dir and --run-dir"
            ) from error
        yield


def _make_directory(path: Path) -> None:
    if not path.is_dir():
        _make_directory(path.parent)
        path.mkdir(exist_ok=True)
        path.chmod(0o755)
